"""A function as what it computes: its jaxpr, with the values of the globals and closures that it read."""

import hashlib
import inspect
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Literal, jaxpr_as_fun
from jaxtyping import PyTree

from ..common.digests import digest
from .jaxprs import explained_tracer_errors, shapes_of, trace


class Traced:
    """Calls `function` as it was when first traced, on arguments shaped like `examples`.

    Two are equal if they compute the same, so a compiled program can be looked up by one.
    """

    def __init__(self, function: Callable[..., PyTree], *examples: PyTree) -> None:
        self.function = function
        self.examples = shapes_of(examples)
        self.key_when_copied: str | None = None

    @staticmethod
    def of(function: Callable[..., PyTree], *examples: PyTree) -> "Traced":
        """A function that is already traced keeps its trace, unless the shapes have changed."""
        if not isinstance(function, Traced):
            return Traced(function, *examples)
        fresh = Traced(function.function, *examples)
        return function if fresh.examples == function.examples else fresh

    @cached_property
    def traced(self) -> tuple[ClosedJaxpr, PyTree]:
        """The closed jaxpr, and the shapes of the result."""
        with jax.enable_x64(True), explained_tracer_errors():
            program, result = trace(self.function, *self.examples)
        # JAX does not copy a NumPy array that the function reads, and the user may yet change it.
        program = program.replace(consts=[np.array(c) if isinstance(c, np.ndarray) else c for c in program.consts])
        if self.key_when_copied not in (None, program_key(program)):
            raise ValueError(
                f"{self.function!r} has changed since this result was made, as has a global that it reads. Put the "
                "old value back, or pass the function to jaxq.rerun to run the study with the new one."
            )
        return program, result

    @property
    def result(self) -> PyTree:
        return self.traced[1]

    @cached_property
    def key(self) -> str:
        """The same for the same computation, within one version of JAX."""
        return program_key(self.traced[0])

    @cached_property
    def constants(self) -> set[str]:
        """A digest of each floating-point constant, other than those that JAX's own functions come and go with."""
        arrays = (part for part in parts(self.traced[0]) if isinstance(part, np.ndarray) and part.dtype.kind == "f")
        return {digest(a.astype(float))[:16] for a in arrays if not (np.isin(abs(a), (0, 1)) | ~np.isfinite(a)).all()}

    @cached_property
    def identity(self) -> tuple[object, ...]:
        """The key, with any Python callbacks, whose code a jaxpr does not show."""
        return self.key, *(part for part in parts(self.traced[0]) if isinstance(part, Callback))

    def __call__(self, *arguments: PyTree) -> PyTree:
        program, result = self.traced
        return jax.tree.unflatten(jax.tree.structure(result), jaxpr_as_fun(program)(*jax.tree.leaves(arguments)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Traced) and self.identity == other.identity

    def __hash__(self) -> int:
        return hash(self.key)

    def __deepcopy__(self, memo: object) -> "Traced":
        return self

    def __getstate__(self) -> dict[str, object]:
        """A jaxpr cannot be pickled, so the copy traces again and checks that it finds the same."""
        key = self.key if "traced" in vars(self) else self.key_when_copied
        return {"function": self.function, "examples": self.examples, "key_when_copied": key}


class Callback:
    def __init__(self, function: object) -> None:
        self.function = function

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Callback) and self.function == other.function

    def __repr__(self) -> str:
        return "callback"


def program_key(program: ClosedJaxpr) -> str:
    hashed = hashlib.sha256()
    for part in parts(program):
        hashed.update((digest(part) if isinstance(part, np.ndarray) else f"{part};").encode())
    return hashed.hexdigest()


def parts(program: Any) -> Iterator[object]:
    """All that decides what a jaxpr computes, in order, as text, arrays and callbacks."""
    jaxpr = getattr(program, "jaxpr", program)
    yield from map(as_array, getattr(program, "consts", ()))
    numbers = {variable: number for number, variable in enumerate([*jaxpr.constvars, *jaxpr.invars])}
    yield [variable.aval.str_short() for variable in numbers]

    def operands(variables: Any) -> Iterator[object]:
        return (as_array(v.val) if isinstance(v, Literal) else numbers[v] for v in variables)

    for equation in jaxpr.eqns:
        yield equation.primitive.name
        yield from operands(equation.invars)
        for name, value in sorted(equation.params.items()):
            if name != "name":  # of an inner function, which changes nothing
                yield from [Callback(value)] if name == "callback" else parameter_parts(value)
        yield [variable.aval.str_short() for variable in equation.outvars]
        for variable in equation.outvars:
            numbers[variable] = len(numbers)
    yield from operands(jaxpr.outvars)


def parameter_parts(value: Any) -> Iterator[object]:
    if hasattr(value, "eqns"):
        yield from parts(value)
    elif isinstance(value, tuple | list):
        yield len(value)
        for item in value:
            yield from parameter_parts(item)
    elif isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, dict):
        yield from parameter_parts(sorted(value.items()))
    elif isinstance(getattr(value, "params", None), dict):  # an operation that JAX holds as an object
        yield type(value).__name__
        yield from parameter_parts(value.params)
    elif hasattr(value, "call_wrapped") or inspect.isfunction(value):  # a custom derivative, which changes no value
        yield "function"
    else:
        yield re.sub("0x[0-9a-f]+", "", repr(value))


def as_array(value: Any) -> np.ndarray:
    is_key = jax.dtypes.issubdtype(jax.typeof(value).dtype, jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(value) if is_key else value)
