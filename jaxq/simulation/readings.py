"""Reading the recorders of many runs, on the host: at the chosen steps, and at the end."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from ..common.blocks import in_blocks
from ..common.jax_settings import in_float64
from ..core.recorder import Recorder, keepers
from ..core.rule import estimate_of
from ..engines.task import Carry
from .study import Study

RUNAWAY = 1e6  # times the largest value that the rewards and q0 can explain

Records = dict[str, NDArray[Any]]


class Runs(NamedTuple):
    """The state of some runs."""

    carry: Carry
    # For each recorder, (run, column, chosen step, …). Until its step comes, a window holds the total at its start.
    snapshots: Records

    def rows(self, rows: slice) -> "Runs":
        """A view of some of them."""
        return jax.tree.map(itemgetter(rows), self)

    def in_blocks(self, work_on: Callable[[slice], None]) -> None:
        in_blocks(work_on, len(self.carry.position), sum(array.nbytes for array in jax.tree.leaves(self)))


def record_shape(study: Study, recorder: Recorder) -> tuple[int, ...]:
    learner = study.first_learner
    if recorder.elementwise:
        return np.shape(read(recorder, recorder.init(learner), learner, 0))
    with in_float64():
        return jax.eval_shape(lambda: recorder.read(recorder.init(learner), learner, 0.0)).shape


def one_run(study: Study) -> Runs:
    """The state of one run before step 0, without the axis "run", as views that take no memory."""
    lead = study.columns, len(study.at)
    recorders = study.recorders_at_steps
    return Runs(study.start, {r.name: np.broadcast_to(np.nan, lead + record_shape(study, r)) for r in recorders})


def pauses(study: Study) -> list[int]:
    """The steps at which the runs must stop, for `note` or because a recorder starts."""
    steps = {*study.at}
    for recorder in study.recorders:
        steps |= {recorder.first_step, recorder.restart_step, *map(recorder.window_start, study.at)}
    return sorted(int(step) for step in steps - {None})


@np.errstate(all="ignore")  # unavailable actions hold −inf
def note(study: Study, runs: Runs, step: int) -> bool:
    """Record what falls due at one of the `pauses`. Returns whether that changed the carry."""
    learner, memories = runs.carry.learner, runs.carry.memories
    restarting = {name: keeper for name, keeper in keepers(study.recorders).items() if keeper.restart_step == step}
    for name, keeper in restarting.items():
        jax.tree.map(np.copyto, memories[name], keeper.restart(memories[name], learner))
    place = bisect_left(study.at, step)
    lost = diverged(study, runs.carry) if study.at[place : place + 1] == (step,) else None
    for recorder in study.recorders_at_steps:
        memory, snapshots = memories.get(recorder.memory), runs.snapshots[recorder.name]
        start = recorder.window_start(step)
        if start is not None:
            total, key = recorder.total(memory, learner, step), recorder.window_start
            opening = slice(bisect_left(study.at, step, key=key), bisect_right(study.at, step, key=key))
            snapshots[:, :, opening] = total[:, :, None]
        if lost is not None:
            if start is None:
                values = read(recorder, memory, learner, step)
            else:
                values = (total - snapshots[:, :, place]) / np.float64(step - start)
            snapshots[:, :, place] = masked(study, recorder, values, lost)
    return bool(restarting)


@np.errstate(all="ignore")
def read(recorder: Recorder, memory: Any, learner: Any, step: int) -> NDArray[Any]:
    if recorder.elementwise:
        return recorder.read(memory, learner, step)
    with in_float64():
        return np.asarray(jax.vmap(jax.vmap(partial(recorder.read, steps=float(step))))(memory, learner))


def diverged(study: Study, carry: Carry) -> NDArray[np.bool_]:
    """Which (run, column) ran away."""
    estimate, features = estimate_of(carry.learner), study.rule.features
    if features is None or study.diverged_above is not None:
        bound = min(study.diverged_above or np.inf, np.finfo(float).max)
        return ~(np.abs(estimate) <= bound).all(tuple(range(2, estimate.ndim)), where=study.learned)
    scale = np.abs(features).max((0, 1))
    horizon = min(study.steps, 1 / max(1 - study.gamma, 1e-300))
    explicable = (
        np.abs(study.q0_by_run.tables if study.q0_by_run else study.q0[None]).max(0) @ scale
        + (np.abs(study.problem.reward) + getattr(study.problem, "reward_sd", 0)).max() * horizon
    )
    return ~(np.abs(estimate) @ scale <= RUNAWAY * explicable)


def masked(study: Study, recorder: Recorder, values: NDArray[Any], lost: NDArray[np.bool_]) -> NDArray[np.float64]:
    """A copy with NaN in the runs that diverged, and in the entries of an estimate that are not learned."""
    values = values.astype(np.float64)
    if recorder.dims(study.rule.dims) == study.rule.dims:
        values[:, :, ~study.learned] = np.nan
    if not recorder.is_history:
        values[lost] = np.nan
    return values


def records(study: Study, runs: Runs, step: int) -> Records:
    """What a result shows of runs that have reached `step`. It shares no memory with them."""
    lead = len(runs.carry.position), study.columns
    shown = {recorder.name: np.empty(lead + record_shape(study, recorder)) for recorder in study.recorders}
    lost = np.empty(lead, bool)

    @np.errstate(all="ignore")
    def fill(rows: slice) -> None:
        carry = runs.rows(rows).carry
        lost[rows] = diverged(study, carry)
        for recorder in study.recorders:
            values = read(recorder, carry.memories.get(recorder.memory), carry.learner, step)
            shown[recorder.name][rows] = masked(study, recorder, values, lost[rows])

    runs.in_blocks(fill)
    if reached := bisect_right(study.at, step):
        shown |= {f"{r.name}_at": runs.snapshots[r.name][:, :, :reached].copy() for r in study.recorders_at_steps}
    return shown | {"diverged": lost}
