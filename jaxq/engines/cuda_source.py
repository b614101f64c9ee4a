"""The source of a task's CUDA kernels, and where each keeps its tables. Nothing here needs a GPU."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import jax

from ..core.alias import first_cursor
from .compiler.graph import Unsupported
from .compiler.plug import Plug
from .compiler.table_uses import Use
from .engine import Task
from .plugs import in_plug, plugs_for, table_shapes

WARP = 32  # one to a block, so that a few thousand threads still spread over every multiprocessor
MOST_SCRATCH_BYTES = 2**14  # for each thread; the driver sets that much aside for every thread that the GPU can hold
MOST_TABLES = 63  # that a macro has a bit for; any more stay in global memory
SHORT_STEP = 200  # operations. A longer step gains little from walking ahead, and its copies are slow to compile.


class Card(NamedTuple):
    """What jaxq needs to know of a GPU."""

    architecture: str  # such as "sm_90"
    multiprocessors: int
    most_blocks: int  # that a multiprocessor holds at once
    shared_bytes: int  # of a multiprocessor
    block_shared_bytes: int  # the most that a block can opt in to
    reserved_bytes: int  # of shared memory, which the driver takes for each block
    float64_cost: int  # how many times slower it is than float32

    def blocks_that_fit(self, shared_bytes: int) -> int:
        """On one multiprocessor, if each block takes this much."""
        if shared_bytes > self.block_shared_bytes:
            return 0
        return min(self.most_blocks, self.shared_bytes // max(shared_bytes + self.reserved_bytes, 1))


class Kernel(NamedTuple):
    plug: Plug
    source: str
    shared_bytes: int  # for each block


def kernels_for(task: Task, card: Card, devices: int) -> dict[int, Kernel]:
    """A kernel for each of the task's turns. Raises Unsupported."""
    plugs = plugs_for(task)
    if any(plug.scratch_bytes > MOST_SCRATCH_BYTES for plug in plugs.values()):
        raise Unsupported(f"a step needs more than {MOST_SCRATCH_BYTES >> 10} KB of scratch memory on a GPU")
    blocks = math.ceil(task.runs / devices / WARP) * task.columns
    return {turn: kernel_of(task, plug, card, math.ceil(blocks / card.multiprocessors)) for turn, plug in plugs.items()}


def kernel_of(task: Task, plug: Plug, card: Card, blocks: int) -> Kernel:
    """`blocks` is how many each multiprocessor has to run."""
    rows = task.step.sampler.rows
    in_shared, shared_bytes = tables_in_shared(task, plug, card, blocks)
    added_to = (k for k, use in enumerate(plug.uses[:MOST_TABLES]) if use is Use.ADDED_TO and k not in in_shared)
    macros = {
        "LANES": 1,
        "WARPS": 1,
        "COLUMNS": task.columns,
        "WALKS": rows.walks,
        "RESTARTS": rows.restarts,
        "START_CURSOR": first_cursor(rows.starts),
        "ONE_START": (rows.starts[:, 2:] == rows.starts[0, 2]).all(),
        "OVERLAPS": rows.walks and plug.operations <= SHORT_STEP,
        "SCHEDULED": task.stepsizes.scheduled,
        "IN_SHARED": as_bits(in_shared),
        "ADDED_TO": as_bits(added_to),
    }
    defined = "".join(f"#define JAXQ_{name} {int(value)}\n" for name, value in macros.items())
    return Kernel(plug, f'{defined}{plug.text}\n#include "cuda_plug.h"\n', shared_bytes)


def tables_in_shared(task: Task, plug: Plug, card: Card, blocks: int) -> tuple[list[int], int]:
    """Their numbers, and the bytes that they take.

    The next step waits for the learner's tables, so they go there if they fit at all. No step waits for a recorder's,
    such as the averages, so those go there only if no block is then left waiting for room.
    """
    carry = in_plug(task, task.first)
    marked = jax.tree.map(lambda _: False, carry)._replace(memories=jax.tree.map(lambda _: True, carry.memories))
    can_wait = [mark or use is Use.ADDED_TO for mark, use in zip(jax.tree.leaves(marked), plug.uses, strict=True)]
    sizes = [WARP * table.size * table.dtype.itemsize for table in table_shapes(task)]
    used = [k for k, use in enumerate(plug.uses[:MOST_TABLES]) if use is not Use.NONE]
    chosen, taken = [], 0
    for k in sorted(used, key=lambda k: (can_wait[k], sizes[k])):
        needed = min(blocks, card.blocks_that_fit(taken)) if can_wait[k] else 1
        if card.blocks_that_fit(taken + sizes[k]) >= needed:
            chosen.append(k)
            taken += sizes[k]
    return chosen, taken


def as_bits(tables: Iterable[int]) -> int:
    return sum(1 << number for number in tables)
