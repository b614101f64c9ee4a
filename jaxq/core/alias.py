"""Alias tables for many discrete distributions at once, in integers so that every platform builds the same ones.

A distribution with n outcomes gets 2^b ≥ n slots, and the top b bits of a 32-bit draw pick one. A draw below the
slot's threshold keeps the slot; any other goes to its alias. A *cursor* names a distribution: its first slot times 32,
plus the shift 32 − b.
"""

from collections.abc import Sized
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import UInt32
from numpy.typing import NDArray

from .indexing import take

DRAWS = 2**32
MAX_SLOTS = 2**27  # what is left of a cursor beside the shift


class AliasTables(NamedTuple):
    threshold: NDArray[np.uint32]
    alias: NDArray[np.uint32]
    item: NDArray[np.int64]  # the outcome that a slot stands for; a padding slot, never kept, repeats its group's last
    cursor: NDArray[np.uint32]


def whole_masses(group: NDArray[np.int64], probability: NDArray[np.float64]) -> NDArray[np.int64]:
    """Probabilities in units of 2⁻³², with each group's rounding error given to its likeliest outcome."""
    mass = np.rint(probability / np.bincount(group, probability)[group] * DRAWS).astype(np.int64)
    first = np.flatnonzero(np.diff(group, prepend=-1))
    size = np.diff(first, append=len(group))
    largest = np.flatnonzero(mass == np.repeat(np.maximum.reduceat(mass, first), size))
    mass[largest[np.searchsorted(largest, first)]] += DRAWS - np.add.reduceat(mass, first)
    return mass


def alias_tables(group: NDArray[np.int64], mass: NDArray[np.int64]) -> AliasTables:
    """Tables for groups 0, 1, …, from sorted `group` numbers and masses that sum to 2³² in each group."""
    size = np.bincount(group)
    bits = np.maximum(np.frexp(size - 1)[1], 1).astype(np.int64)
    width = 1 << bits
    if width.sum() > MAX_SLOTS:
        raise ValueError(
            f"This problem needs {width.sum():,} sampling slots, past the limit of {MAX_SLOTS:,}. "
            "Merge or drop its rarest outcomes."
        )
    base = np.cumsum(width) - width
    owner = np.repeat(np.arange(len(size)), width)
    position = np.arange(len(owner)) - base[owner]
    item = (np.cumsum(size) - size)[owner] + np.minimum(position, size[owner] - 1)
    capacity = (DRAWS >> bits)[owner]
    kept = np.where(position < size[owner], mass[item], 0)

    # Lay the light slots' deficits and the heavy slots' excesses along two lines, which meet at the end of every
    # group. A light slot borrows from the heavy one beside the start of its deficit; a heavy slot that has lent too
    # much borrows from the next.
    light, heavy = np.flatnonzero(kept < capacity), np.flatnonzero(kept > capacity)
    deficit = (capacity - kept)[light]
    borrowed, lent = np.cumsum(deficit), np.cumsum((kept - capacity)[heavy])
    alias = np.arange(len(owner))
    alias[light] = heavy[np.searchsorted(lent, borrowed - deficit, side="right")]
    overdraft = borrowed[np.searchsorted(borrowed, lent)] - lent
    kept[heavy] = capacity[heavy] - overdraft
    alias[heavy] = np.where(overdraft > 0, np.roll(heavy, -1), heavy)

    threshold = np.minimum(position * capacity + kept, DRAWS - 1)  # only a slot that is its own alias is clipped
    cursor = base << 5 | 32 - bits
    return AliasTables(threshold.astype(np.uint32), alias.astype(np.uint32), item, cursor.astype(np.uint32))


def one_table(probability: NDArray[np.float64]) -> AliasTables:
    """The table of a single distribution. Its items are places in `probability`."""
    possible = np.flatnonzero(probability)
    group = np.zeros_like(possible)
    tables = alias_tables(group, whole_masses(group, probability[possible]))
    return tables._replace(item=possible[tables.item])


def first_cursor(slots: Sized) -> int:
    """The cursor of a table that fills all of `slots`."""
    return 33 - len(slots).bit_length()


def slot_rows(tables: AliasTables, next_cursor: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """All that a draw reads, in one row a slot: (threshold, alias, the next cursor if kept, the next if not)."""
    return np.stack([tables.threshold, tables.alias, next_cursor, next_cursor[tables.alias]], axis=1)


def draw_slot(slots: ArrayLike, cursor: ArrayLike, bits: ArrayLike) -> tuple[UInt32[Array, ""], UInt32[Array, ""]]:
    """The slot that `bits` choose from the distribution at `cursor`, and the cursor that it leads to."""
    cursor = jnp.asarray(cursor, jnp.uint32)
    slot = (cursor >> 5) + (bits >> (cursor & 31))
    threshold, alias, kept_cursor, alias_cursor = take(slots, slot)
    keep = bits < threshold
    return jnp.where(keep, slot, alias), jnp.where(keep, kept_cursor, alias_cursor)
