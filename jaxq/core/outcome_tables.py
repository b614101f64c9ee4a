"""Alias tables laid out for a step that draws from them itself, in as few look-ups as can be.

Each slot has two *rows*: its alias's outcome, and then its own. The draws are those of `alias.draw_slot`.
"""

from dataclasses import dataclass, field

import jax
import numpy as np
from jax import Array
from jaxtyping import Int, UInt32
from numpy.typing import NDArray

from .alias import AliasTables
from .indexing import take
from .sampler import Bounds

FEW_SLOTS = 1024  # so many fit in the nearest cache


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class OutcomeTables:
    """Where it costs little, narrow tables repeat their slots until all have one width, so that none is looked up."""

    thresholds: NDArray[np.uint32]
    shifts: NDArray[np.uint32]  # for each table, the bits of a draw that do not choose among its slots
    first_slots: NDArray[np.int64]
    width: int | None = field(metadata={"static": True})  # of every table, if they have one

    @staticmethod
    def of(tables: AliasTables, present: NDArray[np.bool_]) -> tuple["OutcomeTables", NDArray[np.int64]]:
        """The tables, at the places that are `present`, and the outcome of each row. No draw is made at the others."""
        cursors = np.full(len(present), 31, np.uint32)
        cursors[present] = tables.cursor
        first_slots, shifts = (cursors >> 5).astype(np.int64), (cursors & 31).astype(np.uint32)
        least = int(shifts.min())
        width = 2 ** (32 - least)
        if is_even := width * len(present) <= max(FEW_SLOTS, 1.5 * len(tables.item)):
            slots = (first_slots[:, None] + (np.arange(width) << least >> shifts[:, None])).ravel()
            first_slots, shifts = width * np.arange(len(present)), np.full_like(shifts, least)
        else:  # with room for the widest table after the last, the compiler can tell that every draw stays inside
            slots = np.minimum(np.arange(first_slots.max() + width), len(tables.item) - 1)
        outcomes = np.stack([tables.item[tables.alias], tables.item], axis=1)[slots].ravel()
        return OutcomeTables(tables.threshold[slots], shifts, first_slots, width if is_even else None), outcomes

    def draw_row(self, table: Int[Array, " *draw"], bits: UInt32[Array, " *draw"]) -> Int[Array, " *draw"]:
        first_slot = table.astype(int) * self.width if self.width else take(self.first_slots, table).astype(int)
        slot = first_slot + (bits >> take(self.shifts, table)).astype(int)
        return 2 * slot + (bits < take(self.thresholds, slot))

    def bounds(self) -> list[Bounds]:
        return [Bounds(array, int(array.min()), int(array.max())) for array in (self.first_slots, self.shifts)]
