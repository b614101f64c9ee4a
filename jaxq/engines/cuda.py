"""The fused engine on CUDA: a thread for each run and column. native/cuda_plug.h describes its buffers."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from ..core.alias import first_cursor
from ..core.step import Carry
from .compiler.graph import Unsupported
from .compiler.plug import Plug
from .cuda_build import loaded_kernel, shared_memory_limit
from .engine import Engine, Task
from .library import call_in_place
from .plugs import Tables, carry_from, plugs_for, settings_rows, shared_arrays, table_shapes, tables_of

WARP = 32  # one to a block, so that a few thousand threads still spread over every multiprocessor
MOST_SCRATCH_BYTES = 2**14  # for each thread; the driver sets that much aside for every thread that the GPU can hold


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
        self.rows, self.shapes, plugs = task.step.sampler.rows, table_shapes(task), plugs_for(task)
        if any(plug.scratch_bytes > MOST_SCRATCH_BYTES for plug in plugs.values()):
            raise Unsupported(f"a step needs more than {MOST_SCRATCH_BYTES >> 10} KB of scratch memory on a GPU")
        numbers = tuple(device.local_hardware_id or 0 for device in self.devices)
        self.in_shared, shared_bytes = tables_that_fit(self.shapes, min(map(shared_memory_limit, numbers)))
        common = self.place([self.rows.slots, self.rows.starts, settings_rows(task), *shared_arrays(task)])
        self.launches, self.constants = {}, {}
        for turn, plug in plugs.items():
            kernel = loaded_kernel(self.source_of(plug), self.architecture(), shared_bytes, numbers)
            self.launches[turn] = Launch(int(kernel.handle), shared_bytes)
            self.constants[turn] = common + self.place(plug.constants)
        self.bytes_per_run = 8 * task.columns * sum(table.size for table in self.shapes)
        self.cautious_rate = 2e9 / max(plug.operations for plug in plugs.values())

    def architecture(self) -> str:
        return "sm_" + self.devices[0].compute_capability.replace(".", "")

    def source_of(self, plug: Plug) -> str:
        macros = {
            "LANES": 1,
            "WARPS": 1,
            "COLUMNS": self.task.columns,
            "WALKS": self.rows.walks,
            "RESTARTS": self.rows.restarts,
            "START_CURSOR": first_cursor(self.rows.starts),
            "SCHEDULED": self.task.stepsizes.scheduled,
            "IN_SHARED": self.in_shared,
        }
        defined = "".join(f"#define JAXQ_{name} {int(value)}\n" for name, value in macros.items())
        return f'{defined}{plug.text}\n#include "cuda_plug.h"\n'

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


def tables_that_fit(shapes: Sequence[jax.ShapeDtypeStruct], limit: int) -> tuple[int, int]:
    """A bit for each table that goes in shared memory, and the bytes that they take. Earlier tables come first."""
    chosen = taken = 0
    for number, table in enumerate(shapes[:63]):
        if taken + (size := 8 * WARP * table.size) <= limit:
            chosen, taken = chosen | 1 << number, taken + size
    return chosen, taken
