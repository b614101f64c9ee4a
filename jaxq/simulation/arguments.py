"""From the arguments that users give to a Study, or to an error that names the cause and the remedy."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..common.forks import require_unforked
from ..common.messages import some
from ..common.numbers import whole
from ..core.exploration import MAX_TIME_LIMIT, as_behaviour
from ..core.rule import Rule, require_in_range
from ..core.suitability import (
    require_features_fit,
    require_logged_behaviour,
    require_own_behaviour,
    require_rule,
    require_sweepable,
)
from ..core.sweep import TRAJECTORY, checked_sampling
from ..problems import checks
from ..problems.behaviour import behaviour_table
from ..problems.log import Log
from ..problems.mdp import MDP
from ..problems.solve import solve
from ..recorders import NAMED
from ..recorders.choosing import split_record
from ..rules import q_learning
from ..stepsizes.table import as_stepsizes
from .exploring import require_playable, require_probabilities
from .first_iterates import finite_start, first_iterates
from .functions import with_traced_functions
from .limit import UnknownLimit, limit_of
from .parameters import left_out, parameter_values
from .run_numbers import MAX_RUN, RunNumbers, listed_runs
from .study import SUP_ERROR, Study
from .targets import as_target

MAX_STEPS = 2**53  # a step's age is a float64
MAX_CHOSEN = 10**6


def make_study(
    problem: MDP | Log,
    gamma: float,
    *,
    stepsizes: Any,
    steps: Any,
    seed: Any,
    burn_in: Any,
    q0: Any,
    rule: Rule | None,
    at: Any,
    record: Any,
    test_function: Any,
    target: Any,
    params: Any,
    runs: Any = 1,
    behaviour: Any = None,
    sampling: str = TRAJECTORY,
    reduce: bool = False,
    dtype: Any = "float64",
    episodes: Any = None,
    time_limit: Any = None,
    diverged_above: Any = None,
    large_stepsizes: bool = False,
) -> Study:
    require_unforked()
    steps = whole(steps, "steps", least=1, most=most_steps(problem))
    rule = checked_rule(rule, problem)
    names, state_functions = split_record(record)
    if not (test_function is None or callable(test_function) or str(test_function) == SUP_ERROR):
        raise ValueError(f'test_function is {test_function!r}. Give "{SUP_ERROR}", or a JAX function of the estimate.')
    if not (names or state_functions or test_function is not None or episodes is not None):
        raise ValueError(f"record is {record!r}. Give one or more of {', '.join(NAMED)}.")
    if checked_sampling(sampling) != TRAJECTORY and isinstance(problem, Log):
        raise ValueError("A log is read in order. For synchronous sampling, simulate log.to_mdp(gamma).")
    if isinstance(problem, Log) and not (behaviour is episodes is time_limit is None):
        raise ValueError("A log's actions and episodes are as it recorded them. To choose, simulate log.to_mdp(gamma).")
    numbers, explorer = run_numbers(runs), as_behaviour(behaviour)
    is_fixed = behaviour is not None and explorer is None
    defaulted = [name for name, given in (("burn_in", burn_in), ("target", target)) if given is None]
    q0, q0_by_run = first_iterates(q0, numbers, problem=problem, rule=rule)
    study = Study(
        problem=problem,
        gamma=checks.discount(gamma),
        stepsizes=as_stepsizes(stepsizes),
        steps=steps,
        runs=numbers,
        seed=whole(seed, "seed", least=0, most=2**64 - 1),
        burn_in=steps // 2 if burn_in is None else whole(burn_in, "burn_in", least=0, most=steps - 1),
        q0=q0,
        q0_by_run=q0_by_run,
        behaviour=behaviour_table(problem, behaviour) if is_fixed and isinstance(problem, MDP) else None,
        explorer=explorer,
        time_limit=None if time_limit is None else whole(time_limit, "time_limit", least=1, most=MAX_TIME_LIMIT),
        episodes=None if episodes is None else whole(episodes, "episodes", least=1, most=MAX_STEPS),
        sampling=sampling,
        rule=rule,
        params=parameter_values(rule, explorer, params, state_functions),
        at=chosen_steps(at, steps),
        record=names,
        state_functions=state_functions,
        test_function=test_function,
        target=None,
        reduce=bool(reduce),
        dtype=precision(dtype),
        diverged_above=threshold(diverged_above),
        large_stepsizes=bool(large_stepsizes),
        defaulted=(*defaulted, *left_out(rule, params)),
    )
    require_rule_suits(study)
    require_playable(study)
    if isinstance(problem, Log) and not np.any(q0):
        require_no_haven(problem)
    if fault := study.stepsizes.first_fault(study.stepsizes.values(0, 1), 0, study.stepsizes_at_most_one):
        raise ValueError(fault.message)
    if isinstance(problem, MDP) and problem.gamma == 1:
        solve(problem)  # refuses a loop that pays for ever
    starts = q0_by_run and q0_by_run._replace(tables=finite_start(study, q0_by_run.tables, run=q0_by_run.runs))
    study = replace(study, q0=finite_start(study, q0), q0_by_run=starts)
    study = with_traced_functions(study)
    if study.explorer:
        require_probabilities(study.explorer, study)
    with_target = replace(study, target=error_target(study, target))
    with_target.found.update(study.found)
    return with_target


def most_steps(problem: MDP | Log) -> int:
    return len(problem) if isinstance(problem, Log) else MAX_STEPS


def is_list(values: Any) -> bool:
    return isinstance(values, Iterable) and not isinstance(values, str) and getattr(values, "ndim", 1) > 0


def chosen_steps(at: Any, steps: int) -> tuple[int, ...]:
    chosen = list(islice(at, MAX_CHOSEN + 1)) if is_list(at) else [] if at is None else [at]
    if len(chosen) > MAX_CHOSEN:
        raise ValueError(
            f"at has more than {MAX_CHOSEN:,} steps. Choose fewer, or scan over jaxq.step to keep every iterate."
        )
    return tuple(sorted({whole(step, "A step in at", least=0, most=steps) for step in chosen}))


def run_numbers(runs: Any) -> RunNumbers:
    return listed_runs(runs) if is_list(runs) else range(whole(runs, "runs", least=1, most=MAX_RUN + 1))


def checked_rule(rule: Any, problem: MDP | Log) -> Rule:
    if rule is None:
        return q_learning()
    require_rule(rule)
    require_features_fit(rule, problem.shape)
    if (swept := rule.traits.sweeps) is not None and not same_model(swept, problem):
        raise ValueError(
            f"This synchronous rule draws from another problem ({swept!r}). Build it on the MDP that you simulate, "
            'or leave the rule out and pass sampling="synchronous" to simulate.'
        )
    return rule


def require_rule_suits(study: Study) -> None:
    require_in_range(study.rule, study.params)
    if study.synchronous:
        require_sweepable(study.rule)
    if isinstance(mdp := study.problem, MDP) and study.rule.traits.behaviour is not None:
        behaviour = None if study.explores else behaviour_table(mdp, study.behaviour)
        require_own_behaviour(study.rule, behaviour, ~mdp.terminal)
    elif isinstance(log := study.problem, Log):
        require_logged_behaviour(study.rule, log.visits.values)


def require_no_haven(log: Log) -> None:
    """A state that no row leaves keeps its q0. Among costs a default of 0 wins every maximum, and spreads."""
    if log.available is None and log.reward.mean() < 0 and len(havens := log.states[log.successor_only]):
        raise ValueError(
            f"State {some(havens)} is seen only as a successor, so it would keep the value 0 and look like a haven "
            "from the log's costs. If episodes end there, name it in terminal= as you read the log. If not, pass what "
            "it is worth in q0=."
        )


def same_model(mdp: MDP, other: MDP | Log) -> bool:
    """Whether the two have the same outcomes and discount. Labels and the start do not matter to a sweep."""
    parts = "shape", "gamma", "pair", "probability", "successor", "reward", "reward_sd", "terminated"
    return isinstance(other, MDP) and all(np.array_equal(getattr(mdp, part), getattr(other, part)) for part in parts)


def precision(dtype: Any) -> str:
    name = getattr(dtype, "__name__", str(dtype))
    if name not in ("float", "float64", "float32"):
        raise ValueError(f'dtype is {dtype!r}. Give "float64" or "float32".')
    return "float32" if name == "float32" else "float64"


def threshold(diverged_above: Any) -> float | None:
    if diverged_above is not None and not (isinstance(diverged_above, Real) and float(diverged_above) > 0):
        raise ValueError(f"diverged_above is {diverged_above!r}. Give a positive number, or inf.")
    return None if diverged_above is None else float(diverged_above)


def error_target(study: Study, target: Any) -> NDArray[np.float64] | None:
    if not isinstance(study.test_function, str):
        if target is not None:
            raise ValueError(f'target is only used by test_function="{SUP_ERROR}". Add that, or leave target out.')
        return None
    if target is not None:
        return as_target(study, target)
    limit = limit_of(study)
    if apart := [dim for dim in ("run", "stepsize") if dim in limit.dims]:
        raise UnknownLimit(
            f"What {study.rule.name} converges to differs from one {apart[0]} to another, and {SUP_ERROR} has one "
            f"target for all. Pass target=, or simulate each {apart[0]} apart."
        )
    return limit.values
