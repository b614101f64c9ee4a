"""The return and the length of each of the first episodes."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..core.indexing import add_at
from ..core.recorder import Change, Recorder
from ..core.rule import estimate_of


class Episodes(NamedTuple):
    """Each array has one entry too many, which takes all later episodes."""

    episodes_ended: Any  # it stops at the number that are recorded
    episode_rewards: Any
    episode_steps: Any


@dataclass(frozen=True)
class EpisodeSums(Recorder):
    count: int = field(metadata={"static": True})

    memory = "episodes"
    elementwise = True
    extras = ("ended",)
    is_history = True

    def dims(self, estimate_dims: tuple[str, ...]) -> tuple[str, ...]:
        return ("episode",)

    def init(self, learner: Any) -> Episodes:
        zeros = np.zeros(self.count + 1, estimate_of(learner).dtype)
        return Episodes(np.zeros((), np.int32), zeros, zeros)

    def update(self, memory: Episodes, change: Change) -> Episodes:
        ended, rewards, steps = memory
        return Episodes(
            jnp.minimum(ended + change.transition.ended, self.count),
            add_at(rewards, ended, change.transition.reward),
            add_at(steps, ended, 1),
        )

    def of_ended(self, memory: Episodes, sums: Any) -> Any:
        """A return of NaN marks an episode that a diverged learner could not play."""
        arrays = sums.__array_namespace__()
        has_ended = arrays.arange(self.count + 1) < memory.episodes_ended[..., None]
        return arrays.where(has_ended & ~arrays.isnan(memory.episode_rewards), sums, float("nan"))[..., :-1]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class EpisodeReturn(EpisodeSums):
    """The undiscounted sum of an episode's rewards."""

    name = "episode_return"

    def read(self, memory: Episodes, learner: Any, steps: Any) -> Any:
        return self.of_ended(memory, memory.episode_rewards)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class EpisodeLength(EpisodeSums):
    name = "episode_length"

    def read(self, memory: Episodes, learner: Any, steps: Any) -> Any:
        return self.of_ended(memory, memory.episode_steps)


def episode_recorders(count: int | None) -> tuple[Recorder, ...]:
    return () if count is None else (EpisodeReturn(count), EpisodeLength(count))
