"""The one loop that drives both engines: a wave of runs at a time, in calls that end where something is due."""

import math
import sys
import threading
import time
from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray
from tqdm import tqdm

from ...common.machine import RECORD_LESS, require_memory, usable_cores
from ...common.messages import Worded, counted
from ...engines.engine import Engine
from ...engines.gpu_gain import DEVICE_SHARE
from ...stepsizes.table import Fault
from ..records.readings import Reader, one_run, reading_shape
from ..records.windows import Steps
from ..records.work import Work
from ..stored.checkpoints import Checkpoint
from ..study.study import Study

CALL_SECONDS = 0.2  # Ctrl-C waits for one call. No result depends on a call's length.
FASTEST_GROWTH = 8
# A call can keep the state at many pauses, in a trail. That takes a program of its own, which few pauses do not repay.
FEWEST_PAUSES, FEWEST_STOPS, MOST_STOPS, TRAIL_BYTES = 64, 32, 256, 2**22

CPU_WAVE_BYTES = 2**25  # small enough to stay in the last cache
RUNS_A_CORE = 512  # more gain the fused engine nothing, and a wave is copied on its way in and out
REDUCED_WAVE_BYTES = 2**28
FEWEST_RUNS = 8  # for each device, while memory allows: cores and lanes need several
FEWEST_RUNS_BYTES = 2**30


class Rates(NamedTuple):
    table: Array  # of stepsizes, on the devices
    row: int  # of the coming step
    room: int  # how many usable steps it holds from there


class Driver:
    def __init__(
        self,
        study: Study,
        engine: Engine,
        work: Work,
        *,
        size: int,
        checkpoint: Checkpoint | None,
        stop: threading.Event,
    ) -> None:
        self.study, self.engine, self.work, self.size = study, engine, work, size
        self.checkpoint, self.stop = checkpoint, stop
        self.reader = Reader(study)
        stops = min(MOST_STOPS, TRAIL_BYTES // (size * engine.bytes_per_run))
        self.most_stops = stops if stops >= FEWEST_STOPS and len(self.reader.pauses) >= FEWEST_PAUSES else 0
        self.length = max(1, int(engine.cautious_rate * CALL_SECONDS / size / study.columns))
        self.block_steps = study.stepsizes.block(study.columns)
        self.block: tuple[int, Array] | None = None
        self.fault: Fault | None = None  # the first stepsize that cannot be used, once one is in sight

    def run(self, progress: bool | None) -> bool:
        """Advance the work. Returns whether it is finished."""
        study, work = self.study, self.work
        if progress is None:
            progress = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
            delay = 1.0
        else:
            delay = 0.0
        done = float(work.folded) * study.steps + work.reached.sum(dtype=float)
        total = float(len(study.runs)) * study.steps
        with tqdm(total=total, initial=done, unit=" steps", unit_scale=True, disable=not progress, delay=delay) as bar:
            while (which := self.next_wave()) is not None:
                if not self.advance(which, bar):
                    return False
        return True

    def next_wave(self) -> slice | None:
        """The first runs of the work that are unfinished and at one step."""
        study, work = self.study, self.work
        if study.reduce and len(work.reached) and (work.reached == study.steps).all():
            work.fold(study, study.steps)
        if work.begun < len(study.runs) and not (study.reduce and len(work.reached)):
            work.begin(study, self.size if study.reduce else len(study.runs))
        unfinished = work.reached < study.steps
        if not unfinished.any():
            return None
        first = int(unfinished.argmax())
        together = work.reached[first : first + self.size] == work.reached[first]
        return slice(first, first + leading(together))

    def advance(self, which: slice, bar: tqdm) -> bool:
        """Take one wave to the end. Returns False if it had to stop before."""
        study, engine, work = self.study, self.engine, self.work
        held, step = work.of_runs(which), int(work.reached[which.start])
        runs = study.runs[work.folded :][which].numbers
        wave, most = engine.load(held.carry, runs, self.size, self.most_stops), self.most_stops
        while step < study.steps:
            rates = self.rates(step)
            if not rates.room:
                return False
            stops, due = self.stops(step, min(step + self.length, step + rates.room, study.steps), most)
            first, step, started = step, int(stops[-1]), time.perf_counter()
            if self.most_stops:
                wave = engine.advance_through(wave, first, stops, rates=rates.table, rate_row=rates.row)
            else:
                wave = engine.advance(wave, first, step - first, rates=rates.table, rate_row=rates.row)
            self.adapt(step - first, time.perf_counter() - started)
            bar.update(float(step - first) * len(runs))
            saving, stopping = self.checkpoint is not None and self.checkpoint.due, self.stop.is_set()
            if due or step == study.steps or saving or stopping or not self.rates(step).room:
                paused = time.perf_counter()
                if len(stops) > 1:
                    step, changed = self.reader.note_trail(held, engine.trail(wave, held.carry, len(stops)), stops)
                    bar.update(float(step - stops[-1]) * len(runs))
                else:
                    engine.unload(wave, held.carry)
                    changed = due and self.reader.note(held, step)
                work.reached[which] = step
                if changed:
                    wave = engine.load(held.carry, runs, self.size, self.most_stops)
                # Steps past a change are taken twice, so after one the trails start short.
                most = 1 if changed else min(2 * most, self.most_stops)
                if stopping:
                    return False
                if saving and self.checkpoint:
                    self.checkpoint.save(work, paused)
        return True

    def stops(self, step: int, end: int, most: int) -> tuple[Steps, bool]:
        """Where the next call stops on its way to `end`, and whether those are pauses. A turn has a call to itself."""
        pauses, turns = self.reader.pauses, self.reader.turns
        first, last = pauses.searchsorted([step, end], "right")
        if first == last:
            return np.array([end]), False
        stops = pauses[first:last][: max(most, 1)]
        if len(coming := turns[turns > step]):
            stops = stops[: max(stops.searchsorted(coming[0]), 1)]
        return stops, True

    def adapt(self, count: int, seconds: float) -> None:
        ideal = count * CALL_SECONDS / max(seconds, 1e-9)
        if seconds > CALL_SECONDS or ideal > self.length:
            # A call that compiles looks slow, so the length falls no faster than it can recover.
            self.length = max(1, int(min(max(ideal, self.length / FASTEST_GROWTH), self.length * FASTEST_GROWTH)))

    def rates(self, step: int) -> Rates:
        """The stepsizes from this step on. Schedules are worked out a block of steps at a time."""
        study, stepsizes = self.study, self.study.stepsizes
        row = step % self.block_steps
        first = step - row if stepsizes.scheduled else 0
        if self.block is None or self.block[0] != first:
            values = stepsizes.values(first, self.block_steps)
            self.fault = stepsizes.first_fault(values[: study.steps - first], first, study.stepsizes_at_most_one)
            self.block = first, self.engine.place(self.engine.pack_rates(self.engine.task.by_column(values)))
        end = first + self.block_steps if stepsizes.scheduled else study.steps
        if self.fault:
            end = self.fault.step
        return Rates(self.block[1], row, room=max(end - step, 0))


def leading(flags: NDArray[np.bool_]) -> int:
    """How many are true before the first that is false."""
    return int(np.append(flags, False).argmin())


def wave_size(study: Study, engine: Engine) -> int:
    """How many runs go through the engine together. Waves are equal, and divide among devices and threads.

    Refuses a study that does not fit in memory.
    """
    runs, devices, each = len(study.runs), len(engine.devices), engine.bytes_per_run
    state = sum(one.size * one.itemsize for one in jax.tree.leaves(one_run(study)))
    readings = (1 + len(study.at if one.own_steps is None else one.own_steps) for one in study.recorders)
    entries = sum(
        count * math.prod(reading_shape(study, one)) for count, one in zip(readings, study.recorders, strict=True)
    )
    shown = 8 * study.columns * (entries + study.learned.size)
    limit = (engine.devices[0].memory_stats() or {}).get("bytes_limit") if engine.devices[0].platform != "cpu" else None
    most = int(limit * DEVICE_SHARE if limit else CPU_WAVE_BYTES) // each
    if engine.name == "fused" and engine.devices[0].platform == "cpu":
        most = min(most, RUNS_A_CORE * usable_cores())
    if study.reduce:
        most = min(most, REDUCED_WAVE_BYTES // (state + shown))
    most = devices * max(1, most, min(FEWEST_RUNS, FEWEST_RUNS_BYTES // (each + state)))
    engine.threads = min(engine.threads, most)
    ways = devices * engine.threads * engine.runs_together
    size = ways * math.ceil(runs / math.ceil(runs / most) / ways)
    needed = (state + shown) * (5 * size + 8 if study.reduce else runs) + 2 * each * size
    remedy = (
        Worded("Record fewer steps in at=, or fewer stepsizes a call.", "Give fewer stepsizes.")
        if study.reduce
        else RECORD_LESS
    )
    require_memory(needed, f"Recording {counted(runs, 'run')} of {counted(study.columns, 'table')} each", remedy)
    return size
