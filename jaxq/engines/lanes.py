"""What the CPU's time loop needs of a plug, and tables as it holds them: (run, group, entry, lane)."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..common.machine import aligned_zeros


class Room(NamedTuple):
    """What a plug wants for one table. It may ask for spare entries after the table's own."""

    entries: int
    dtype: DTypeLike


class Lanes(NamedTuple):
    """A *group* is as many columns as fill the lanes of a vector."""

    columns: int
    width: int

    @property
    def groups(self) -> int:
        return -(-self.columns // self.width)

    def pack_rows(self, rows: NDArray[np.float64]) -> NDArray[np.float64]:
        """(row, column) as (row, group, lane). Spare lanes repeat the last column."""
        padded = np.pad(rows, ((0, 0), (0, self.groups * self.width - self.columns)), mode="edge")
        return padded.reshape(len(rows), self.groups, self.width)

    def pack(self, values: NDArray[np.generic], room: Room) -> NDArray[np.generic]:
        """From (run, column, …), or (run, 1, …) for all columns alike. Spare entries and lanes hold 0."""
        if self.width > 1 and values.dtype == bool:  # in vector lanes, true is an integer with every bit set
            values, room = -values.astype(np.int64), room._replace(dtype=np.int64)
        size = math.prod(values.shape[2:])
        packed = aligned_zeros((len(values), self.groups, room.entries, self.width), room.dtype)
        flat = np.broadcast_to(values.reshape(*values.shape[:2], size), (len(values), self.columns, size))
        for lane in range(min(self.width, self.columns)):
            columns = flat[:, lane :: self.width]
            packed[:, : columns.shape[1], :size, lane] = columns
        return packed

    def unpack(self, packed: NDArray[np.generic], shape: tuple[int, ...]) -> NDArray[np.generic]:
        """As (run, column, …), from the first entries."""
        by_column = packed[:, :, : math.prod(shape)].swapaxes(2, 3)
        return by_column.reshape(len(packed), self.groups * self.width, *shape)[:, : self.columns]


class CpuPlug(NamedTuple):
    address: int
    shared: list[NDArray[np.generic]]  # the arrays that all runs read
    operations: int  # in a step, roughly
    draws_lone_runs: bool = False  # see native/cpu_job.h


class CpuPlugs(NamedTuple):
    by_turn: dict[int, CpuPlug]
    lanes: Lanes
    rooms: list[Room | None]  # for each table; None if the plugs leave it alone
