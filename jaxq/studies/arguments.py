"""From the arguments that users give to a Study, or to an error that names the cause and the remedy."""

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ..logs.log import Log
from ..problems import checks
from ..problems.behaviour import behaviour_table, by_label
from ..problems.mdp import MDP
from ..problems.solve import solve
from ..rules.rule import TABLE, Rule
from ..rules.tabular import Q_LEARNING
from ..stepsizes.table import as_stepsizes
from .memory import RECORD_LESS, require_memory
from .study import RECORDS, SUP_ERROR, Study, estimate_coords

MAX_STEPS = 2**53  # a step's age is a float64
MAX_RUN = 2**32 - 1
MAX_CHOSEN = 10**6


def make_study(
    source: MDP | Log,
    gamma: float,
    stepsizes: Any,
    steps: Any,
    runs: Any = 1,
    seed: Any = 0,
    burn_in: Any = None,
    q0: Any = 0,
    behaviour: Any = None,
    rule: Rule | None = None,
    at: Any = (),
    record: Any = RECORDS[:2],
    test_function: Any = None,
    target: Any = None,
    reduce: bool = False,
    dtype: Any = "float64",
) -> Study:
    steps = whole(steps, "steps", 1, len(source) if isinstance(source, Log) else MAX_STEPS)
    rule = checked_rule(rule, source)
    if not (test_function is None or callable(test_function) or str(test_function) == SUP_ERROR):
        raise ValueError(f'test_function is {test_function!r}. Give "{SUP_ERROR}", or a JAX function of the estimate.')
    study = Study(
        source=source,
        gamma=checks.discount(gamma),
        stepsizes=as_stepsizes(stepsizes),
        steps=steps,
        runs=run_numbers(runs, 4 if reduce else 16 * math.prod(rule.shape(source.shape))),
        seed=whole(seed, "seed", 0, 2**64 - 1),
        burn_in=steps // 2 if burn_in is None else whole(burn_in, "burn_in", 0, steps - 1),
        q0=as_estimate(q0, "q0", source, rule),
        behaviour=None if behaviour is None or isinstance(source, Log) else behaviour_table(source, behaviour),
        rule=rule,
        at=chosen_steps(at, steps),
        record=records(record, test_function),
        test_function=test_function,
        target=None,
        reduce=bool(reduce),
        dtype=precision(dtype),
    )
    study.stepsizes.check(study.stepsizes.values(0, 1), 0, tabular=rule.features is None)
    if isinstance(source, MDP) and source.gamma == 1:
        solve(source)  # refuses a loop that pays for ever
    return replace(study, q0=finite_start(study), target=error_target(study, target))


def whole(value: Any, name: str, least: int, most: int) -> int:
    number = value.item() if getattr(value, "shape", None) == () else value
    if isinstance(number, float) and number.is_integer():
        number = int(number)
    if isinstance(number, bool) or not isinstance(number, int) or not least <= number <= most:
        raise ValueError(f"{name} is {number!r}. Give a whole number from {least:,} to {most:,}.")
    return number


def listed(values: Any) -> Iterable[Any]:
    many = isinstance(values, Iterable) and not isinstance(values, str) and getattr(values, "ndim", 1) > 0
    return values if many else () if values is None else (values,)


def chosen_steps(at: Any, steps: int) -> tuple[int, ...]:
    chosen = list(islice(listed(at), MAX_CHOSEN + 1))
    if len(chosen) > MAX_CHOSEN:
        raise ValueError(
            f"at has more than {MAX_CHOSEN:,} steps. Choose fewer, or scan over jaxq.step to keep every iterate."
        )
    return tuple(sorted({whole(step, "A step in at", 0, steps) for step in chosen}))


def run_numbers(runs: Any, bytes_each: int) -> NDArray[np.uint32]:
    if listed(runs) is not runs:
        count = whole(runs, "runs", 1, MAX_RUN + 1)
        require_memory(bytes_each * count, f"Recording {count:,} runs", RECORD_LESS)
        return np.arange(count, dtype=np.uint32)
    numbers = checks.codes(runs, MAX_RUN + 1, "runs")
    if numbers.ndim != 1 or not numbers.size or len(np.unique(numbers)) < numbers.size:
        raise ValueError("runs must be a count, or a list of run numbers that names each run once.")
    return numbers.astype(np.uint32)


def checked_rule(rule: Any, source: MDP | Log) -> Rule:
    if rule is None:
        return Q_LEARNING
    if not isinstance(rule, Rule):
        raise TypeError(f"rule is {rule!r}. Call one of jaxq.rules, or wrap your functions in jaxq.Rule(init, update).")
    if rule.features is not None and rule.features.shape[:2] != source.shape:
        raise ValueError(
            f"features has shape {rule.features.shape}, but the problem has {source.shape[0]} states and "
            f"{source.shape[1]} actions. Give (state, action, feature)."
        )
    return rule


def records(record: Any, test_function: Any) -> tuple[str, ...]:
    names = list(listed(record))
    if any(name not in RECORDS for name in names) or not (names or test_function is not None):
        raise ValueError(f"record is {record!r}. Give one or more of {', '.join(RECORDS)}.")
    return tuple(name for name in RECORDS if name in names)


def precision(dtype: Any) -> str:
    name = getattr(dtype, "__name__", str(dtype))
    if name not in ("float", "float64", "float32"):
        raise ValueError(f'dtype is {dtype!r}. Give "float64" or "float32".')
    return "float32" if name == "float32" else "float64"


def as_estimate(given: Any, name: str, source: MDP | Log, rule: Rule) -> NDArray[np.float64]:
    shape = rule.shape(source.shape)
    if isinstance(given, xr.DataArray):
        single = [dim for dim in ("run", "stepsize") if given.sizes.get(dim) == 1]
        return np.broadcast_to(by_label(given.squeeze(single), dict(estimate_coords(source, rule)), name), shape).copy()
    values = checks.numbers(given, name)
    if values.shape not in ((), shape):
        raise ValueError(f"{name} has shape {values.shape}. Give a number, or {shape} along {rule.dims}.")
    return np.broadcast_to(values, shape).copy()


def finite_start(study: Study) -> NDArray[np.float64]:
    """q0, where an earlier result's NaN, at an entry that is not learned, counts as 0."""
    wrong = ~np.isfinite(study.q0)
    for entry in np.argwhere(wrong & study.learned)[:1] if wrong.any() else ():
        place = ", ".join(f"{dim} {labels[i]}" for (dim, labels), i in zip(study.coords.items(), entry, strict=True))
        raise ValueError(f"q0 is {study.q0[tuple(entry)]} at {place}. Give a finite number there.")
    return np.where(wrong, 0, study.q0)


def error_target(study: Study, target: Any) -> NDArray[np.float64] | None:
    source, rule = study.source, study.rule
    if not isinstance(study.test_function, str):
        if target is not None:
            raise ValueError(f'target is only used by test_function="{SUP_ERROR}". Add that, or leave target out.')
        return None
    if target is None:
        if not isinstance(source, MDP) or rule.dims != TABLE:
            raise ValueError(
                f"{SUP_ERROR} knows q* only for a table on an MDP. Pass target=, such as "
                "jaxq.theory.linear_fixed_point(mdp, features) for linear features."
            )
        target = solve(source).q
    return np.where(study.learned, as_estimate(target, "target", source, rule), np.nan)
