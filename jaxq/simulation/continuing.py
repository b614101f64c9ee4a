"""Going on from a result: more steps, more runs, other records, its transitions, or its limit."""

import inspect
from dataclasses import replace

import xarray as xr

from ..common.jax_settings import standard_promotion
from ..engines.choice import AUTO_SCAN
from ..problems.checks import whole
from ..problems.log import Log
from ..recorders.iterates import TailAverage, TailSum
from ..sources import require_problem
from ..sources.source import UnknownLimit
from .records.work import Arrays, Misfit, Work
from .result import Result, contents_of, study_of
from .running.execute import Place, execute
from .running.precision import usable_precision
from .simulate import simulate
from .stored.results import unsealed
from .study.arguments import error_target, make_study, with_code, with_target
from .study.limit import limit_of
from .study.recording import SUP_ERROR
from .study.runs import MAX_RUN
from .study.study import Study, checked_burn_in, require_room


def extend(
    result: Result,
    steps: int | None = None,
    runs: int | None = None,
    *,
    burn_in: int | None = None,
    progress: bool | None = None,
    checkpoint: Place = None,
    **functions: object,
) -> Result:
    """Carry a result on to `steps` steps and `runs` runs in all. It gives what one call of that size would give.

    So a burn-in that was left to its default moves to half the new steps, and one that was given stays. `burn_in`
    gives another. The runs start over if the tail average then needs steps that are past, and so does a reduced
    result for more steps. A loaded result needs again whichever of `problem`, `stepsizes`, `rule`, `q0`, `params`,
    `behaviour`, `test_function` and `record` held your own code.

    >>> import jaxq
    >>> short = jaxq.simulate(jaxq.envs.gridworld_1x3(), 0.1, steps=1000, runs=2)
    >>> longer = jaxq.extend(short, steps=5000, runs=3)
    >>> longer.steps, longer.burn_in, longer.last.sizes["run"]
    (5000, 2500, 3)
    """
    contents = contents_of(result, "extend")
    old, engine = with_code(contents.study, functions), AUTO_SCAN if result.engine == "scan" else "auto"
    if steps is None and runs is None:
        raise ValueError("Say how far to extend: steps=, runs= or both, each as the new total.")
    study = usable_precision(with_burn_in(grown(old, steps, runs), burn_in))
    if "limit" not in contents.study.found:
        study = with_checked_target(study)
    try:
        in_order = contents.study.source.draws == study.source.draws  # the second release mixed the rows of units
        work = reusable_work(old, study, contents.work) if in_order else None
    except Misfit as error:
        raise ValueError(f"This result cannot go on: {error}. Pass the rule that made it, or rerun it.") from error
    return execute(study, engine, progress=progress, checkpoint=checkpoint, work=work)


def grown(study: Study, steps: int | None, runs: int | None) -> Study:
    if steps is not None:
        steps = whole(steps, "steps, the new total,", least=study.steps, most=study.source.most_steps)
        study = replace(study, steps=steps, explorer=study.explorer and study.explorer.over(steps))
        for owner in (study.rule, study.behaviour):
            study.params.require_in_range(owner, steps)
    if runs is not None:
        if not study.source.is_random:
            whole(runs, "runs, the new total,", least=len(study.runs), most=len(study.runs))
        study = replace(study, runs=study.runs.grown(runs))
        if listed := study.learner.listed:
            listed.require(study.runs)
    return study


def with_burn_in(study: Study, given: int | None) -> Study:
    if given is None and "burn_in" not in study.defaulted:
        require_room(study.burn_in, study.steps)
        return study
    defaulted = tuple(name for name in study.defaulted if name != "burn_in" or given is None)
    return replace(study, burn_in=checked_burn_in(given, study.steps), defaulted=defaulted)


def with_checked_target(study: Study) -> Study:
    """Files before version 3 hold no checked limit, and their default target may have been a stand-in."""
    if study.recording.target is None or not study.recording.is_limit:
        return study
    try:
        target = error_target(study, None)
    except UnknownLimit as error:
        raise UnknownLimit(
            f"This result's {SUP_ERROR} was measured from a stand-in. Use jaxq.rerun with steps= and target=. {error}"
        ) from error
    return study if study.learner.is_same_target(study.recording.target, target) else with_target(study, target)


def reusable_work(old: Study, new: Study, arrays: Arrays) -> Work | None:
    """The work of `old`, if one call of `new` would pass through the same state."""
    moved, longer, names = new.burn_in != old.burn_in, new.steps > old.steps, new.recording.names
    begun = TailAverage.name in names and new.burn_in < old.steps
    if new.recording.target is not old.recording.target or new.dtype != old.dtype:
        return None
    if moved and (begun or TailSum.name in names):
        return None
    if new.reduce and (moved or longer):  # it keeps no runs
        return None
    if any(one.own_steps is not None for one in new.recorders if one.name in names):  # which follow the study's length
        return None
    work = unsealed(old, arrays)
    if moved:
        work.move_burn_in(old, new)
    return work


def with_own_code(result: Result, **functions: object) -> Result:
    """A loaded result with the user's own functions again, if they are the ones that made it."""
    contents = contents_of(result, "with_own_code")
    return Result(*contents._replace(study=with_code(contents.study, functions)))


def rerun(
    result: Result, *, engine: str = "auto", progress: bool | None = None, checkpoint: Place = None, **changes: object
) -> Result:
    """Run a result's study again on the same transitions, with some arguments of `simulate` changed.

    The others stay as they were given. A default, such as a burn-in of half the steps, is worked out again. What
    the changes leave no use for is left out: steps of `at` past the new end, parameters that the new rule and behaviour
    lack, and a `target` without "sup_error". `params` changes only the parameters that it names. A loaded result of
    a `Process` or an `Environment` needs that again, as `problem`.

    >>> import jaxq
    >>> result = jaxq.simulate(jaxq.envs.gridworld_1x3(), 0.1, steps=1000)
    >>> jaxq.rerun(result, at=[10, 100]).last_at.step.values
    array([ 10, 100])
    """
    old = study_of(result, "rerun")
    if "problem" in changes and "problem" in old.code():
        require_problem(changes["problem"], "rerun")
    if unknown := set(changes) - set(list(inspect.signature(simulate).parameters)[1:]) - set(old.code()):
        raise TypeError(f"rerun cannot change {min(unknown)}. It takes the arguments of simulate, but for the problem.")
    return execute(make_study(old.arguments(changes)), engine, progress=progress, checkpoint=checkpoint)


@standard_promotion()
def trajectory(result: Result, run: int | None = None) -> Log:
    """The transitions of one simulated run, the first by default, as a log. Replaying it gives that run's result.

    A log holds no next action, so that is not true of a rule that reads one under `sampling="iid"`.

    >>> import jaxq
    >>> result = jaxq.simulate(jaxq.envs.gridworld_1x3(), 0.1, steps=1000)
    >>> jaxq.replay(jaxq.trajectory(result), 0.1, gamma=0.9).last.equals(result.last)
    True
    """
    study = study_of(result, "trajectory")
    number = int(study.runs.listed[0]) if run is None else whole(run, "run", least=0, most=MAX_RUN)
    return study.source.trajectory(study.seed, number, study.steps)


def limit(result: Result, **functions: object) -> xr.DataArray:
    """What the result's rule converges to as its stepsize falls, in this study. Errors and plots measure from it.

    It allows for the study's behaviour, time limit, sampling, stepsizes by visits and q0. It lies along the swept
    parameters and the estimate's dimensions, after "run" and "stepsize" if it depends on those. Where it is not known,
    a ValueError gives the reason. Once found, it stays with the result, and `save` stores it.

    Args:
        result: From `simulate`.
        functions: Your own code again, as for `extend`, for a result that was saved before its limit was found.

    >>> import jaxq
    >>> mdp = jaxq.MDP.from_arrays([[[1], [1]]], [[1, 3]], gamma=0.9)
    >>> jaxq.limit(jaxq.simulate(mdp, 0.1, 10)).values.round(6)
    array([[28., 30.]])
    """
    study = study_of(result, "limit")
    if "limit" not in study.found:
        study.found["limit"] = limit_of(with_code(study, functions) if functions else study)
    return study.found["limit"].copy()
