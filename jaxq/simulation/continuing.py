"""Going on from a result: more steps, more runs, other records, or its transitions."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ..common.jax_settings import standard_promotion
from ..common.memory import require_memory
from ..core.exploration import as_behaviour
from ..core.walk import Walk
from ..engines.walks import drawn_noise, drawn_outcomes
from ..problems.log import Log
from ..recorders.averages import TailAverage, TailSum
from .arguments import checked_rule, error_target, make_study, most_steps, run_numbers, whole
from .execute import Place, execute
from .exploring import require_probabilities
from .first_iterates import require_starts
from .limit import UnknownLimit
from .precision import as_asked, usable_precision
from .restoring import require_code, restored
from .result import Result, contents_of, study_of
from .run_numbers import MAX_RUN, next_run, with_more
from .study import SUP_ERROR, Study
from .targets import same_target
from .work import Arrays, Misfit, Work

BYTES_PER_LOG_ROW = 100
ARGUMENTS = (
    "stepsizes",
    "steps",
    "runs",
    "seed",
    "burn_in",
    "q0",
    "behaviour",
    "sampling",
    "rule",
    "params",
    "at",
    "record",
    "test_function",
    "target",
    "reduce",
    "dtype",
    "episodes",
    "time_limit",
    "diverged_above",
    "large_stepsizes",
)


def extend(
    result: Result,
    steps: int | None = None,
    runs: int | None = None,
    *,
    burn_in: int | None = None,
    progress: bool | None = None,
    checkpoint: Place = None,
    **functions: Any,
) -> Result:
    """Carry a result on to `steps` steps and `runs` runs in all. It gives what one call of that size would give.

    So a burn-in that was left to its default moves to half the new steps, and one that was given stays. `burn_in`
    gives another. The runs start over if the tail average then needs steps that are past, and so does a reduced
    result for more steps. A loaded result needs again whichever of `stepsizes`, `rule`, `behaviour`, `test_function`
    and `record` held your own code.

    >>> import jaxq
    >>> short = jaxq.simulate(jaxq.envs.gridworld_1x3(), 0.1, steps=1000, runs=2)
    >>> longer = jaxq.extend(short, steps=5000, runs=3)
    >>> longer.steps, longer.burn_in, longer.last.sizes["run"]
    (5000, 2500, 3)
    """
    contents = contents_of(result, "extend")
    old, engine = restored(contents.study, functions), "scan" if result.engine == "scan" else "auto"
    if steps is None and runs is None:
        raise ValueError("Say how far to extend: steps=, runs= or both, each as the new total.")
    study = usable_precision(as_asked(with_burn_in(grown(old, steps, runs), burn_in)), engine)
    study = with_checked_target(study, contents.study)
    if study.explorer:  # a schedule may leave its range in the new steps
        require_probabilities(study.explorer, study)
    try:
        in_order = contents.study.by_unit == study.by_unit  # the second release mixed the rows of units
        work = reusable_work(old, study, contents.work) if in_order else None
    except Misfit as error:
        raise ValueError(f"This result cannot go on: {error}. Pass the rule that made it, or rerun it.") from error
    return execute(study, engine, progress=progress, checkpoint=checkpoint, work=work)


def grown(study: Study, steps: int | None, runs: int | None) -> Study:
    if steps is not None:
        steps = whole(steps, "steps, the new total,", least=study.steps, most=most_steps(study.problem))
        study = replace(study, steps=steps)
    if runs is not None:
        held = len(study.runs)
        most = held if isinstance(study.problem, Log) else held + MAX_RUN + 1 - next_run(study.runs)
        runs = whole(runs, "runs, the new total,", least=held, most=most)
        study = replace(study, runs=with_more(study.runs, runs - held))
        if study.q0_by_run:
            require_starts(study.q0_by_run.runs, study.runs)
    return study


def with_burn_in(study: Study, given: int | None) -> Study:
    if given is None and "burn_in" in study.defaulted:
        return replace(study, burn_in=study.steps // 2)
    if given is None:
        require_room(study.burn_in, study.steps)
        return study
    defaulted = tuple(name for name in study.defaulted if name != "burn_in")
    return replace(study, burn_in=whole(given, "burn_in", least=0, most=study.steps - 1), defaulted=defaulted)


def require_room(burn_in: int, steps: int) -> None:
    if burn_in >= steps:
        raise ValueError(
            f"This result was given burn_in={burn_in}, which leaves none of {steps:,} steps to average. Give more "
            f"steps, or a shorter burn-in, such as burn_in={steps // 2}."
        )


def with_checked_target(study: Study, stored: Study) -> Study:
    """Files before version 3 hold no checked limit, and their default target may have been a stand-in."""
    if study.target is None or "target" not in study.defaulted or "limit" in stored.found:
        return study
    try:
        target = error_target(study, None)
    except UnknownLimit as error:
        raise UnknownLimit(
            f"This result's {SUP_ERROR} was measured from a stand-in. Use jaxq.rerun with steps= and target=. {error}"
        ) from error
    return study if same_target(study, study.target, target) else replace(study, target=target)


def reusable_work(old: Study, new: Study, arrays: Arrays) -> Work | None:
    """The work of `old`, if one call of `new` would pass through the same state."""
    moved = new.burn_in != old.burn_in
    begun = TailAverage.name in new.record and new.burn_in < old.steps
    if new.target is not old.target or new.dtype != old.dtype or (moved and (begun or TailSum.name in new.record)):
        return None
    if new.reduce and (moved or new.steps > old.steps):  # it keeps no runs
        return None
    work = Work.from_arrays(old, arrays)
    if moved:
        work.move_burn_in(old, new)
    return work


def with_code(result: Result, **functions: Any) -> Result:
    """A loaded result with the user's own functions again, if they are the ones that made it."""
    contents = contents_of(result, "with_code")
    return Result(*contents._replace(study=restored(contents.study, functions)))


def rerun(
    result: Result, *, engine: str = "auto", progress: bool | None = None, checkpoint: Place = None, **changes: Any
) -> Result:
    """Run a result's study again on the same transitions, with some arguments of `simulate` changed.

    The others stay as they were given. A default, such as a burn-in of half the steps, is worked out again. What
    the changes leave no use for is left out: steps of `at` past the new end, parameters that the new rule and behaviour
    lack, and a `target` without "sup_error". `params` changes only the parameters that it names.

    >>> import jaxq
    >>> result = jaxq.simulate(jaxq.envs.gridworld_1x3(), 0.1, steps=1000)
    >>> jaxq.rerun(result, at=[10, 100]).last_at.step.values
    array([ 10, 100])
    """
    old = as_asked(study_of(result, "rerun"))
    if unknown := set(changes) - set(ARGUMENTS):
        raise TypeError(f"rerun cannot change {min(unknown)}. It takes the arguments of simulate, but for the problem.")
    study = make_study(old.problem, old.gamma, **changed_arguments(old, changes))
    require_code(study)
    return execute(study, engine, progress=progress, checkpoint=checkpoint)


def changed_arguments(study: Study, changes: dict[str, Any]) -> dict[str, Any]:
    """The `changes`, and the arguments that would make the study again as far as they still apply."""
    kept = {name: getattr(study, name) for name in ARGUMENTS}
    kept["behaviour"] = study.explorer or study.behaviour
    kept["record"] = [*study.record, {own.name: (own.labels, own.function) for own in study.state_functions}]

    steps = whole(changes.get("steps", study.steps), "steps", least=1, most=most_steps(study.problem))
    kept["at"] = [step for step in study.at if step <= steps]
    if "burn_in" in study.defaulted:
        kept["burn_in"] = None
    elif "burn_in" not in changes:
        require_room(study.burn_in, steps)

    rule = checked_rule(changes.get("rule", study.rule), study.problem)
    same_shape = (rule.dims, rule.shape(study.problem.shape)) == (study.rule.dims, study.shape)
    if starts := study.q0_by_run:
        if "q0" not in changes:  # or the table of a single run would be taken for every run's
            require_starts(starts.runs, run_numbers(changes.get("runs", study.runs)))
        kept["q0"] = xr.DataArray(starts.tables, {"run": starts.runs} | study.coords)
    elif not same_shape:
        kept["q0"] = study.q0.flat[0] if np.ptp(study.q0) == 0 else xr.DataArray(study.q0, study.coords)
    # A parameter that was left at its default takes the new rule's.
    explorer = as_behaviour(changes.get("behaviour", study.explorer))
    taken = {*(rule.params or ()), *((explorer and explorer.params) or ())}
    kept["params"] = {name: value for name, value in study.given_params.items() if name in taken}
    if isinstance(changes.get("params"), Mapping):
        changes["params"] = kept["params"] | dict(changes["params"])
    if "target" in study.defaulted or "target" in changes or changes.get("test_function", SUP_ERROR) != SUP_ERROR:
        kept["target"] = None
    elif study.target is not None:
        kept["target"] = given_target(study, study.target, same_shape=same_shape)
    return kept | changes


def given_target(study: Study, tables: NDArray[np.float64], *, same_shape: bool) -> xr.DataArray | float:
    """The target as it was given: without the swept parameters that it does not depend on."""
    if not same_shape:
        if len(values := np.unique(tables[..., study.learned])) == 1:
            return float(values[0])
        raise ValueError(
            "This result was given a target that does not fit the new rule's estimate. Give another target=, or "
            "target=None for the new rule's limit."
        )
    target = xr.DataArray(tables, {name: list(values) for name, values in study.swept.items()} | study.coords)
    alike = [name for name in study.swept if target.equals(target.isel({name: 0}, drop=True).broadcast_like(target))]
    return target.isel(dict.fromkeys(alike, 0), drop=True)


@standard_promotion()
def trajectory(result: Result, run: int | None = None) -> Log:
    """The transitions of one simulated run, the first by default, as a log. Replaying it gives that run's result.

    >>> import jaxq
    >>> result = jaxq.simulate(jaxq.envs.gridworld_1x3(), 0.1, steps=1000)
    >>> jaxq.replay(jaxq.trajectory(result), 0.1, gamma=0.9).last.equals(result.last)
    True
    """
    study = study_of(result, "trajectory")
    mdp, walk = study.problem, study.source
    number = int(study.runs[0]) if run is None else whole(run, "run", least=0, most=MAX_RUN)
    if isinstance(mdp, Log):
        raise ValueError("This result is a replay. Its transitions are result.log.")
    if study.acts_step_by_step:
        raise ValueError(
            "With a behaviour that explores or a time limit, transitions are not drawn apart from the learner. To keep "
            "them, scan over jaxq.step, with the same behaviour and time_limit in jaxq.sampler."
        )
    if not isinstance(walk, Walk):
        raise ValueError("Synchronous sampling follows no trajectory. Simulate without it to get one.")
    require_memory(BYTES_PER_LOG_ROW * study.steps, f"A log of {study.steps:,} rows", "Simulate fewer steps.")
    drawn = np.concatenate(list(drawn_outcomes(walk, study.seed, run=number, steps=study.steps)))
    state, action = np.divmod(mdp.pair[drawn], mdp.n_actions)
    noise = drawn_noise(study.seed, run=number, steps=study.steps) if mdp.reward_sd.any() else 0
    return Log(
        state=state,
        action=action,
        reward=mdp.reward[drawn] + mdp.reward_sd[drawn] * noise,
        next_state=mdp.successor[drawn],
        terminated=mdp.terminated[drawn],
        truncated=np.zeros(len(drawn), bool),
        states=mdp.states,
        actions=mdp.actions,
        available=mdp.available,
        name=f"{mdp.name}, run {number}",
    )
