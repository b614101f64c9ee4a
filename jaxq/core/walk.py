"""The source that follows one trajectory of an MDP, under a fixed behaviour policy."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Int, UInt32
from numpy.typing import NDArray

from ..problems.behaviour import behaviour_table
from ..problems.mdp import MDP
from .alias import alias_tables, draw_slot, slot_rows, whole_masses
from .indexing import take
from .philox import Clock, Stream, block_bits, first_state_bits, step_bits
from .source import Outcomes
from .transition import Transition

RESTART = 0  # in place of a cursor: draw the next state from the start distribution


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Walk:
    """One 32-bit draw gives the action and its outcome together. The position is the current state."""

    slots: Any  # an alias table for each state
    starts: Any  # the alias table of the start distribution
    cursors: Any  # where each state's table lies in `slots`
    outcomes: Outcomes  # a row for each slot
    origin: Any  # the MDP's outcome that each slot stands for
    restarts: bool = field(metadata={"static": True})  # whether any outcome needs a draw from `starts`

    @staticmethod
    def of(mdp: MDP, behaviour: Any = None) -> "Walk":
        mass = outcome_masses(mdp, behaviour)
        possible = np.flatnonzero(mass)
        tables = alias_tables(mdp.pair[possible] // mdp.n_actions, mass[possible])
        origin = possible[tables.item]
        outcomes = Outcomes.of(mdp, origin)

        first = np.flatnonzero(mdp.restart)
        one_group = np.zeros_like(first)
        start_tables = alias_tables(one_group, whole_masses(one_group, mdp.restart[first]))
        after_end = tables.cursor[first[0]] if len(first) == 1 else RESTART
        return Walk(
            slots=slot_rows(tables, np.where(outcomes.terminated, after_end, tables.cursor[outcomes.next_state])),
            starts=slot_rows(start_tables, tables.cursor[first[start_tables.item]]),
            cursors=tables.cursor,
            outcomes=outcomes,
            origin=origin.astype(np.int32),
            restarts=bool(outcomes.terminated.any()) and len(first) > 1,
        )

    @property
    def start_cursor(self) -> int:
        return 33 - len(self.starts).bit_length()

    def draw_start(self, bits: ArrayLike) -> UInt32[Array, ""]:
        return draw_slot(self.starts, self.start_cursor, bits)[1]

    def state_at(self, cursor: Array) -> Int[Array, "..."]:
        return take(self.outcomes.state, cursor >> 5)

    def first_position(self, clock: Clock) -> Int[Array, ""]:
        return self.state_at(self.draw_start(block_bits(clock, Stream.FIRST_STATE)[0]))

    def first_positions(self, seed: int, runs: NDArray[np.uint32]) -> NDArray[np.int32]:
        bits = first_state_bits(seed, runs)
        threshold, _, kept_cursor, alias_cursor = self.starts[bits >> self.start_cursor].T
        return self.outcomes.state[np.where(bits < threshold, kept_cursor, alias_cursor) >> 5]

    def draw(self, position: ArrayLike, clock: Clock, count: int) -> tuple[Array, Array]:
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
        return rows, self.state_at(jnp.concatenate([cursors[1:], end[None]]))

    def transition(self, row: ArrayLike, clock: Clock, extras: tuple[str, ...] = ()) -> Transition:
        t = self.outcomes.seen(row, clock, extras)
        if "next_action" not in extras:
            return t
        bits = step_bits(clock.later(1), Stream.TRANSITION, 1)[0]  # with which the next step draws its own action
        next_row = draw_slot(self.slots, take(self.cursors, t.next_state), bits)[0]
        return t._replace(next_action=take(self.outcomes.action, next_row))


def outcome_masses(mdp: MDP, behaviour: Any) -> NDArray[np.int64]:
    """The chance of each outcome, given its state, in units of 2⁻³²."""
    chance = behaviour_table(mdp, behaviour).ravel()[mdp.pair] * mdp.probability
    return whole_masses(mdp.pair // mdp.n_actions, chance)
