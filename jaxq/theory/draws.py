"""The exact law of the random choice that an update makes with `t.key`.

An average over sampled keys would miss a rare choice, however much that matters. So the update is read instead. It may
draw one number, and use it in a way that leaves finitely many cases.
"""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

import jax
import numpy as np
from jax.extend.core import Jaxpr, JaxprEqn, jaxprs_in_params
from numpy.typing import NDArray

from ..core.tracing import Traced, as_usual, evaluate

MOST_VALUES = 1024
COMPARISONS = ("lt", "le", "gt", "ge")


class Draw(NamedTuple):
    """Values that stand for all that the update can draw, and their chances."""

    values: NDArray[np.float64]
    chances: NDArray[np.float64]


class Unknown(Enum):
    """What is known of a value that is not a constant."""

    VARYING = auto()  # it comes from the learner, the transition, or a choice whose cases are all listed
    KEY = auto()
    UNIFORM = auto()
    BITS = auto()


class NotFinite(Exception):
    """The update uses its key in a way whose cases cannot be listed."""


def draw_kind(equation: JaxprEqn) -> str | None:
    """The name of the function of `jax.random` that this equation is, if it is one of the three that are understood."""
    name = equation.params["name"] if equation.primitive.name == "jit" else equation.primitive.name
    return {"_uniform": "uniform", "_randint": "randint", "random_bits": "bits"}.get(name)


def exact_draw(update: Traced, params: Sequence[np.float64], name: str) -> Draw | None:
    """The draw of an update whose last arguments are `params`, or None if it never reads its key."""
    program = update.traced[0]
    keys = [jax.dtypes.issubdtype(variable.aval.dtype, jax.dtypes.prng_key) for variable in program.jaxpr.invars]
    key = program.jaxpr.invars[keys.index(True)]
    if not any(variable is key for equation in program.jaxpr.eqns for variable in equation.invars):
        return None
    arguments = [Unknown.KEY if is_key else Unknown.VARYING for is_key in keys[: len(keys) - len(params)]]
    reading = Reading()
    try:
        results = evaluate(program, [*arguments, *params], reading.apply)
        if randomness_in(results):
            raise NotFinite
    except NotFinite:
        raise ValueError(
            f"The randomness of {name} cannot be averaged over exactly. Theory allows one draw from t.key: "
            f"jax.random.bernoulli, uniform compared with fixed numbers, or randint with up to {MOST_VALUES:,} values. "
            "Write the update as its expectation, or measure it with jaxq.simulate."
        ) from None
    return reading.draw()


def randomness_in(values: Sequence[object]) -> set[Unknown]:
    return {value for value in values if isinstance(value, Unknown)} - {Unknown.VARYING}


class Reading:
    """Follows the key through an update. Constants are computed, and all else is `Unknown`."""

    def __init__(self) -> None:
        self.kind: str | None = None
        self.low, self.high = 0.0, 1.0  # the range of the draw, without `high`
        self.thresholds: list[float] = []

    def draw(self) -> Draw:
        if self.kind == "uniform":
            edges = np.unique(np.clip([self.low, self.high, *self.thresholds], self.low, self.high))
            return Draw((edges[:-1] + edges[1:]) / 2, np.diff(edges) / (self.high - self.low))
        values = np.arange(self.low, self.high)
        return Draw(values, np.full(len(values), 1 / len(values)))

    def apply(self, equation: JaxprEqn, inputs: list[object]) -> list[object]:
        name, random = equation.primitive.name, randomness_in(inputs)
        constants = [np.asarray(x) for x in inputs if not isinstance(x, Unknown)] if random else []
        if kind := draw_kind(equation):
            if self.kind or inputs[0] is not Unknown.KEY or len(constants) < len(inputs) - 1:
                raise NotFinite
            return [self.begin(kind, equation, constants)]
        if name == "jit":
            return evaluate(equation.params["jaxpr"], inputs, self.apply)
        if any(map(draws_inside, jaxprs_in_params(equation.params))):
            raise NotFinite
        if not any(isinstance(value, Unknown) for value in inputs):
            return as_usual(equation, inputs)
        if random <= {Unknown.KEY}:  # such as a split, or anything that is not random
            return [Unknown.KEY if random else Unknown.VARYING] * len(equation.outvars)
        is_whole = name == "convert_element_type" and equation.params["new_dtype"].kind in "iu"
        if random == {Unknown.BITS} and is_whole:
            return [Unknown.BITS]
        if random == {Unknown.BITS} and name == "and" and constants and 0 <= constants[0].min() <= constants[0].max():
            self.widen(2.0 ** int(constants[0].max()).bit_length())
        elif random == {Unknown.UNIFORM} and name in COMPARISONS and constants:
            self.thresholds += constants[0].ravel().tolist()
        else:
            raise NotFinite
        return [Unknown.VARYING]

    def begin(self, kind: str, equation: JaxprEqn, bounds: list[NDArray[np.float64]]) -> Unknown:
        self.kind = kind
        if getattr(equation.outvars[0].aval, "shape", None) != ():
            raise NotFinite
        if kind == "bits":
            return Unknown.BITS
        self.low, self.high = map(float, bounds)
        if not self.low < self.high:
            raise NotFinite
        if kind == "uniform":
            return Unknown.UNIFORM
        self.widen(self.high)
        return Unknown.VARYING

    def widen(self, high: float) -> None:
        self.high = max(self.high, high)
        if self.high - self.low > MOST_VALUES:
            raise NotFinite


def draws_inside(jaxpr: Jaxpr) -> bool:
    return any(draw_kind(inner) or any(map(draws_inside, jaxprs_in_params(inner.params))) for inner in jaxpr.eqns)
