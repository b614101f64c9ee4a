"""Tracing a function to its *jaxpr*, JAX's record of the operations that it performs, and reading that record."""

import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array, errors
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal
from jax.interpreters.partial_eval import dce_jaxpr
from jaxtyping import PyTree

Apply = Callable[[JaxprEqn, list[Any]], list[Any]]

LIBRARIES = (Path(jax.__file__).parent, Path(__file__).parents[1])
NUMPY = Path(np.__file__).parent
SPELLINGS = {
    errors.TracerBoolConversionError: (
        "Write jnp.where(condition, a, b) for if, jnp.maximum and jnp.minimum for max and min, x.max() for max(x), "
        "and &, | and ~ for and, or and not."
    ),
    errors.TracerArrayConversionError: "Use jnp in place of NumPy, and jnp.asarray(table)[i] to index a NumPy array.",
    errors.TracerIntegerConversionError: "Write jnp.asarray(values)[i] to index a list, and lax.fori_loop for range.",
    errors.NonConcreteBooleanIndexError: "Write jnp.where(mask, x, 0), or x.sum(where=mask), for x[mask].",
    errors.ConcretizationTypeError: "Use jnp in place of math, and x.astype(float) in place of float(x) or int(x).",
}


def trace(function: Callable[..., object], *arguments: object) -> tuple[ClosedJaxpr, PyTree]:
    """The function's jaxpr, and the shapes of its result."""
    # A new function each time, or JAX would reuse a trace that holds old values of the globals.
    return jax.make_jaxpr(lambda *given: function(*given), return_shape=True)(*arguments)


def is_known(value: object) -> bool:
    """Whether Python can read this array. Inside `jit` it may stand for values that come later."""
    return not isinstance(value, jax.core.Tracer)


def shapes_of(tree: PyTree) -> PyTree:
    """The same tree with only the shape and the type of each array, which is all that tracing needs."""

    def shape_of(leaf: Array) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(np.shape(leaf), leaf.dtype if hasattr(leaf, "dtype") else jax.typeof(leaf).dtype)

    return jax.tree.map(shape_of, tree)


def arguments_read(function: Callable[..., object], *arguments: object) -> tuple[PyTree, ...]:
    """The arguments, with each array replaced by whether the function's result depends on it."""
    with explained_tracer_errors():
        program, _ = trace(function, *arguments)
    return jax.tree.unflatten(jax.tree.structure(arguments), dce_jaxpr(program.jaxpr, used_outputs=True)[1])


def evaluate(program: ClosedJaxpr, arguments: Sequence[Any], apply: Apply) -> list[Any]:
    """Run a closed jaxpr as `jax.core.eval_jaxpr` does, with `apply` giving the results of each equation."""
    jaxpr = program.jaxpr
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*program.consts, *arguments], strict=True))

    def read(variable: Any) -> Any:
        return variable.val if isinstance(variable, Literal) else values[variable]

    for equation in jaxpr.eqns:
        values.update(zip(equation.outvars, apply(equation, list(map(read, equation.invars))), strict=True))
    return list(map(read, jaxpr.outvars))


def as_usual(equation: JaxprEqn, inputs: Sequence[Any]) -> list[Any]:
    primitive = equation.primitive
    with equation.ctx.manager:
        result = primitive.bind(*inputs, **primitive.get_bind_params(equation.params))
    return result if primitive.multiple_results else [result]


def named_for_the_compiler(name: str) -> Callable[[Callable[..., Array]], Callable[..., Array]]:
    """Keep a function as one equation of a trace, under a name with a dot, which no function of a user's has."""

    def named(function: Callable[..., Array]) -> Callable[..., Array]:
        function.__name__ = name
        return jax.jit(function)

    return named


class Untraceable(TypeError, ValueError):
    """A user's function asks Python for a value that only exists once the function runs."""


@contextmanager
def explained_tracer_errors() -> Iterator[None]:
    try:
        yield
    except tuple(SPELLINGS) as error:
        frames = list(traceback.extract_tb(error.__traceback__))
        frames = [frame for frame in frames if not any(map(Path(frame.filename).is_relative_to, LIBRARIES))] or frames
        # A function of NumPy's is named only if that is all that the user gave.
        culprit = [frames[0], *(frame for frame in frames if not Path(frame.filename).is_relative_to(NUMPY))][-1]
        spelling = next(words for kind, words in SPELLINGS.items() if isinstance(error, kind))
        raise Untraceable(
            f"The function {culprit.name} ({Path(culprit.filename).name}, line {culprit.lineno}) needs a value in "
            f"Python that JAX knows only as the run goes{f': `{culprit.line}`' if culprit.line else ''}. {spelling}"
        ) from error
