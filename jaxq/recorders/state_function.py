"""A user's own function of the learner's state."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax

from ..core.recorder import Recorder


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class StateFunction(Recorder):
    """It keeps nothing, so it costs time only at the steps where it is read."""

    name: str = field(metadata={"static": True})
    function: Callable[[Any], Any] = field(metadata={"static": True})
    labels: tuple[str, ...] | None = field(default=None, metadata={"static": True})  # None until they are worked out

    def dims(self, estimate_dims: tuple[str, ...]) -> tuple[str, ...]:
        return self.labels or ()

    def read(self, memory: None, learner: Any, steps: Any) -> Any:
        return self.function(learner)
