"""From a study to its result."""

import os
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from ...common.jax_settings import in_float64
from ...common.messages import Message, Worded, in_python, some, warn
from ...core.packing import RuleState, estimate_of
from ...core.rule import PlainUpdate
from ...core.transition import Transition
from ...engines.choice import AUTO_SCAN, choose_engine
from ...engines.engine import Engine
from ...problems.checks import pair_name
from ..records.readings import gave_nan
from ..records.work import Work
from ..result import Result, diverged_columns, make_result, require_free_names, study_of
from ..stored.checkpoints import opened, stored_engine
from ..study.study import Study
from . import hosts
from .driver import Driver, leading, wave_size
from .interrupts import Interrupted, UnusableStepsize, deferred_interrupt, deferred_termination
from .precision import usable_precision

Place = str | os.PathLike[str] | None


def execute(
    study: Study, engine_name: str, *, progress: bool | None, checkpoint: Place, work: Work | None = None
) -> Result:
    """Finish `work`, or start afresh."""
    require_free_names(study)
    study = usable_precision(study)
    for caution in study.source.cautions():
        warn(caution)
    share = hosts.own_share(study, work or Work(), progress, checkpoint)  # on one host, that is all of it
    return complete(study, share, engine_name, share.work)


def complete(study: Study, share: hosts.Share, engine_name: str, begun: Work) -> Result:
    """An interrupted call resumes by calling this again."""
    again = partial(complete, study, share, engine_name)
    with in_float64():
        done, engine = finish(share.study, engine_name, begun, progress=share.progress, path=share.path, again=again)
        done = hosts.gathered(done, share.parts)
    done.shelve()
    result = make_result(study, done, engine)
    warn_of_divergence(result, done)
    return result


def finish(
    study: Study, name: str, work: Work, *, progress: bool | None, path: Place, again: Callable[[Work], Result]
) -> tuple[Work, Engine]:
    """Choose an engine of this name, and drive it to the end."""
    if name == "auto" and stored_engine(path) == "scan":  # carry on as it began, so as to end on the same bits
        name = AUTO_SCAN
    engine = choose_engine(study.task, name)
    size = wave_size(study, engine)
    with (
        opened(path, study, engine.name) as checkpoint,
        deferred_interrupt() as stop,
        deferred_termination(stop) if checkpoint else nullcontext(),
    ):
        stored = checkpoint and checkpoint.read()
        if checkpoint and not stored:
            checkpoint.write(work)  # a folder that cannot be written to should fail now, not later
        work = stored or work
        driver = Driver(study, engine, work, size=size, checkpoint=checkpoint, stop=stop)
        finished = driver.run(progress)
        if checkpoint:
            checkpoint.save(work)
    if finished and not stop.is_set():
        return work, engine

    def so_far() -> Result:
        return make_result(*furthest(study, work), engine)

    if driver.fault and not stop.is_set():
        raise UnusableStepsize(
            driver.fault.message + Worded(" This exception's .result is the work up to there.", ""), so_far()
        )

    done = (work.folded + work.reached.sum(dtype=float) / study.steps) / len(study.runs)
    remedy = f" The same call carries on from {path}." if path else ""
    raise Interrupted(
        f"Stopped at {done:.1%}. This exception's .result is the work so far, and its .resume() finishes it.{remedy}",
        so_far,
        lambda: again(work.copy()),
    )


def furthest(study: Study, work: Work) -> tuple[Study, Work]:
    """Unfinished work as a finished, smaller study: of the runs that got furthest."""
    if work.folded:
        return replace(study, runs=study.runs[: work.folded]), Work(folded=work.folded, totals=work.totals)
    step = int(work.reached[0])
    which = slice(leading(work.reached == step))
    study, work = (
        replace(study, runs=study.runs[which], steps=step),
        Work(work.of_runs(which), work.reached[which]).copy(),
    )
    if study.reduce:
        work.fold(study, step)
    return study, work


def warn_of_divergence(result: Result, work: Work) -> None:
    if lost := diverged_columns(result):
        study = study_of(result, "diverged")
        effect = (
            "result.diverged gives their share, and the means there hold NaN."
            if study.reduce
            else "result.diverged marks them and their tables hold NaN; the others stand."
        )
        remedy = why_nan(study) or "Try a smaller stepsize."
        if study.source.sampler.draws_walkers and (study.reduce or gave_nan(study, work.held.carry).any()):
            cause = f"{study.source.name} gives NaN, or a state that the rule's table lacks"
            if study.rule.continuing:
                cause += ", or terminates, though the rule is for problems that never end"
            remedy = f"{remedy} A run also counts as diverged once {cause}." if study.reduce else f"In some, {cause}."
        if any(study.params.scheduled(owner) for owner in (study.rule, study.behaviour)):
            remedy += " A run also counts as diverged once a parameter's schedule leaves its range."
        if study.explorer:
            remedy += " A run also counts as diverged once its behaviour gives probabilities that are not valid."
        warn(Message("Some runs diverged at stepsize {}. {} {}", some(lost), in_python(effect), remedy))


@in_float64()
def why_nan(study: Study) -> str | None:
    """Whether the rule trips over the −inf of an unavailable action, and does not really diverge.

    It tries one step into a state that lacks an action, with −inf in the table and with a number in its place.
    """
    rule, source, first = study.rule, study.source, study.learner.first_state
    if (mask := source.sampler.mask(rule.dims)) is None or (available := np.asarray(mask)).all():
        return None
    state, missing = np.argwhere(~available)[0].astype(np.int32)
    action, one, key = np.int32(available[state].argmax()), np.float64(1), jax.random.key(0, impl="threefry2x32")
    discount = one * (source.gamma or 0)
    t = Transition(state, action, one, state, discount, available[state], key, next_action=action, visits=one)  # type: ignore[arg-type]

    def spoils(learner: RuleState) -> bool:
        after = PlainUpdate.of(rule)(learner, t, one / 8, *study.params.of(rule)[0])  # type: ignore[arg-type]
        return not jnp.isfinite(estimate_of(after)).all(where=available)

    if not spoils(first) or spoils(jax.tree.map(lambda leaf: np.where(leaf == -np.inf, 0, leaf), first)):
        return None
    pair = pair_name(state * available.shape[1] + missing, *source.labels.values())
    return (
        f"The cause is an unavailable action, such as {pair}. It holds −inf, and {rule.name} computes with that, as "
        "in 0·(−inf). Mask it, as in jnp.where(t.next_available, q[t.next_state], 0)."
    )
