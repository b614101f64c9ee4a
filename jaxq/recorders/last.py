"""The last iterate."""

from dataclasses import dataclass
from typing import Any

import jax

from ..core.recorder import Recorder
from ..core.rule import estimate_of


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Last(Recorder):
    name = "last"
    elementwise = True

    def read(self, memory: None, learner: Any, steps: Any) -> Any:
        return estimate_of(learner)
