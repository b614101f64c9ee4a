"""Which *row* of a source each step gets. That never depends on the learner, so engines draw it ahead, in bulk.

There are two ways, and the native time loops know both: a Markov chain held as alias tables, and row k at step k. A
run's *position* is all that either remembers from one step to the next.
"""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Int, UInt32
from numpy.typing import NDArray

from .alias import draw_slot, first_cursor
from .indexing import take
from .philox import Clock, Stream, block_bits, first_state_bits, step_bits

RESTART = 0  # in place of a cursor: draw the next state from the start distribution


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class MarkovRows:
    """One 32-bit draw picks a slot of the present state's alias table. The slot is the row, and leads to a state."""

    slots: NDArray[np.uint32]  # an alias table for each state
    starts: NDArray[np.uint32]  # the alias table of the start distribution
    cursors: NDArray[np.uint32]  # where each state's table lies in `slots`
    states: NDArray[np.int32]  # of each slot
    restarts: bool = field(metadata={"static": True})  # whether any slot leads to RESTART

    walks = True

    @property
    def count(self) -> int:
        return len(self.slots)

    def draw_start(self, bits: ArrayLike) -> UInt32[Array, ""]:
        return draw_slot(self.starts, first_cursor(self.starts), bits)[1]

    def first_position(self, clock: Clock) -> Int[Array, ""]:
        return take(self.states, self.draw_start(block_bits(clock, Stream.FIRST_STATE)[0]) >> 5)

    def first_positions(self, seed: int, runs: NDArray[np.uint32]) -> NDArray[np.int32]:
        """`first_position` of many runs, in NumPy, so that starting a study compiles nothing."""
        bits = first_state_bits(seed, runs)
        threshold, _, kept_cursor, alias_cursor = self.starts[bits >> first_cursor(self.starts)].T
        return self.positions_at(np.where(bits < threshold, kept_cursor, alias_cursor))

    def draw(self, position: ArrayLike, clock: Clock, count: int) -> tuple[Array, Array]:
        """The row of each of the next `count` steps, and the position after each."""

        def move(cursor: Array, draws: tuple[Array, Array | None]) -> tuple[Array, Array]:
            bits, restart = draws
            after = draw_slot(self.slots, cursor, bits)[1]
            return after if restart is None else jnp.where(after == RESTART, restart, after), cursor

        bits, restarts = step_bits(clock, Stream.TRANSITION, count), None
        if self.restarts:
            restarts = jax.vmap(self.draw_start)(step_bits(clock, Stream.RESTART, count))
        # Only the cursors must be found one after another. Drawing again from them, all at once, is cheaper.
        end, cursors = jax.lax.scan(move, take(self.cursors, position), (bits, restarts))
        rows = jax.vmap(draw_slot, (None, 0, 0))(self.slots, cursors, bits)[0]
        return rows, take(self.states, jnp.concatenate([cursors[1:], end[None]]) >> 5)

    def holds(self, positions: NDArray[np.int32]) -> bool:
        return bool(0 <= positions.min() <= positions.max() < len(self.cursors))

    def cursors_at(self, positions: NDArray[np.int32]) -> NDArray[np.uint32]:
        """The native time loops hold a position as its cursor."""
        return self.cursors[positions]

    def positions_at(self, cursors: NDArray[np.uint32]) -> NDArray[np.int32]:
        return self.states[cursors >> 5]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class RowsInOrder:
    """Step k gets row k, and the position is not read. The methods are those of `MarkovRows`."""

    count: int = field(default=0, metadata={"static": True})  # 0 for a source that does not read its row

    walks = restarts = False
    slots = starts = np.zeros((2, 4), np.uint32)

    def first_position(self, clock: Clock) -> Int[Array, ""]:
        return jnp.zeros((), jnp.int32)

    def first_positions(self, seed: int, runs: NDArray[np.uint32]) -> NDArray[np.int32]:
        return np.zeros(len(runs), np.int32)

    def draw(self, position: ArrayLike, clock: Clock, count: int) -> tuple[Array, Array]:
        return clock.later(jnp.arange(count)).low, jnp.full(count, position)

    def holds(self, positions: NDArray[np.int32]) -> bool:
        return True

    def cursors_at(self, positions: NDArray[np.int32]) -> NDArray[np.uint32]:
        return np.zeros(positions.shape, np.uint32)

    def positions_at(self, cursors: NDArray[np.uint32]) -> NDArray[np.int32]:
        return np.zeros(cursors.shape, np.int32)


Rows = MarkovRows | RowsInOrder
