"""From a study to its result."""

import os
import warnings
from dataclasses import replace

import jax
import numpy as np

from ..engines.choice import choose_engine
from ..problems.behaviour import reachable_pairs
from ..problems.checks import counted, pair_name, some
from ..problems.mdp import MDP
from ..recording.work import Work
from ..results.result import Result, furthest, make_result
from ..studies.study import Study
from . import hosts
from .checkpoint import opened
from .driver import Driver
from .interrupts import Interrupted, deferred_interrupt
from .precision import usable_precision, warn_of_stalls
from .waves import wave_size

Place = str | os.PathLike[str] | None


def execute(study: Study, engine: str, progress: bool | None, checkpoint: Place, work: Work | None = None) -> Result:
    """Finish `work`, or start afresh."""
    study = usable_precision(study, engine)
    warn_of_unreached(study)
    parts = hosts.shares(study)
    with jax.enable_x64(True):
        if len(parts) == 1 or (work is not None and study.reduce):
            own = f"{checkpoint}.{jax.process_index()}" if checkpoint and jax.process_count() > 1 else checkpoint
            work, engine = finish(study, engine, progress, own, work or Work())
        else:
            host = jax.process_index()
            rows, own = parts[host], checkpoint and f"{checkpoint}.{host}"
            share = Work(work.rows(rows), work.reached[rows]) if work and rows.start < work.begun else Work()
            work, engine = finish(replace(study, runs=study.runs[rows]), engine, not host and progress, own, share)
            work = hosts.gathered(work, parts)
    result = make_result(study, work, engine)
    warn_of_divergence(result)
    warn_of_stalls(study)
    return result


def finish(study: Study, name: str, progress: bool | None, path: Place, work: Work) -> tuple[Work, str]:
    engine = choose_engine(study, name)
    size = wave_size(study, engine)
    with opened(path, study, engine.name) as checkpoint, deferred_interrupt() as stop:
        stored = checkpoint and checkpoint.read()
        if checkpoint and not stored:
            checkpoint.write(work)  # a folder that cannot be written to should fail now, not later
        work = stored or work
        finished = Driver(engine, work, size, checkpoint, stop).run(progress)
        if checkpoint:
            checkpoint.save(work)
    if finished and not stop.is_set():
        return work, engine.name

    def resume() -> Result:
        with jax.enable_x64(True):
            return make_result(study, *finish(study, name, progress, path, work.copy()))

    done = (work.folded + work.reached.sum(dtype=float) / study.steps) / len(study.runs)
    again = f" The same call carries on from {path}." if path else ""
    raise Interrupted(
        f"Stopped at {done:.1%}. This exception's .result is the work so far, and its .resume() finishes it.{again}",
        lambda: make_result(*furthest(study, work), engine.name),
        resume,
    )


def warn_of_unreached(study: Study) -> None:
    mdp = study.source
    if isinstance(mdp, MDP) and study.behaviour is not None:
        unseen = np.flatnonzero(reachable_pairs(mdp, np.ones(len(mdp.pair), bool)) & ~study.visitable)
        if len(unseen):
            names = some(f"({pair_name(pair, mdp.states, mdp.actions)})" for pair in unseen)
            warnings.warn(
                f"{counted(len(unseen), 'pair')} will go unseen, as the behaviour policy never reaches them: {names}. "
                "They keep q0 while learning, and hold NaN in the result. result.unseen lists them.",
                stacklevel=4,
            )


def warn_of_divergence(result: Result) -> None:
    lost = result.diverged.values[:1] if "statistic" in result.data.dims else result.diverged.values
    if lost.any():
        warnings.warn(
            f"Some runs diverged at stepsize {some(result.data.stepsize.values[lost.any(0)])}. result.diverged marks "
            "them and their tables hold NaN; the others stand. Try a smaller stepsize.",
            stacklevel=4,
        )
