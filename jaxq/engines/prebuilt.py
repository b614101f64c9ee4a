"""The fused engine for tabular Q-learning on the CPU, which the wheel holds. native/cpu_job.h describes its buffers."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from ..common.memory import aligned_zeros
from ..core.replay import Replay
from ..core.source import Outcomes
from ..core.walk import Walk
from ..recorders.averages import IterateSums, Sums
from ..recorders.function_sums import SupErrorSum
from .engine import Engine
from .lanes import Lanes
from .library import call_in_place
from .task import Carry, Task
from .walk_tables import WalkTables

OUTCOME = np.dtype([("entry", np.uint32), ("next_row", np.uint32), ("reward", np.float64)])
NO_OUTCOMES = np.zeros((1, 4), np.uint32)
LOG_COLUMNS = {"state": np.int64, "action": np.int64, "next_state": np.int64, "reward": np.float64, "terminated": bool}
NO_LOG = tuple(np.zeros(1, dtype) for dtype in LOG_COLUMNS.values())


class Layout(NamedTuple):
    actions: int
    pairs: int
    restarts: bool
    replay: bool
    by_visits: bool
    tracks_error: bool


class Constants(NamedTuple):
    slots: Any
    starts: Any
    outcomes: Any  # of a walk
    log: tuple[Any, ...]  # the columns of a replay
    gamma: Any
    target: Any
    visit_law: Any


class Buffers(NamedTuple):
    cursors: Any
    q: Any
    moment: Any
    visits: Any
    error_sum: Any


def advance(
    options: tuple[Layout, bool], state: Buffers, runs: Array, constants: Constants, clock: Array, rates: Array
) -> Buffers:
    layout, averaging = options
    arguments = runs, clock, *jax.tree.leaves(constants), rates
    return Buffers(*call_in_place("jaxq_learn", arguments, state, averaging=averaging, **layout._asdict()))


def is_prebuilt(task: Task) -> bool:
    recorded = all(isinstance(recorder, IterateSums | SupErrorSum) for recorder in task.recorders.values())
    plain = task.rule.native and not isinstance(task.start.learner, tuple)
    return plain and recorded and isinstance(task.source, Walk | Replay) and task.source.outcomes.reward_sd is None


class PrebuiltEngine(Engine):
    name = "fused"
    kernel = staticmethod(advance)

    def __init__(self, task: Task, devices: Sequence[jax.Device]) -> None:
        super().__init__(task, devices)
        outcomes, self.walk = task.source.outcomes, WalkTables(task.source)
        self.sums: Any = task.recorders.get(IterateSums.memory)
        errors: Any = task.recorders.get(SupErrorSum.memory)
        self.shape = outcomes.available.shape
        self.lanes = Lanes(task.columns, 8 if task.dtype == "float32" else task.columns if task.columns < 3 else 4)
        self.layout = layout = Layout(
            actions=self.shape[1],
            pairs=outcomes.available.size,
            restarts=self.walk.restarts,
            replay=not self.walk.walks,
            by_visits=task.start.visits is not None,
            tracks_error=errors is not None,
        )
        # A table has one more row, of zeros, which terminated outcomes bootstrap from.
        self.entries = layout.pairs + layout.actions
        constants = Constants(
            slots=self.walk.slots,
            starts=self.walk.starts,
            outcomes=outcome_rows(outcomes, words=min(self.lanes.width, 4)) if self.walk.walks else NO_OUTCOMES,
            log=NO_LOG if self.walk.walks else tuple(getattr(outcomes, name) for name in LOG_COLUMNS),
            gamma=outcomes.gamma,
            target=np.zeros(1) if errors is None else np.append(errors.target, np.full(layout.actions, np.nan)),
            visit_law=self.pack_rates(task.stepsizes.visit_law),
        )
        self.constants = self.place(constants)
        entries = 2 * self.entries + layout.by_visits * layout.pairs
        self.bytes_per_run = 8 * self.lanes.groups * self.lanes.width * entries
        self.cautious_rate = 1e9 / (4 + layout.actions + layout.tracks_error * self.entries)

    def averages_at(self, step: int) -> bool:
        return IterateSums.memory in self.task.recorders_at(step)

    def options(self, step: int) -> Hashable:
        return self.layout, self.averages_at(step)

    def age(self, step: int) -> int:
        return step + 1 - self.sums.origin(step) if self.averages_at(step) else 0

    def pack_rates(self, rates: NDArray[np.float64]) -> NDArray[np.float64]:
        return self.lanes.pack_rows(rates)

    @np.errstate(over="ignore")  # a float32 that overflows is reported as a diverged run
    def pack(self, carry: Carry) -> Buffers:
        runs, lanes = len(carry.position), self.lanes
        sums, errors = carry.memories.get(IterateSums.memory), carry.memories.get(SupErrorSum.memory)
        return Buffers(
            cursors=self.walk.cursors(carry.position),
            q=lanes.pack(carry.learner, self.entries, self.task.dtype),
            moment=lanes.pack(sums.moment, self.entries) if sums else lanes.empty(runs, self.entries),
            visits=lanes.empty(runs, 1) if carry.visits is None else lanes.pack(carry.visits[:, None]),
            # Each has two entries: the current error, which the kernel finds, and the sum.
            error_sum=lanes.empty(runs, 2) if errors is None else lanes.pack(np.stack([errors, errors], -1)),
        )

    def unpack(self, state: Buffers) -> Carry:
        lanes, memories = self.lanes, dict[str, Any]()
        if self.sums:
            memories[IterateSums.memory] = Sums(lanes.unpack(state.moment, self.shape))
        if self.layout.tracks_error:
            memories[SupErrorSum.memory] = lanes.unpack(state.error_sum, (2,))[..., 1]
        return Carry(
            position=self.walk.positions(state.cursors),
            visits=lanes.unpack(state.visits, self.shape)[:, 0] if self.layout.by_visits else None,
            learner=lanes.unpack(state.q, self.shape),
            memories=memories,
        )


def outcome_rows(outcomes: Outcomes, words: int) -> NDArray[np.uint32]:
    """For tables whose entries are `words` times 8 bytes. The kernel trusts the indices, which an MDP checks."""
    n_actions = outcomes.available.shape[1]
    rows = aligned_zeros((len(outcomes.state),), OUTCOME)
    rows["entry"] = (outcomes.state * n_actions + outcomes.action) * words
    rows["next_row"] = np.where(outcomes.terminated, outcomes.available.size, outcomes.next_state * n_actions) * words
    rows["reward"] = outcomes.reward
    return rows.view(np.uint32).reshape(-1, 4)
