"""Going on from a result: more steps, more runs, other records, or its transitions."""

from dataclasses import fields, replace
from typing import Any

import numpy as np
import xarray as xr

from ..engines.walks import drawn_outcomes
from ..logs.log import Log
from ..results.result import Result
from ..results.stand_ins import restored
from ..studies.arguments import MAX_RUN, MAX_STEPS, make_study, whole
from ..studies.memory import require_memory
from ..studies.study import Study
from .execute import Place, execute

BYTES_PER_LOG_ROW = 100


def study_of(result: Result, call: str) -> Study:
    if not isinstance(result, Result):
        raise TypeError(f"{call} takes what simulate, replay or load returns, not {type(result).__name__}.")
    return result._study


def extend(
    result: Result,
    steps: int | None = None,
    runs: int | None = None,
    *,
    progress: bool | None = None,
    checkpoint: Place = None,
    **functions: Any,
) -> Result:
    """Carry a result on to `steps` steps and `runs` runs in all, keeping its burn-in.

    It ends on the same bits as one call with that burn-in. A reduced result keeps no runs, so for more steps it
    starts over. A loaded result needs again whichever of `stepsizes`, `rule` and `test_function` held your own code.

    >>> import jaxq
    >>> short = jaxq.simulate(jaxq.envs.gridworld_1x3(), 0.1, steps=1000, runs=2)
    >>> longer = jaxq.extend(short, steps=5000, runs=3)
    >>> longer.steps, longer.burn_in, longer.last.sizes["run"]
    (5000, 500, 3)
    """
    study = old = restored(study_of(result, "extend"), functions)
    if steps is None and runs is None:
        raise ValueError("Say how far to extend: steps=, runs= or both, each as the new total.")
    if steps is not None:
        most = len(study.source) if isinstance(study.source, Log) else MAX_STEPS
        study = replace(study, steps=whole(steps, "steps, the new total,", study.steps, most))
    if runs is not None:
        first, held = int(study.runs.max()) + 1, len(study.runs)
        most = held if isinstance(study.source, Log) else held + MAX_RUN + 1 - first
        added = whole(runs, "runs, the new total,", held, most) - held
        study = replace(study, runs=np.append(study.runs, np.arange(first, first + added, dtype=np.uint32)))
    engine = "scan" if result.engine == "scan" else "auto"
    if study.reduce and study.steps > old.steps:
        return execute(study, engine, progress, checkpoint)
    if not result._work.fits(study):
        raise ValueError("This result's stored state does not fit its rule. Pass the rule that made it, or rerun it.")
    return execute(study, engine, progress, checkpoint, result._work.copy())


def rerun(
    result: Result, *, engine: str = "auto", progress: bool | None = None, checkpoint: Place = None, **changes: Any
) -> Result:
    """Run a result's study again on the same transitions, with some arguments of `simulate` changed.

    >>> import jaxq
    >>> result = jaxq.simulate(jaxq.envs.gridworld_1x3(), 0.1, steps=1000)
    >>> jaxq.rerun(result, at=[10, 100]).last_at.step.values
    array([ 10, 100])
    """
    study = study_of(result, "rerun")
    arguments = {field.name: getattr(study, field.name) for field in fields(study)}
    if unknown := set(changes) - (set(arguments) - {"source", "gamma"}):
        raise TypeError(f"rerun cannot change {min(unknown)}. It takes the arguments of simulate, but for the problem.")
    if "rule" in changes:  # whose estimate may have another shape
        arguments["q0"] = study.q0.flat[0] if np.ptp(study.q0) == 0 else xr.DataArray(study.q0, study.coords)
    if "test_function" in changes or "rule" in changes:
        arguments["target"] = None
    if "steps" in changes:
        arguments |= {"burn_in": None, "at": [step for step in study.at if step <= changes["steps"]]}
    return execute(restored(make_study(**arguments | changes), {}), engine, progress, checkpoint)


def trajectory(result: Result, run: int | None = None) -> Log:
    """The transitions of one simulated run, the first by default, as a log. Replaying it gives that run's result.

    >>> import jaxq
    >>> result = jaxq.simulate(jaxq.envs.gridworld_1x3(), 0.1, steps=1000)
    >>> jaxq.replay(jaxq.trajectory(result), 0.1, gamma=0.9).last.equals(result.last)
    True
    """
    study = study_of(result, "trajectory")
    mdp, number = study.source, int(study.runs[0]) if run is None else whole(run, "run", 0, MAX_RUN)
    if isinstance(mdp, Log) or study.sampler is None:
        raise ValueError("This result is a replay. Its transitions are result.log.")
    require_memory(BYTES_PER_LOG_ROW * study.steps, f"A log of {study.steps:,} rows", "Simulate fewer steps.")
    drawn = np.concatenate(list(drawn_outcomes(study.sampler, study.seed, number, study.steps)))
    state, action = np.divmod(mdp.pair[drawn], mdp.n_actions)
    return Log(
        state,
        action,
        mdp.reward[drawn],
        mdp.successor[drawn],
        mdp.terminated[drawn],
        np.zeros(len(drawn), bool),
        mdp.states,
        mdp.actions,
        None if mdp.available.all() else mdp.available,
        f"{mdp.name}, run {number}",
    )
