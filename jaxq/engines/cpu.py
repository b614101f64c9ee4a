"""The fused engine on the CPU: the wheel's time loop, native/cpu_kernel.cc, with a plug that does the learning."""

from collections.abc import Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from numpy.typing import NDArray

from ..common.machine import usable_cores
from ..core.rows import Rows
from ..core.step import Carry
from .compiler.graph import Unsupported
from .compiler.interleaving import interleaving_for
from .compiler.plug import Plug
from .cpu_build import compiler_command, plug_address, plug_source, target_macros
from .engine import Engine, Task
from .lanes import CpuPlug, CpuPlugs, Lanes, Room
from .library import call_in_place
from .plugs import Tables, carry_from, plugs_for, settings_rows, shared_arrays, table_shapes, tables_of
from .q_learning_plug import fits_q_learning_plug, q_learning_plugs

MOST_SCRATCH_BYTES = 2**26  # for each lane
SCALAR_COST = 1.25  # of an operation, against one on a vector, which makes its choices more cheaply


class RowOptions(NamedTuple):
    """How the time loop finds each step's row."""

    walks: bool
    restarts: bool
    rows: int

    @staticmethod
    def of(rows: Rows) -> "RowOptions":
        return RowOptions(rows.walks, rows.restarts, rows.count)


class Constants(NamedTuple):
    slots: ArrayLike
    starts: ArrayLike
    settings: ArrayLike
    plug: ArrayLike
    shared: Sequence[ArrayLike]

    @staticmethod
    def of(rows: Rows, settings: NDArray[np.float64], plug: CpuPlug) -> "Constants":
        address_and_cost = np.array([plug.address, plug.operations, plug.draws_lone_runs], np.uint64)
        return Constants(rows.slots, rows.starts, settings, address_and_cost, plug.shared)


def advance(
    rows: RowOptions, state: list[Array], runs: Array, constants: Constants, clock: Array, rates: Array
) -> list[Array]:
    slots, starts, settings, plug, shared = constants
    arguments = runs, clock, slots, starts, rates, settings, plug, *shared
    return list(call_in_place("jaxq_advance", arguments, state, **rows._asdict()))


class CpuEngine(Engine):
    name = "fused"
    kernel = staticmethod(advance)

    def __init__(self, task: Task, devices: Sequence[jax.Device]) -> None:
        super().__init__(task, devices)
        plugs, self.lanes, self.rooms = q_learning_plugs(task) if fits_q_learning_plug(task) else compiled_plugs(task)
        self.rows, self.shapes = task.step.sampler.rows, table_shapes(task)
        settings = self.pack_rates(settings_rows(task))
        self.constants = self.place({turn: Constants.of(self.rows, settings, plug) for turn, plug in plugs.items()})
        self.bytes_per_run = 8 * self.lanes.groups * self.lanes.width * sum(room.entries for room in self.rooms if room)
        self.cautious_rate = 2e9 / max(plug.operations for plug in plugs.values())

    def options(self, step: int) -> Hashable:
        return RowOptions.of(self.rows)

    def constants_at(self, step: int) -> Constants:
        return self.constants[self.task.turn_at(step)]

    def pack_rates(self, rates: NDArray[np.float64]) -> NDArray[np.float64]:
        return self.lanes.pack_rows(rates)

    @np.errstate(over="ignore")  # a float32 that overflows is reported as a diverged run
    def pack(self, carry: Carry) -> Tables:
        tables = zip(tables_of(self.task, carry), self.rooms, strict=True)
        return [
            self.rows.cursors_at(np.asarray(carry.position)),
            *(self.lanes.pack(table, room) for table, room in tables if room),
        ]

    def unpack(self, state: Tables) -> Carry:
        cursors, packed = state[0], iter(state[1:])
        rooms = zip(self.rooms, self.shapes, strict=True)
        tables = [self.lanes.unpack(next(packed), one.shape) if room else None for room, one in rooms]
        return carry_from(self.task, tables, cursors)


def compiled_plugs(task: Task) -> CpuPlugs:
    """Translate the step, and build it with the system's compiler. Raises Unsupported."""
    command, plugs, lanes = compiler_command(), plugs_for(task), lanes_for(task)
    if any(plug.scratch_bytes > MOST_SCRATCH_BYTES for plug in plugs.values()):
        raise Unsupported(f"a step needs more than {MOST_SCRATCH_BYTES >> 20} MB of scratch memory")
    sources = {turn: source_of(plug, task) for turn, plug in plugs.items()}
    with ThreadPoolExecutor() as pool:
        addresses = {source: pool.submit(plug_address, source, command) for source in set(sources.values())}
    shared = shared_arrays(task)
    by_turn = {
        turn: CpuPlug(addresses[sources[turn]].result(), shared + plug.constants, plug.operations)
        for turn, plug in plugs.items()
    }
    return CpuPlugs(by_turn, lanes, [Room(table.size, table.dtype) for table in table_shapes(task)])


def lanes_for(task: Task) -> Lanes:
    """Columns go one at a time where a vector would be read lane by lane, or would wait for its slowest lane's loop.

    They also do where loops over whole tables, as with traces, fill the lanes better with entries.
    """
    plugs = plugs_for(task).values()
    widest = 8 if "__AVX512F__" in target_macros(compiler_command()) else 4
    together = Lanes(task.columns, 2 if task.columns < 3 else 4 if task.columns < 5 else widest)
    operations, in_lanes = sum(plug.operations for plug in plugs), sum(plug.operations_in_lanes for plug in plugs)
    one_by_one = task.columns * (SCALAR_COST * (operations - in_lanes) + in_lanes / widest)
    apart = task.walks_apart or any(plug.rounds_vary for plug in plugs) or one_by_one < together.groups * operations
    return Lanes(task.columns, 1) if apart else together


def source_of(plug: Plug, task: Task) -> str:
    lanes, runs_a_core = lanes_for(task), task.runs / usable_cores()
    operations = plug.operations * lanes.groups * task.runs * task.steps
    how = interleaving_for(plug.lines, walks_apart=task.walks_apart, runs_a_core=runs_a_core, operations=operations)
    return f"#define JAXQ_GROUPS {lanes.groups}\n{plug_source(plug, lanes.width, how)}"
