"""What the Numba programs share: random bits, alias tables and the weights of a tail average."""

import numpy as np
from numba import njit, uint32, uint64
from numpy.typing import NDArray

import jaxq
from jaxq.core.alias import alias_tables, slot_rows, whole_masses

from ..measuring import Floats

Words = NDArray[np.uint32]
# The alias slots and their cursors. Then, for each slot: its pair, its successor's first pair, and its reward.
Tables = tuple[Words, Words, Words, Words, Floats]


def tables_of(mdp: jaxq.MDP, *, by_pair: bool) -> Tables:
    """A table for each pair, or else one for each state, which also draws a uniform action."""
    group = mdp.pair if by_pair else mdp.pair // mdp.n_actions
    alias = alias_tables(group, whole_masses(group, mdp.probability))
    pair, successor, reward = mdp.pair[alias.item], mdp.successor[alias.item], mdp.reward[alias.item]
    slots = slot_rows(alias, alias.cursor[successor])
    return slots, alias.cursor, pair.astype(np.uint32), (successor * mdp.n_actions).astype(np.uint32), reward


@njit(inline="always")
def seeded(run: int) -> int:
    return uint64(run) << uint64(40)


@njit(inline="always")
def split_mix(state: int) -> tuple[int, int]:
    """The generator's next state, and 32 bits."""
    state += uint64(0x9E3779B97F4A7C15)
    bits = (state ^ (state >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
    return state, uint32(bits >> uint64(32))


@njit(inline="always")
def draw(slots: Words, cursor: int, bits: int) -> tuple[int, int]:
    """A slot of the table at `cursor`, and its successor's cursor. It has no branch to mispredict."""
    slot = uint32((cursor >> 5) + (bits >> (cursor & 31)))
    moved = uint32(bits >= slots[slot, 0])
    return uint32(slot + moved * (slots[slot, 1] - slot)), slots[slot, 2 + moved]


@njit(inline="always")
def share_to_come(step: int, steps: int) -> float:
    """The share of the second half's iterates that a change at this step reaches."""
    return min(1.0, (steps - 1 - step) / (steps - steps // 2))
