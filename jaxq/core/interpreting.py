"""Running a traced function one equation at a time, so as to treat some equations differently."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import Array
from jax.extend.core import JaxprEqn, Literal

Apply = Callable[[JaxprEqn, list[Any]], list[Any]]


def trace(function: Callable[..., Any], *arguments: Any) -> tuple[Any, Any]:
    """The closed jaxpr, and the shapes of the result."""
    # A new function each time, or JAX would reuse a trace that holds old values of the globals.
    return jax.make_jaxpr(lambda *given: function(*given), return_shape=True)(*arguments)


def evaluate(program: Any, arguments: Sequence[Any], apply: Apply) -> list[Any]:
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
