"""What every source of transitions gives, and how it is asked."""

from typing import Any, NamedTuple, Protocol

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Int, Key
from numpy.typing import NDArray

from ..problems.mdp import MDP
from .indexing import take
from .philox import Clock, Stream, step_key, step_normal
from .transition import Transition


class Outcomes(NamedTuple):
    """The transitions that a source can give, one a row."""

    state: Any
    action: Any
    reward: Any
    next_state: Any
    terminated: Any
    gamma: Any
    available: Any
    reward_sd: Any = None  # None where no reward has noise

    @staticmethod
    def of(mdp: MDP, chosen: NDArray[np.int64]) -> "Outcomes":
        """A row for each of the `chosen` outcomes of `mdp`."""
        state, action = np.divmod(mdp.pair[chosen].astype(np.int32), np.int32(mdp.n_actions))
        return Outcomes(
            state=state,
            action=action,
            reward=mdp.reward[chosen],
            next_state=mdp.successor[chosen].astype(np.int32),
            terminated=mdp.terminated[chosen],
            gamma=np.float64(mdp.gamma),
            available=mdp.available,
            reward_sd=mdp.reward_sd[chosen] if mdp.reward_sd.any() else None,
        )

    def transition(self, row: ArrayLike, key: Key[Array, ""], normal: Array | None = None) -> Transition:
        """`normal` is the standard normal number for the reward's noise. Without it, the reward is its mean."""
        state, action, next_state = (take(x, row).astype(jnp.int32) for x in (self.state, self.action, self.next_state))
        reward = take(self.reward, row)
        return Transition(
            state=state,
            action=action,
            reward=reward if normal is None else reward + take(self.reward_sd, row) * normal,
            next_state=next_state,
            discount=jnp.where(take(self.terminated, row), 0, self.gamma),
            next_available=take(self.available, next_state),
            key=key,
        )

    def seen(self, row: ArrayLike, clock: Clock, extras: tuple[str, ...]) -> Transition:
        """The transition of a step that drew this row."""
        normal = None if self.reward_sd is None else step_normal(clock, Stream.REWARD_NOISE)
        t = self.transition(row, step_key(clock, Stream.RULE), normal)
        return t._replace(ended=take(self.terminated, row)) if "ended" in extras else t


class Source(Protocol):
    """A pytree of arrays with pure methods. Nothing it gives depends on the learner, so engines may draw ahead.

    A run's `position` is all that a source remembers from one step to the next.
    """

    @property
    def outcomes(self) -> Outcomes: ...

    def first_position(self, clock: Clock) -> Int[Array, ""]: ...

    def first_positions(self, seed: int, runs: NDArray[np.uint32]) -> NDArray[np.int32]:
        """`first_position` of many runs, in NumPy, so that starting a study compiles nothing."""

    def draw(self, position: ArrayLike, clock: Clock, count: int) -> tuple[Array, Array]:
        """A row of `outcomes` for each of the next `count` steps, and the position after each."""

    def transition(self, row: ArrayLike, clock: Clock, extras: tuple[str, ...] = ()) -> Transition:
        """What the rule sees of a row that `draw` gave for this step: one transition, or a batch of them.

        It has "next_action" and "ended" if they are among the `extras`.
        """


class Memoryless:
    """For a source that draws nothing ahead. Its position is always 0, and step k has row k."""

    def first_position(self, clock: Clock) -> Int[Array, ""]:
        return jnp.zeros((), jnp.int32)

    def first_positions(self, seed: int, runs: NDArray[np.uint32]) -> NDArray[np.int32]:
        return np.zeros(len(runs), np.int32)

    def draw(self, position: ArrayLike, clock: Clock, count: int) -> tuple[Array, Array]:
        return clock.later(jnp.arange(count)).low, jnp.full(count, position)
