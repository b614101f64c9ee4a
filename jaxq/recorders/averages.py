"""Tail averages and partial sums of the iterates, at a cost a step that does not grow with the table.

Summing by parts, q[b] + … + q[n − 1] = (n − b)·q[n] − Σ (k + 1 − b)·(q[k + 1] − q[k]). So it is enough to keep that
last sum, the *moment*: each change of an entry, times its age. Only the entries that a step writes take part.

The sum that the moment stands for is the *running* sum. Where its early terms are so large that they would round the
later ones away, it is set aside, and starts again from 0.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..core.indexing import add_at
from ..core.recorder import Change, Recorder, Request
from ..core.rule import estimate_of

Floats = NDArray[np.float64]


class Sums(NamedTuple):
    moment: Any
    base: Any = None  # the sum of the iterates before the moment's origin; None unless the partial sum is recorded
    aside: Any = None  # what has been set aside since that origin; None unless there are tail averages at chosen steps


@dataclass(frozen=True)
class IterateSums(Recorder):
    burn_in: Any
    from_start: bool = field(metadata={"static": True})  # whether any record needs the iterates before the burn-in
    has_base: bool = field(metadata={"static": True})
    has_windows: bool = field(metadata={"static": True})

    memory = "sums"
    elementwise = True

    @classmethod
    def of(cls, request: Request) -> "IterateSums":
        has_base, has_windows = PartialSum.name in request.names, TailAverage.name in request.names and bool(request.at)
        early_window = has_windows and bool(window_start(request.at[0]) < request.burn_in)
        return cls(request.burn_in, from_start=has_base or early_window, has_base=has_base, has_windows=has_windows)

    def origin(self, step: Any) -> Any:
        """Where the moment that `step` adds to began."""
        return self.burn_in * (step >= self.burn_in) if self.from_start else self.burn_in

    def init(self, learner: Any) -> Sums:
        estimate = estimate_of(learner)
        zeros = estimate.__array_namespace__().zeros_like(estimate)
        return Sums(moment=zeros, base=zeros if self.has_base else None, aside=zeros if self.has_windows else None)

    def update(self, memory: Sums, change: Change) -> Sums:
        age, moment = jnp.maximum(change.step + 1 - self.origin(change.step), 0), memory.moment
        for place, amount in change.writes:
            moment = add_at(moment, place, amount * age) if place else moment + amount * age
        return memory._replace(moment=moment)

    @property
    def first_step(self) -> Any:
        return 0 if self.from_start else self.burn_in

    @property
    def restart_step(self) -> Any:
        return self.burn_in if self.from_start else None

    def restart(self, memory: Sums, learner: Any) -> Sums:
        """A moment that starts afresh at the burn-in gives the same tail average, whatever else is recorded."""
        base = added(memory.base, memory.aside, self.running_at_restart(memory, learner)) if self.has_base else None
        return self.init(learner)._replace(base=base)

    def running(self, memory: Sums, learner: Any, steps: ArrayLike) -> Any:
        """The sum from the origin to q[steps − 1], less what has been set aside."""
        return (steps - self.origin(steps)) * estimate_of(learner) - memory.moment

    def running_at_restart(self, memory: Sums, learner: Any) -> Any:
        """The same at the burn-in, just before `restart` moves the origin there."""
        return self.burn_in * estimate_of(learner) - memory.moment

    def level_moment(self, learner: Any, steps: int) -> Floats:
        """The moment at which the running sum is 0."""
        estimate = estimate_of(learner)
        return max(steps - self.origin(steps), 0) * np.where(np.isfinite(estimate), estimate, 0)


def added(*parts: Any) -> Any:
    """The sum of those that are kept."""
    first, *others = (part for part in parts if part is not None)
    return sum(others, first)


def window_start(step: Any) -> Any:
    """The first iterate of the tail average at a chosen step."""
    return step // 2


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class TailAverage(IterateSums):
    """The mean of q[burn_in] … q[steps − 1]. At a chosen step k, the mean of q[k // 2] … q[k − 1]."""

    name = "tail_average"

    def read(self, memory: Sums, learner: Any, steps: Any) -> Any:
        estimate = estimate_of(learner)
        count = estimate.__array_namespace__().where(steps > self.burn_in, steps - self.burn_in, float("nan"))
        return estimate + added(memory.aside, -memory.moment) / count


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PartialSum(IterateSums):
    """q[0] + … + q[steps − 1]."""

    name = "partial_sum"

    def read(self, memory: Sums, learner: Any, steps: Any) -> Any:
        return added(memory.base, memory.aside, self.running(memory, learner, steps))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class TailSum(IterateSums):
    """q[burn_in] + … + q[steps − 1]. Unlike those of partial sums, its differences keep no trace of a far start."""

    name = "tail_sum"

    def read(self, memory: Sums, learner: Any, steps: Any) -> Any:
        total = added(memory.aside, self.running(memory, learner, steps))
        return total.__array_namespace__().where(steps > self.burn_in, total, 0.0)
