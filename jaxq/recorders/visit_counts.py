"""How often each pair has been visited."""

from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from ..core.indexing import add_at
from ..core.recorder import Change, Recorder, Request
from ..core.rule import TABLE, estimate_of


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class VisitCounts(Recorder):
    table: tuple[int, ...] = field(metadata={"static": True})

    name = "visits"
    memory = "visit_counts"
    elementwise = True

    @classmethod
    def of(cls, request: Request) -> "VisitCounts":
        return cls(request.table)

    def dims(self, estimate_dims: tuple[str, ...]) -> tuple[str, ...]:
        return TABLE

    def init(self, learner: Any) -> Any:
        return np.zeros(self.table, estimate_of(learner).dtype)

    def update(self, memory: Any, change: Change) -> Any:
        return add_at(memory, (change.transition.state, change.transition.action), 1)

    def read(self, memory: Any, learner: Any, steps: Any) -> Any:
        return memory
