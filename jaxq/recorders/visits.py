"""How often each pair has been visited."""

from dataclasses import dataclass, field

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from ..core.indexing import add_at
from ..core.packing import RuleState
from ..core.recorder import Change, Recorder, Request
from ..problems.mdp import TABLE


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class VisitCounts(Recorder):
    table: tuple[int, ...] = field(metadata={"static": True})

    name = "visits"
    memory = "visit_counts"
    elementwise = True
    reads_writes = False

    @classmethod
    def of(cls, request: Request) -> "VisitCounts":
        if "state" not in request.sizes:
            raise ValueError('"visits" are counted for each state, and this problem does not have finitely many.')
        return cls(tuple(request.sizes.values()))

    @property
    def dims(self) -> tuple[str, ...]:  # type: ignore[override]
        return TABLE[: len(self.table)]

    def init(self, learner: RuleState) -> ArrayLike:
        return np.zeros(self.table, self.estimate(learner).dtype)

    def update(self, memory: Array, change: Change) -> Array:
        return add_at(memory, tuple(getattr(change.transition, dim) for dim in self.dims), 1)

    def read(self, memory: Array, learner: RuleState, steps: ArrayLike) -> Array:
        return memory
