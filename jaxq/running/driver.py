"""The one loop that drives both engines."""

import sys
import threading
import time
from bisect import bisect_right
from typing import Any

import numpy as np
from tqdm import tqdm

from ..engines.engine import Engine
from ..recording.sums import carry_of, marks, note
from ..recording.work import Work
from ..stepsizes.table import BLOCK
from .checkpoint import Checkpoint

CALL_SECONDS = 0.2  # Ctrl-C waits for one call. No result depends on a call's length.
FASTEST_GROWTH = 8


class Driver:
    def __init__(
        self, engine: Engine, work: Work, size: int, checkpoint: Checkpoint | None, stop: threading.Event
    ) -> None:
        self.study, self.engine, self.work, self.size = engine.study, engine, work, size
        self.checkpoint, self.stop = checkpoint, stop
        self.marks = marks(self.study)
        self.length = max(1, int(engine.cautious_rate * CALL_SECONDS / size / len(self.study.stepsizes)))
        self.block: tuple[int, Any] | None = None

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
        study, engine, work = self.study, self.engine, self.work
        state, runs, step = work.rows(rows), study.runs[work.folded :][rows], int(work.reached[rows.start])
        wave = engine.load(carry_of(state), runs, self.size)
        while step < study.steps:
            coming = bisect_right(self.marks, step)
            pause = min([study.steps, *self.marks[coming : coming + 1]])
            rates, row, room = self.rates(step)
            count, started = min(self.length, pause - step, room), time.perf_counter()
            wave = engine.advance(wave, step, count, rates, row)
            self.adapt(count, time.perf_counter() - started)
            step += count
            bar.update(float(count) * len(runs))
            saving, stopping = self.checkpoint is not None and self.checkpoint.due, self.stop.is_set()
            if step == pause or saving or stopping:
                paused = time.perf_counter()
                for name, array in engine.unload(wave, len(runs)).items():
                    state[name][...] = array
                work.reached[rows] = step
                if step in self.marks[coming : coming + 1] and note(study, state, step):
                    wave = engine.load(carry_of(state), runs, self.size)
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

    def rates(self, step: int) -> tuple[Any, int, int]:
        """The table of stepsizes on the device, the row of `step` in it, and how many steps it serves from there."""
        study, stepsizes = self.study, self.study.stepsizes
        first = step - step % BLOCK if stepsizes.scheduled else 0
        if self.block is None or self.block[0] != first:
            values = stepsizes.values(first, BLOCK if stepsizes.scheduled else 1)
            stepsizes.check(values[: study.steps - first], first, tabular=study.rule.features is None)
            self.block = first, self.engine.place(self.engine.pack_rates(values))
        return (
            (self.block[1], step - first, first + BLOCK - step)
            if stepsizes.scheduled
            else (self.block[1], 0, study.steps)
        )
