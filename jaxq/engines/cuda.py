"""The fused engine on CUDA: a thread for each run and column. native/cuda_plug.h describes its buffers."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from ..core.step import Carry
from .cuda_build import card_of, loaded_kernel, number_of
from .cuda_source import WARP, kernels_for
from .engine import Engine, Task
from .library import call_in_place
from .plugs import Tables, carry_from, settings_rows, shared_arrays, table_shapes, tables_of


class Launch(NamedTuple):
    kernel: int  # its address
    shared_bytes: int


def advance(
    launch: Launch, state: list[Array], runs: Array, constants: list[Array], clock: Array, rates: Array
) -> list[Array]:
    slots, starts, settings, *shared = constants
    arguments = runs, clock, slots, starts, rates, settings, *shared
    return list(
        call_in_place("jaxq_launch", arguments, state, grid=state[0].size // WARP, block=WARP, **launch._asdict())
    )


class CudaEngine(Engine):
    name = "fused"
    kernel = staticmethod(advance)
    runs_together = WARP

    def __init__(self, task: Task, devices: Sequence[jax.Device]) -> None:
        super().__init__(task, devices)
        self.rows, self.shapes = task.step.sampler.rows, table_shapes(task)
        card, numbers = card_of(self.devices[0]), tuple(map(number_of, self.devices))
        kernels = kernels_for(task, card, len(self.devices))
        common = self.place([self.rows.slots, self.rows.starts, settings_rows(task), *shared_arrays(task)])
        self.launches, self.constants = {}, {}
        for turn, (plug, source, shared_bytes) in kernels.items():
            loaded = loaded_kernel(source, card.architecture, shared_bytes, numbers)
            self.launches[turn] = Launch(int(loaded.handle), shared_bytes)
            self.constants[turn] = common + self.place(plug.constants)
        self.bytes_per_run = 8 * task.columns * sum(table.size for table in self.shapes)
        self.cautious_rate = 2e9 / max(kernel.plug.operations for kernel in kernels.values())

    def options(self, step: int) -> Hashable:
        return self.launches[self.task.turn_at(step)]

    def constants_at(self, step: int) -> list[Array]:
        return self.constants[self.task.turn_at(step)]

    def by_warp(self, values: NDArray[np.generic]) -> NDArray[np.generic]:
        """(run, column or 1, …) as (warp of runs, column, entry, thread)."""
        by_thread = np.moveaxis(values.reshape(len(values) // WARP, WARP, values.shape[1], -1), 1, 3)
        return np.broadcast_to(by_thread, (len(by_thread), self.task.columns, *by_thread.shape[2:])).copy()

    def pack(self, carry: Carry) -> Tables:
        return [
            self.by_warp(table)
            for table in (self.rows.cursors_at(np.asarray(carry.position))[:, None], *tables_of(self.task, carry))
        ]

    def unpack(self, state: Tables) -> Carry:
        cursors, *packed = (np.moveaxis(table, 3, 1) for table in state)
        lead = WARP * len(cursors), self.task.columns
        tables = [table.reshape(lead + one.shape) for table, one in zip(packed, self.shapes, strict=True)]
        return carry_from(self.task, tables, cursors.reshape(lead)[:, 0])
