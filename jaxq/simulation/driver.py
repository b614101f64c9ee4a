"""The one loop that drives both engines."""

import sys
import threading
import time
from bisect import bisect_right
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from ..engines.engine import Engine
from ..stepsizes.table import Fault
from .checkpoint import Checkpoint
from .readings import note, pauses
from .run_numbers import as_array
from .study import Study
from .work import Work

CALL_SECONDS = 0.2  # Ctrl-C waits for one call. No result depends on a call's length.
FASTEST_GROWTH = 8


class Rates(NamedTuple):
    table: Any  # of stepsizes, on the devices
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
        self.pauses = pauses(study)
        self.length = max(1, int(engine.cautious_rate * CALL_SECONDS / size / study.columns))
        self.block_steps = study.stepsizes.block(study.columns)
        self.block: tuple[int, Any] | None = None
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
            while (rows := self.next_wave()) is not None:
                if not self.advance(rows, bar):
                    return False
        return True

    def next_wave(self) -> slice | None:
        """The first rows of the work that are unfinished and at one step."""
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
        return slice(first, first + int(np.append(together, False).argmin()))

    def advance(self, rows: slice, bar: tqdm) -> bool:
        """Take one wave to the end. Returns False if it had to stop before."""
        study, engine, work = self.study, self.engine, self.work
        held, step = work.rows(rows), int(work.reached[rows.start])
        runs = as_array(study.runs[work.folded :][rows])
        wave = engine.load(held.carry, runs, self.size)
        while step < study.steps:
            rates = self.rates(step)
            if not rates.room:
                return False
            coming = bisect_right(self.pauses, step)
            pause = min([study.steps, *self.pauses[coming : coming + 1]])
            count, started = min(self.length, pause - step, rates.room), time.perf_counter()
            wave = engine.advance(wave, step, count, rates=rates.table, rate_row=rates.row)
            self.adapt(count, time.perf_counter() - started)
            step += count
            bar.update(float(count) * len(runs))
            saving, stopping = self.checkpoint is not None and self.checkpoint.due, self.stop.is_set()
            if step == pause or saving or stopping or not self.rates(step).room:
                paused = time.perf_counter()
                engine.unload(wave, held.carry)
                work.reached[rows] = step
                if step in self.pauses[coming : coming + 1] and note(study, held, step):
                    wave = engine.load(held.carry, runs, self.size)
                if stopping:
                    return False
                if saving and self.checkpoint:
                    self.checkpoint.save(work, paused)
        return True

    def adapt(self, count: int, seconds: float) -> None:
        ideal = count * CALL_SECONDS / max(seconds, 1e-9)
        if seconds > CALL_SECONDS or ideal > self.length:
            # A call that compiles looks slow, so the length falls no faster than it can recover.
            self.length = max(1, int(np.clip(ideal, self.length / FASTEST_GROWTH, self.length * FASTEST_GROWTH)))

    def rates(self, step: int) -> Rates:
        study, stepsizes = self.study, self.study.stepsizes
        row = step % self.block_steps
        first = step - row if stepsizes.scheduled else 0
        if self.block is None or self.block[0] != first:
            values = stepsizes.values(first, self.block_steps)
            self.fault = stepsizes.first_fault(values[: study.steps - first], first, study.stepsizes_at_most_one)
            self.block = first, self.engine.place(self.engine.pack_rates(self.engine.task.by_column(values)))
        end = self.fault.step if self.fault else first + self.block_steps if stepsizes.scheduled else study.steps
        return Rates(self.block[1], row, room=max(end - step, 0))
