"""Tail averages and partial sums of the iterates, at a cost a step that does not grow with the table.

Summing by parts, q[b] + … + q[n − 1] = (n − b)·q[n] − Σ (k + 1 − b)·(q[k + 1] − q[k]). So it is enough to keep that
last sum, the *moment*: each change of an entry, times its age. Only the entries that a step writes take part.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ..core.indexing import add_at
from ..core.recorder import Change, Recorder, Request
from ..core.rule import estimate_of


class Sums(NamedTuple):
    moment: Any
    base: Any  # the sum of the iterates before the burn-in, once that is over; None if nothing needs it


@dataclass(frozen=True)
class IterateSums(Recorder):
    burn_in: Any
    from_start: bool = field(metadata={"static": True})  # whether any record needs the iterates before the burn-in

    memory = "sums"
    elementwise = True

    @classmethod
    def of(cls, request: Request) -> "IterateSums":
        early_window = TailAverage.name in request.names and any(step // 2 < request.burn_in for step in request.at[:1])
        return cls(request.burn_in, from_start=PartialSum.name in request.names or early_window)

    def origin(self, step: Any) -> Any:
        """Where the moment that `step` adds to began."""
        return self.burn_in * (step >= self.burn_in) if self.from_start else self.burn_in

    def init(self, learner: Any) -> Sums:
        estimate = estimate_of(learner)
        zeros = estimate.__array_namespace__().zeros_like(estimate)
        return Sums(moment=zeros, base=zeros if self.from_start else None)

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
        estimate = estimate_of(learner)
        return self.init(learner)._replace(base=self.burn_in * estimate - memory.moment)

    def total(self, memory: Sums, learner: Any, steps: Any) -> Any:
        """q[0] + … + q[steps − 1], or from the burn-in if nothing needs the earlier ones."""
        since_origin = (steps - self.origin(steps)) * estimate_of(learner) - memory.moment
        return since_origin if memory.base is None else memory.base + since_origin


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class TailAverage(IterateSums):
    """The mean of q[burn_in] … q[steps − 1]. At a chosen step k, the mean of q[k // 2] … q[k − 1]."""

    name = "tail_average"

    def read(self, memory: Sums, learner: Any, steps: Any) -> Any:
        estimate = estimate_of(learner)
        count = estimate.__array_namespace__().where(steps > self.burn_in, steps - self.burn_in, float("nan"))
        return estimate - memory.moment / count

    def window_start(self, steps: Any) -> Any:
        return steps // 2


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PartialSum(IterateSums):
    """q[0] + … + q[steps − 1]."""

    name = "partial_sum"

    def read(self, memory: Sums, learner: Any, steps: Any) -> Any:
        return self.total(memory, learner, steps)
