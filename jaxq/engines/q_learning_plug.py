"""The plug for tabular Q-learning that the wheel holds, so that it needs no compiler. See native/q_learning.h."""

from typing import NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from ..common.machine import aligned_zeros
from ..core.sampler import RowTable
from ..recorders.function_sums import SupErrorSum
from ..recorders.iterates import IterateSums, Sums
from .engine import Task
from .lanes import CpuPlug, CpuPlugs, Lanes, Room
from .library import most_lanes, wheel_plug

ERROR_BLOCK = 8
OUTCOME = np.dtype([("entry", np.uint32), ("next_row", np.uint32), ("reward", np.float64)])


class Options(NamedTuple):
    actions: int
    pairs: int
    lanes: int
    single: bool
    by_visits: bool
    has_sums: bool
    averaging: bool
    tracks_error: bool
    origin: int


def fits_q_learning_plug(task: Task) -> bool:
    recorded = all(isinstance(recorder, IterateSums | SupErrorSum) for recorder in task.step.recorders.values())
    is_plain = SupErrorSum.memory not in task.step.recorders and not task.step.by_visits  # all that it has in float32
    return (
        task.is_q_learning
        and recorded
        and task.step.sampler.table is not None
        and (is_plain or task.dtype == "float64")
    )


def q_learning_plugs(task: Task) -> CpuPlugs:
    step, table, pairs, actions = (
        task.step,
        task.step.sampler.table,
        task.first.learner.size,
        task.first.learner.shape[1],
    )
    sums, errors = step.recorders.get(IterateSums.memory), step.recorders.get(SupErrorSum.memory)
    assert table is not None and isinstance(sums, IterateSums | None) and isinstance(errors, SupErrorSum | None)
    single = task.dtype == "float32"
    lanes = Lanes(task.columns, 8 if single else min(2 ** (task.columns - 1).bit_length(), most_lanes()))
    entries = pairs + actions  # with one more row, of zeros, which terminated outcomes bootstrap from
    target = errors.target.ravel() if errors else np.zeros(1)
    rows: list[NDArray[np.generic]] = [table.state, table.action, table.reward, table.next_state, table.terminated]
    if step.sampler.rows.walks:
        rows = [outcome_rows(table, actions, pairs, words=lanes.width // 2 if single else lanes.width)]

    def plug(turn: int) -> CpuPlug:
        averaging, origin = IterateSums.memory in step.at(turn).recording, sums.origin(turn) if sums else 0
        options = Options(
            actions, pairs, lanes.width, single, step.by_visits, bool(sums), averaging, bool(errors), origin
        )
        shared = [np.array(options, np.uint64), np.asarray(table.gamma), target, *rows]
        operations = 2 * (4 + actions + bool(errors) * ERROR_BLOCK)
        return CpuPlug(wheel_plug("q_learning"), shared, operations, draws_lone_runs=True)

    rooms: list[Room | None] = [Room(pairs, np.float64)] if step.by_visits else []
    rooms.append(Room(entries, task.dtype))
    if sums:
        kept: Sums = task.first.memories[IterateSums.memory]
        rooms += [Room(entries, np.float64), *[None] * len(jax.tree.leaves((kept.base, kept.aside)))]
    if errors:
        rooms += [Room(1, np.float64), Room(1 + pairs + -pairs % ERROR_BLOCK, np.float64)]  # the sum, and its note
    return CpuPlugs({turn: plug(turn) for turn in task.turns}, lanes, rooms)


def outcome_rows(table: RowTable, actions: int, pairs: int, *, words: int) -> NDArray[np.uint32]:
    """For tables whose entries are `words` times 8 bytes. The plug trusts the indices, which an MDP checks."""
    rows = aligned_zeros((len(table.state),), OUTCOME)
    rows["entry"] = (table.state * actions + table.action) * words
    rows["next_row"] = np.where(table.terminated, pairs, table.next_state * actions) * words
    rows["reward"] = table.reward
    return rows.view(np.uint32).reshape(-1, 4)
