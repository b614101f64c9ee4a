"""The mean reward a step."""

from dataclasses import dataclass

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from ..common.messages import Message, Option
from ..core.packing import RuleState
from ..core.recorder import Change, Recorder, Request

NO_RATE_IN_A_SWEEP = Message(
    "Synchronous sampling follows no trajectory, so it has no reward_rate. Use {}.", Option("sampling", "trajectory")
)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class RewardRate(Recorder):
    """Over all steps from step 0, whatever the burn-in."""

    name = "reward_rate"
    dims = ()
    memory = "reward_sum"
    elementwise = True
    reads_writes = False

    @classmethod
    def of(cls, request: Request) -> "RewardRate":
        if "action" not in request.sizes:
            raise ValueError("This problem pays no rewards, so it has no reward_rate. Write a jaxq.Recorder of its x.")
        return cls()

    def init(self, learner: RuleState) -> ArrayLike:
        return np.zeros((), self.estimate(learner).dtype)

    def update(self, memory: Array, change: Change) -> Array:
        return memory + change.transition.reward

    def read(self, memory: Array, learner: RuleState, steps: ArrayLike) -> Array:
        # On the way, the steps come with an axis for each of the estimate's too.
        return memory / memory.__array_namespace__().reshape(steps, np.shape(steps)[: memory.ndim])
