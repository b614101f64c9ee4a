"""Reading the recorders of many runs, on the host: at the chosen steps, and at the end."""

from bisect import bisect_right
from collections.abc import Callable
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.tree_util import PyTreeDef
from numpy.typing import NDArray

from ..common.blocks import in_blocks
from ..common.jax_settings import in_float64
from ..core.recorder import Recorder, keepers
from ..core.rule import estimate_of
from ..engines.task import Carry
from ..recorders.averages import TailAverage
from .study import Study
from .windows import Steps, Windows, along, by_step, places, within

RUNAWAY = 1e6  # times the largest value that the rewards and q0 can explain

Records = dict[str, NDArray[Any]]


class Runs(NamedTuple):
    """The state of some runs."""

    carry: Carry
    snapshots: Records  # for each recorder, (run, column, chosen step, …)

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


class Reader:
    """Records what falls due while a study runs. `Windows` says what a trail and its stops are."""

    def __init__(self, study: Study) -> None:
        self.study, self.at, self.windows = study, np.array(study.at, np.int64), Windows.of(study)
        turns = {step for recorder in study.recorders for step in (recorder.first_step, recorder.restart_step)}
        # At a turn a recorder starts or restarts. At a pause the runs must stop, for that or for a record.
        self.turns = np.array(sorted(turns - {None}), np.int64)
        self.pauses = np.unique(np.concatenate([self.turns, self.at, self.windows.starts if self.windows else self.at]))

    def note(self, runs: Runs, step: int) -> bool:
        """Record the step that `runs` are at. Returns whether that changed their carry."""
        restarted = self.restart(runs, step)
        _, is_outweighed = self.record(runs, jax.tree.map(itemgetter(None), runs.carry), np.array([step]))
        if is_outweighed:
            self.set_aside(runs, step)
        return restarted or is_outweighed

    def note_trail(self, runs: Runs, trail: Carry, stops: Steps) -> tuple[int, bool]:
        """Record steps at which nothing restarts. Returns the step at which it leaves `runs`, and what `note` does.

        That is the last stop, unless the carry has to change at an earlier one. Then the rest must be run again.
        """
        stops, is_outweighed = self.record(runs, trail, stops)
        jax.tree.map(lambda held, passed: np.copyto(held, passed[len(stops) - 1]), runs.carry, trail)
        if is_outweighed:
            self.set_aside(runs, int(stops[-1]))
        return int(stops[-1]), is_outweighed

    @np.errstate(all="ignore")  # unavailable actions hold −inf
    def record(self, runs: Runs, trail: Carry, stops: Steps) -> tuple[Steps, bool]:
        """Returns the stops that it got through, and whether a sum must be set aside at the last of them."""
        found, is_outweighed = {}, False
        if self.windows:
            followed = self.windows.follow(runs.snapshots[TailAverage.name], trail, stops)
            stops, found[TailAverage.name], is_outweighed = followed
        study, due = self.study, within(self.at, stops)
        if len(steps := self.at[due]):
            trail = jax.tree.map(itemgetter(places(stops, steps)), trail)
            lost = diverged(study, estimate_of(trail.learner), steps[:, None, None])
            for recorder in study.recorders_at_steps:
                values = found[recorder.name] if recorder.name in found else read_trail(recorder, trail, steps)
                kept = by_step(runs.snapshots[recorder.name])[due]
                kept[...] = values
                mask(study, recorder, kept, lost)
        return stops, is_outweighed

    @np.errstate(all="ignore")
    def set_aside(self, runs: Runs, step: int) -> None:
        assert self.windows is not None
        self.windows.set_aside(runs.snapshots[TailAverage.name], runs.carry, step)

    @np.errstate(all="ignore")
    def restart(self, runs: Runs, step: int) -> bool:
        learner, memories = runs.carry.learner, runs.carry.memories
        if (windows := self.windows) and windows.sums.restart_step == step:
            running = windows.sums.running_at_restart(memories[windows.sums.memory], learner)
            windows.lower(runs.snapshots[TailAverage.name], step - 1, running)
        due = {name: keeper for name, keeper in keepers(self.study.recorders).items() if keeper.restart_step == step}
        for name, keeper in due.items():
            jax.tree.map(np.copyto, memories[name], keeper.restart(memories[name], learner))
        return bool(due)


def read_trail(recorder: Recorder, trail: Carry, stops: Steps) -> NDArray[Any]:
    memory = trail.memories.get(recorder.memory)
    if recorder.elementwise:
        return recorder.read(memory, trail.learner, along(trail, stops))
    # One stop at a time, since XLA may round differently for another shape.
    each = ((step, *jax.tree.map(itemgetter(place), (memory, trail.learner))) for place, step in enumerate(stops))
    return np.stack([read(recorder, kept, learner, step) for step, kept, learner in each])


@np.errstate(all="ignore")
def read(recorder: Recorder, memory: Any, learner: Any, step: int) -> NDArray[Any]:
    if recorder.elementwise:
        return recorder.read(memory, learner, step)
    numbers, kind = jax.tree.flatten(recorder)
    with jax.enable_x64(True):
        return np.asarray(compiled_read(kind)(numbers, memory, learner, float(step)))


@lru_cache(maxsize=16)
def compiled_read(kind: PyTreeDef) -> Callable[..., jax.Array]:
    def read_all(numbers: list[jax.Array], memory: Any, learner: Any, steps: jax.Array) -> jax.Array:
        recorder = jax.tree.unflatten(kind, numbers)
        with in_float64():
            return jax.vmap(jax.vmap(lambda *one: recorder.read(*one, steps)))(memory, learner)

    return jax.jit(read_all)


def diverged(study: Study, estimate: NDArray[np.float64], steps: Steps | int) -> NDArray[np.bool_]:
    """Which of these estimates have run away after so many steps. The steps that are yet to come play no part."""
    features = study.rule.features
    if features is None or study.diverged_above is not None:
        bound = min(study.diverged_above or np.inf, np.finfo(float).max)
        return np.asarray(~(np.abs(estimate) <= bound).all(tuple(range(-len(study.shape), 0)), where=study.learned))
    scale = np.abs(features).max((0, 1))
    horizon = np.minimum(steps, 1 / max(1 - study.gamma, 1e-300))
    explicable = (
        np.abs(study.q0_by_run.tables if study.q0_by_run else study.q0[None]).max(0) @ scale
        + (np.abs(study.problem.reward) + getattr(study.problem, "reward_sd", 0)).max() * horizon
    )
    return ~(np.abs(estimate) @ scale <= RUNAWAY * explicable)


def mask(study: Study, recorder: Recorder, values: NDArray[np.float64], lost: NDArray[np.bool_]) -> None:
    """Put NaN in the runs that diverged, and in the entries of an estimate that are not learned."""
    if recorder.dims(study.rule.dims) == study.rule.dims and not study.learned.all():
        values[..., ~study.learned] = np.nan
    if not recorder.is_history and lost.any():
        values[lost] = np.nan


def records(study: Study, runs: Runs, step: int) -> Records:
    """What a result shows of runs that have reached `step`. It shares no memory with them."""
    lead = len(runs.carry.position), study.columns
    shown = {recorder.name: np.empty(lead + record_shape(study, recorder)) for recorder in study.recorders}
    lost = np.empty(lead, bool)

    @np.errstate(all="ignore")
    def fill(rows: slice) -> None:
        carry = runs.rows(rows).carry
        lost[rows] = diverged(study, estimate_of(carry.learner), step)
        for recorder in study.recorders:
            shown[recorder.name][rows] = read(recorder, carry.memories.get(recorder.memory), carry.learner, step)
            mask(study, recorder, shown[recorder.name][rows], lost[rows])

    runs.in_blocks(fill)
    if reached := bisect_right(study.at, step):
        shown |= {f"{r.name}_at": runs.snapshots[r.name][:, :, :reached].copy() for r in study.recorders_at_steps}
    return shown | {"diverged": lost}
