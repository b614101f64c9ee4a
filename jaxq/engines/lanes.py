"""Tables as the CPU's kernels hold them: (run, group, entry, lane). A group is as many columns as fill a vector."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..common.memory import aligned_zeros


class Lanes(NamedTuple):
    columns: int
    width: int

    @property
    def groups(self) -> int:
        return -(-self.columns // self.width)

    def pack_rows(self, rows: NDArray[np.float64]) -> NDArray[np.float64]:
        """(row, column) as (row, group, lane). Spare lanes repeat the last column."""
        padded = np.pad(rows, ((0, 0), (0, self.groups * self.width - self.columns)), mode="edge")
        return padded.reshape(len(rows), self.groups, self.width)

    def empty(self, runs: int, entries: int, dtype: Any = np.float64) -> NDArray[Any]:
        return aligned_zeros((runs, self.groups, entries, self.width), dtype)

    def pack(self, values: NDArray[Any], entries: int | None = None, dtype: Any = None) -> NDArray[Any]:
        """From (run, column, …), or (run, 1, …) for all columns alike. Spare entries and lanes hold 0."""
        size = math.prod(values.shape[2:])
        packed = self.empty(len(values), entries or size, dtype or values.dtype)
        flat = np.broadcast_to(values.reshape(*values.shape[:2], size), (len(values), self.columns, size))
        for lane in range(min(self.width, self.columns)):
            columns = flat[:, lane :: self.width]
            packed[:, : columns.shape[1], :size, lane] = columns
        return packed

    def unpack(self, packed: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
        """As (run, column, …), from the first entries."""
        by_column = packed[:, :, : math.prod(shape)].swapaxes(2, 3)
        return by_column.reshape(len(packed), self.groups * self.width, *shape)[:, : self.columns]
