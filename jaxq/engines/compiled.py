"""The fused engine for any rule on the CPU: the time loop of the wheel, with a plug that is compiled on first use."""

from collections.abc import Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from ..common.cgroups import usable_cores
from ..core.replay import Replay
from ..core.walk import Walk
from .compiler.graph import Unsupported
from .compiler.interleaving import turns_for
from .compiler.plug import Plug
from .cpu_build import compiler_command, plug_address, plug_source, target_macros
from .engine import Engine
from .lanes import Lanes
from .library import call_in_place
from .plugs import carry_from, plugs_for, settings_rows, shared_arrays, table_shapes, tables_of
from .task import Carry, Task
from .walk_tables import WalkTables

MOST_SCRATCH_BYTES = 2**26  # for each lane


class Rows(NamedTuple):
    """How the time loop finds each step's row."""

    walks: bool
    restarts: bool
    rows: int


class Constants(NamedTuple):
    slots: Any
    starts: Any
    settings: Any
    plug: Any  # its address
    shared: list[Any]


def advance(rows: Rows, state: list[Array], runs: Array, constants: Constants, clock: Array, rates: Array) -> Any:
    slots, starts, settings, plug, shared = constants
    arguments = runs, clock, slots, starts, rates, settings, plug, *shared
    return list(call_in_place("jaxq_learn_with_plug", arguments, state, **rows._asdict()))


class CompiledEngine(Engine):
    name = "fused"
    kernel = staticmethod(advance)

    def __init__(self, task: Task, devices: Sequence[jax.Device]) -> None:
        super().__init__(task, devices)
        self.walk, self.shapes = WalkTables(task.source), table_shapes(task)
        # Columns that are in different states would have to be read lane by lane, which is slower than one at a time.
        self.lanes = Lanes(task.columns, 1 if task.walks_apart else 2 if task.columns < 3 else 4)
        command, plugs = compiler_command(), plugs_for(task)
        if any(plug.scratch_bytes > MOST_SCRATCH_BYTES for plug in plugs.values()):
            raise Unsupported(f"a step needs more than {MOST_SCRATCH_BYTES >> 20} MB of scratch memory")
        target_macros(command)  # once, before the builds ask together
        with ThreadPoolExecutor() as pool:
            addresses = list(pool.map(lambda plug: plug_address(self.source_of(plug), command), plugs.values()))

        common = self.walk.slots, self.walk.starts, self.pack_rates(settings_rows(task)), shared_arrays(task)
        slots, starts, settings, shared = self.place(common)
        self.constants = {
            recording: Constants(slots, starts, settings, np.uint64(address), shared + self.place(plug.constants))
            for (recording, plug), address in zip(plugs.items(), addresses, strict=True)
        }
        self.bytes_per_run = 8 * self.lanes.groups * self.lanes.width * sum(table.size for table in self.shapes)
        self.cautious_rate = 2e9 / max(plug.operations for plug in plugs.values())

    def source_of(self, plug: Plug) -> str:
        turns = turns_for(plug.lines, walks_apart=self.task.walks_apart, runs_a_core=self.task.runs / usable_cores())
        return f"#define JAXQ_GROUPS {self.lanes.groups}\n{plug_source(plug, self.lanes.width, turns)}"

    def options(self, step: int) -> Hashable:
        source = self.task.source
        return Rows(
            self.walk.walks, self.walk.restarts, len(source.outcomes.state) if isinstance(source, Walk | Replay) else 0
        )

    def constants_at(self, step: int) -> Constants:
        return self.constants[tuple(self.task.recorders_at(step))]

    def pack_rates(self, rates: NDArray[np.float64]) -> NDArray[np.float64]:
        return self.lanes.pack_rows(rates)

    def pack(self, carry: Carry) -> list[NDArray[Any]]:
        # In vector lanes, true is an integer with every bit set.
        in_lanes = self.lanes.width > 1
        tables = (-table.astype(np.int64) if in_lanes and table.dtype == bool else table for table in tables_of(carry))
        return [self.walk.cursors(carry.position), *map(self.lanes.pack, tables)]

    def unpack(self, state: list[NDArray[Any]]) -> Carry:
        cursors, *packed = state
        tables = [self.lanes.unpack(table, one.shape) for table, one in zip(packed, self.shapes, strict=True)]
        return carry_from(self.task, tables, self.walk.positions(cursors))
