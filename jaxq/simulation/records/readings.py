"""Reading the recorders of many runs, on the host: at the chosen steps, and at the end."""

from bisect import bisect_right
from collections.abc import Callable
from functools import lru_cache
from operator import itemgetter
from typing import NamedTuple

import jax
import numpy as np
from jax.tree_util import PyTreeDef
from jaxtyping import PyTree
from numpy.typing import NDArray

from ...common.jax_settings import in_float64
from ...common.machine import in_blocks
from ...core.packing import RuleState, entries_of
from ...core.recorder import Memory, Recorder, by_memory, labels_of
from ...core.step import Carry
from ...recorders.iterates import TailAverage
from ..study.study import Study
from .shelving import put_back
from .windows import Steps, Windows, along, by_step, places, within

RUNAWAY = 1e6  # times the largest value that the rewards and q0 can explain
ABSURD = 1e30  # times q0 or 1, for an estimate of which no scale is known

Records = dict[str, NDArray[np.float64]]


class Held(NamedTuple):
    """The state of some runs."""

    carry: Carry
    snapshots: Records  # for each recorder, (run, column, chosen step, …)

    def of_runs(self, which: slice) -> "Held":
        """A view of some of them."""
        return jax.tree.map(itemgetter(which), self)

    def in_blocks(self, work_on: Callable[[slice], None]) -> None:
        in_blocks(work_on, len(self.carry.position), sum(array.nbytes for array in jax.tree.leaves(self)))


def reading_shape(study: Study, recorder: Recorder) -> tuple[int, ...]:
    learner = study.learner.first_state
    if recorder.elementwise:
        return np.shape(read(recorder, recorder.init(learner), learner, 0))
    with in_float64():
        return jax.eval_shape(lambda: recorder.read(recorder.init(learner), learner, 0.0)).shape


def read_on_the_way(study: Study) -> list[tuple[Steps, list[Recorder]]]:
    """Each series of steps at which recorders are read before the end, with those recorders."""
    own = [(np.array(one.own_steps, np.int64), [one]) for one in study.recorders if one.own_steps is not None]
    at_chosen = [one for one in study.recorders if one.own_steps is None and not one.is_history]
    return [(np.array(study.at, np.int64), at_chosen), *own] if study.at else own


def one_run(study: Study) -> Held:
    """The state of one run before step 0, without the axis "run", as views that take no memory."""
    shapes = {
        r.name: (study.columns, len(steps), *reading_shape(study, r))
        for steps, some in read_on_the_way(study)
        for r in some
    }
    return Held(study.task.start, {name: np.broadcast_to(np.nan, shape) for name, shape in shapes.items()})


class Reader:
    """Records what falls due while a study runs. `Windows` says what a trail and its stops are."""

    def __init__(self, study: Study) -> None:
        self.study, self.windows, self.readings = study, Windows.of(study), read_on_the_way(study)
        # At a turn a recorder starts or restarts. At a pause the runs must stop, for that or for a reading.
        self.turns = np.array(study.task.turns, np.int64)
        opening = [self.windows.starts] if self.windows else []
        self.pauses = np.unique(np.concatenate([self.turns, *opening, *(steps for steps, _ in self.readings)]))

    def note(self, runs: Held, step: int) -> bool:
        """Record the step that `runs` are at. Returns whether that changed their carry."""
        restarted = self.restart(runs, step)
        _, is_outweighed = self.record(runs, jax.tree.map(itemgetter(None), runs.carry), np.array([step]))
        if is_outweighed:
            self.set_aside(runs, step)
        return restarted or is_outweighed

    def note_trail(self, runs: Held, trail: Carry, stops: Steps) -> tuple[int, bool]:
        """Record steps at which nothing restarts. Returns the step at which it leaves `runs`, and what `note` does.

        That is the last stop, unless the carry has to change at an earlier one. Then the rest must be run again.
        """
        stops, is_outweighed = self.record(runs, trail, stops)
        jax.tree.map(lambda held, passed: np.copyto(held, passed[len(stops) - 1]), runs.carry, trail)
        if is_outweighed:
            self.set_aside(runs, int(stops[-1]))
        return int(stops[-1]), is_outweighed

    @np.errstate(all="ignore")  # unavailable actions hold −inf
    def record(self, runs: Held, trail: Carry, stops: Steps) -> tuple[Steps, bool]:
        """Returns the stops that it got through, and whether a sum must be set aside at the last of them."""
        found, is_outweighed = {}, False
        if self.windows:
            followed = self.windows.follow(runs.snapshots[TailAverage.name], trail, stops)
            stops, found[TailAverage.name], is_outweighed = followed
        for steps, recorders in self.readings:
            due = within(steps, stops)
            if len(steps[due]):
                there = jax.tree.map(itemgetter(places(stops, steps[due])), trail)
                lost = diverged(self.study, there, steps[due, None, None])
                for recorder in recorders:
                    kept = by_step(runs.snapshots[recorder.name])[due]
                    kept[...] = (
                        found[recorder.name] if recorder.name in found else read_trail(recorder, there, steps[due])
                    )
                    mask(self.study, recorder, kept, lost)
        return stops, is_outweighed

    @np.errstate(all="ignore")
    def set_aside(self, runs: Held, step: int) -> None:
        assert self.windows is not None
        self.windows.set_aside(runs.snapshots[TailAverage.name], runs.carry, step)

    @np.errstate(all="ignore")
    def restart(self, runs: Held, step: int) -> bool:
        learner, memories = runs.carry.learner, runs.carry.memories
        if (windows := self.windows) and windows.sums.restart_step == step:
            running = windows.sums.running_at_restart(memories[windows.sums.memory], learner)
            windows.lower(runs.snapshots[TailAverage.name], step - 1, running)
        due = {name: keeper for name, keeper in by_memory(self.study.recorders).items() if keeper.restart_step == step}
        for name, keeper in due.items():
            restart = keeper.restart if keeper.elementwise else for_each_learner(keeper.restart)
            jax.tree.map(np.copyto, memories[name], restart(memories[name], learner))
        return bool(due)


def read_trail(recorder: Recorder, trail: Carry, stops: Steps) -> NDArray[np.float64]:
    memory = trail.memories.get(recorder.memory or "")
    if recorder.elementwise:
        return np.asarray(recorder.read(memory, trail.learner, along(trail, stops)))
    # One stop at a time, since XLA may round differently for another shape.
    each = ((step, *jax.tree.map(itemgetter(place), (memory, trail.learner))) for place, step in enumerate(stops))
    return np.stack([read(recorder, kept, learner, step) for step, kept, learner in each])


@np.errstate(all="ignore")
def read(recorder: Recorder, memory: Memory, learner: RuleState, step: int) -> NDArray[np.float64]:
    if recorder.elementwise:
        return np.asarray(recorder.read(memory, learner, step))
    numbers, kind = jax.tree.flatten(recorder)
    with jax.enable_x64(True):
        return np.asarray(compiled_read(kind)(numbers, memory, learner, float(step)))


@lru_cache(maxsize=16)
def compiled_read(kind: PyTreeDef) -> Callable[..., jax.Array]:
    def read_all(numbers: list[jax.Array], memory: Memory, learner: RuleState, steps: jax.Array) -> jax.Array:
        recorder = jax.tree.unflatten(kind, numbers)
        return for_each_learner(lambda *one: recorder.read(*one, steps))(memory, learner)

    return jax.jit(read_all)


def for_each_learner(method: Callable[..., PyTree]) -> Callable[..., PyTree]:
    """A recorder's method, for arrays along (run, column, …)."""
    return in_float64()(jax.vmap(jax.vmap(method)))


@np.errstate(all="ignore")
def combined(recorder: Recorder, snapshots: NDArray[np.float64]) -> NDArray[np.float64]:
    if recorder.elementwise:
        return np.moveaxis(np.asarray(recorder.combine(by_step(snapshots))), 0, 2).copy()  # type: ignore[arg-type]
    return np.array(for_each_learner(recorder.combine)(snapshots), np.float64)


def diverged(study: Study, carry: Carry, steps: Steps | int) -> NDArray[np.bool_]:
    """Which learners are lost after so many steps. The steps that are yet to come play no part."""
    return ran_away(study, np.asarray(entries_of(carry.learner)), steps) | gave_nan(study, carry)


def gave_nan(study: Study, carry: Carry) -> NDArray[np.bool_]:
    """It broadcasts along (run, column)."""
    sampler = study.source.sampler
    found = np.asarray(sampler.gave_nan(carry.walker))
    return found if sampler.walks_apart else found[..., None]


def ran_away(study: Study, estimate: NDArray[np.float64], steps: Steps | int) -> NDArray[np.bool_]:
    features = study.rule.features
    if features is None or study.diverged_above is not None:
        usual = np.inf if study.learner.is_table else ABSURD * np.abs(study.learner.every_q0).max(initial=1)
        bound = min(study.diverged_above or usual, np.finfo(float).max)
        return np.asarray(~(np.abs(estimate) <= bound).all(tuple(range(-study.learned.ndim, 0)), where=study.learned))
    scale = np.abs(features).max((0, 1))
    horizon = np.minimum(steps, 1 / max(1 - (study.source.gamma or 0), 1e-300))
    explicable = np.abs(study.learner.every_q0).max(0) @ scale + study.source.rewards.max() * horizon
    return ~(np.abs(estimate) @ scale <= RUNAWAY * explicable)


def mask(study: Study, recorder: Recorder, values: NDArray[np.float64], lost: NDArray[np.bool_]) -> None:
    """Put NaN in the runs that diverged, and in the entries of an estimate that are not learned."""
    dims = study.rule.dims
    like_estimate = labels_of(recorder, dims) == dims or (recorder.dims or ())[-1:] == (...,)
    if like_estimate and not study.learned.all():
        values[..., ~study.learned] = np.nan
    if not recorder.is_history and lost.any():
        values[lost] = np.nan


def records(study: Study, runs: Held, step: int) -> Records:
    """What a result shows of runs that have reached `step`. It shares no memory with them."""
    lead = len(runs.carry.position), study.columns
    at_the_end = [recorder for recorder in study.recorders if recorder.own_steps is None]
    shown = {recorder.name: np.empty(lead + reading_shape(study, recorder)) for recorder in at_the_end}
    lost = np.empty(lead, bool)

    @np.errstate(all="ignore")
    def fill(which: slice) -> None:
        carry = runs.of_runs(which).carry
        lost[which] = diverged(study, carry, step)
        for recorder in at_the_end:
            shown[recorder.name][which] = read(recorder, carry.memories.get(recorder.memory or ""), carry.learner, step)
            mask(study, recorder, shown[recorder.name][which], lost[which])
        jax.tree.map(put_back, runs.carry)

    runs.in_blocks(fill)
    reached = bisect_right(study.at, step)
    for recorder in (one for one in study.recorders if one.name in runs.snapshots):
        snapshots = runs.snapshots[recorder.name]
        if recorder.own_steps is not None:
            shown[recorder.name] = combined(recorder, snapshots)
            mask(study, recorder, shown[recorder.name], lost)
        elif reached:
            shown[f"{recorder.name}_at"] = snapshots[:, :, :reached].copy()
    return shown | {"diverged": lost}
