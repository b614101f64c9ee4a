"""From `q0=` to one first iterate, or to one for each run."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from ..common.messages import some
from ..core.rule import Rule
from ..problems import checks
from ..problems.log import Log
from ..problems.mdp import MDP
from .run_numbers import RunNumbers, as_array
from .study import Starts, Study
from .targets import as_estimate


def first_iterates(
    q0: Any, runs: RunNumbers, *, problem: MDP | Log, rule: Rule
) -> tuple[NDArray[np.float64], Starts | None]:
    """The first run's q0, and those of all runs if each has its own."""
    shape = rule.shape(problem.shape)
    if isinstance(q0, xr.DataArray) and q0.sizes.get("run", 1) > 1:
        if "run" in q0.indexes:
            if not q0.indexes["run"].is_unique:
                raise ValueError("q0 names a run twice. Give one table for each run number.")
            q0 = q0.sel(run=require_starts(q0.indexes["run"], runs))
        tables = as_estimate(q0, "q0", problem=problem, rule=rule, leading={"run": q0.run.values})
    elif not isinstance(q0, xr.DataArray) and (tables := checks.numbers(q0, "q0")).shape[1:] == shape:
        tables = tables.copy()
    else:
        return as_estimate(q0, "q0", problem=problem, rule=rule), None
    if len(tables) != len(runs):
        raise ValueError(f"q0 has {len(tables):,} tables, for {len(runs):,} runs. Give one table, or one for each run.")
    return tables[0], Starts(pd.Index(as_array(runs).astype(np.int64)), tables)


def require_starts(given: pd.Index, runs: RunNumbers) -> NDArray[np.int64]:
    """The numbers of the runs, if each has a q0."""
    numbers = as_array(runs[: len(given) + 1]).astype(np.int64)
    if len(missing := numbers[~np.isin(numbers, given)]):
        raise ValueError(
            f"q0 has a table for each of some runs, and none for run {some(missing)}. Simulate with a q0 for every run."
        )
    return numbers


def finite_start(study: Study, q0: NDArray[np.float64], **leading: pd.Index) -> NDArray[np.float64]:
    """q0, where an earlier result's NaN, at an entry that it could not reach, counts as 0."""
    wrong = ~np.isfinite(q0)
    if wrong.any() and (wrong & study.reachable).any():
        found = np.argwhere(wrong & study.reachable)[0]
        entry = zip((leading | study.coords).items(), found, strict=True)
        place = ", ".join(f"{dim} {labels[i]}" for (dim, labels), i in entry)
        raise ValueError(f"q0 is {q0[tuple(found)]} at {place}. Give a finite number there.")
    return np.where(wrong, 0, q0)
