"""The last iterate, and the iterates' tail averages and partial sums, at a cost that does not grow with the table.

Summing by parts, q[b] + … + q[n − 1] = (n − b)·q[n] − Σ (k + 1 − b)·(q[k + 1] − q[k]). So it is enough to keep that
last sum, the *moment*: each change of an entry, times its age. Only the entries that a step writes take part.

The sum that the moment stands for is the *running* sum. Where its early terms are so large that they would round the
later ones away, it is set aside, and starts again from 0.
"""

from dataclasses import dataclass, field
from typing import NamedTuple, Self, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import PyTree
from numpy.typing import NDArray

from ..core.indexing import add_at
from ..core.packing import RuleState
from ..core.recorder import Change, Recorder, Request

Floats = NDArray[np.float64]
Numbers: TypeAlias = PyTree[ArrayLike]  # JAX arrays inside the step, and NumPy arrays of many runs on the host


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Last(Recorder):
    name = "last"
    dims = (...,)
    elementwise = True

    def read(self, memory: None, learner: RuleState, steps: Numbers) -> Array:
        return self.estimate(learner)


class Sums(NamedTuple):
    moment: Numbers
    base: Numbers = None  # the sum of the iterates before the moment's origin; None without the partial sum
    aside: Numbers = None  # what was set aside since that origin; None without tail averages at chosen steps


@dataclass(frozen=True)
class IterateSums(Recorder):
    burn_in: Numbers
    from_start: bool = field(metadata={"static": True})  # whether any record needs the iterates before the burn-in
    has_base: bool = field(metadata={"static": True})
    has_windows: bool = field(metadata={"static": True})

    dims = (...,)
    memory = "sums"
    elementwise = True

    @classmethod
    def of(cls, request: Request) -> Self:
        has_base, has_windows = PartialSum.name in request.names, TailAverage.name in request.names and bool(request.at)
        early_window = has_windows and bool(window_start(request.at[0]) < request.burn_in)
        return cls(request.burn_in, from_start=has_base or early_window, has_base=has_base, has_windows=has_windows)

    def origin(self, step: Numbers) -> Numbers:
        """Where the moment that `step` adds to began."""
        return self.burn_in * (step >= self.burn_in) if self.from_start else self.burn_in

    def init(self, learner: RuleState) -> Sums:
        estimate = self.estimate(learner)
        zeros = estimate.__array_namespace__().zeros_like(estimate)
        return Sums(moment=zeros, base=zeros if self.has_base else None, aside=zeros if self.has_windows else None)

    def update(self, memory: Sums, change: Change) -> Sums:
        age, moment = jnp.maximum(change.step + 1 - self.origin(change.step), 0), memory.moment
        for place, amount in change.writes:
            moment = add_at(moment, place, amount * age) if place else moment + amount * age
        return memory._replace(moment=moment)

    @property
    def first_step(self) -> Numbers:  # type: ignore[override]
        return 0 if self.from_start else self.burn_in

    @property
    def restart_step(self) -> Numbers:  # type: ignore[override]
        return self.burn_in if self.from_start else None

    def restart(self, memory: Sums, learner: RuleState) -> Sums:
        """A moment that starts afresh at the burn-in gives the same tail average, whatever else is recorded."""
        base = added(memory.base, memory.aside, self.running_at_restart(memory, learner)) if self.has_base else None
        return self.init(learner)._replace(base=base)

    def running(self, memory: Sums, learner: RuleState, steps: Numbers) -> Numbers:
        """The sum from the origin to q[steps − 1], less what has been set aside."""
        return (steps - self.origin(steps)) * self.estimate(learner) - memory.moment

    def running_at_restart(self, memory: Sums, learner: RuleState) -> Numbers:
        """The same at the burn-in, just before `restart` moves the origin there."""
        return self.burn_in * self.estimate(learner) - memory.moment

    def level_moment(self, learner: RuleState, steps: int) -> Floats:
        """The moment at which the running sum is 0."""
        estimate = self.estimate(learner)
        return max(steps - self.origin(steps), 0) * np.where(np.isfinite(estimate), estimate, 0)


def added(*parts: Numbers) -> Numbers:
    """The sum of those that are kept."""
    first, *others = (part for part in parts if part is not None)
    return sum(others, first)


def window_start(step: Numbers) -> Numbers:
    """The first iterate of the tail average at a chosen step."""
    return step // 2


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class TailAverage(IterateSums):
    """The mean of q[burn_in] … q[steps − 1]. At a chosen step k, the mean of q[k // 2] … q[k − 1]."""

    name = "tail_average"

    def read(self, memory: Sums, learner: RuleState, steps: Numbers) -> Numbers:
        estimate = self.estimate(learner)
        count = estimate.__array_namespace__().where(steps > self.burn_in, steps - self.burn_in, float("nan"))
        return estimate + added(memory.aside, -memory.moment) / count


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PartialSum(IterateSums):
    """q[0] + … + q[steps − 1]."""

    name = "partial_sum"

    def read(self, memory: Sums, learner: RuleState, steps: Numbers) -> Numbers:
        return added(memory.base, memory.aside, self.running(memory, learner, steps))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class TailSum(IterateSums):
    """q[burn_in] + … + q[steps − 1]. Unlike those of partial sums, its differences keep no trace of a far start."""

    name = "tail_sum"

    def read(self, memory: Sums, learner: RuleState, steps: Numbers) -> Numbers:
        total = added(memory.aside, self.running(memory, learner, steps))
        return total.__array_namespace__().where(steps > self.burn_in, total, 0.0)
