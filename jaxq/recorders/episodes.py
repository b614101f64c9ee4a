"""The return and the length of each of the first episodes."""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from ..core.indexing import add_at
from ..core.packing import RuleState
from ..core.recorder import Change, Recorder


class Episodes(NamedTuple):
    """Each array has one entry too many, which takes all later episodes."""

    episodes_ended: Array  # it stops at the number that are recorded
    episode_rewards: Array
    episode_steps: Array


@dataclass(frozen=True)
class EpisodeSums(Recorder):
    count: int = field(metadata={"static": True})

    dims = ("episode",)
    memory = "episodes"
    elementwise = True
    extras = ("ended",)
    is_history = True
    reads_writes = False

    def init(self, learner: RuleState) -> Episodes:
        zeros = np.zeros(self.count + 1, self.estimate(learner).dtype)
        return Episodes(np.zeros((), np.int32), zeros, zeros)  # type: ignore[arg-type]

    def update(self, memory: Episodes, change: Change) -> Episodes:
        ended, rewards, steps = memory
        return Episodes(
            jnp.minimum(ended + change.transition.ended, self.count),
            add_at(rewards, ended, change.transition.reward),
            add_at(steps, ended, 1),
        )

    def of_ended(self, memory: Episodes, sums: Array) -> Array:
        """A return of NaN marks an episode that a diverged learner could not play."""
        arrays = sums.__array_namespace__()
        has_ended = arrays.arange(self.count + 1) < memory.episodes_ended[..., None]
        return arrays.where(has_ended & ~arrays.isnan(memory.episode_rewards), sums, float("nan"))[..., :-1]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class EpisodeReturn(EpisodeSums):
    """The undiscounted sum of an episode's rewards."""

    name = "episode_return"

    def read(self, memory: Episodes, learner: RuleState, steps: ArrayLike) -> Array:
        return self.of_ended(memory, memory.episode_rewards)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class EpisodeLength(EpisodeSums):
    name = "episode_length"

    def read(self, memory: Episodes, learner: RuleState, steps: ArrayLike) -> Array:
        return self.of_ended(memory, memory.episode_steps)
