"""The Result type."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from ..engines.walks import outcome_counts
from ..files.writing import write_csv
from ..logs.log import Log
from ..problems.checks import counted, some
from ..problems.mdp import MDP
from ..recording.sums import tables
from ..recording.totals import STATISTICS, statistics
from ..recording.work import Work
from ..studies.study import RECORDS, Study

REMEDIES = {name: f'record=["{name}"]' for name in RECORDS} | {"test_sum": 'test_function="sup_error"'}
REMEDIES |= {f"{name}_at": f"{remedy} and at=[steps]" for name, remedy in REMEDIES.items()}
COUNTED_TOGETHER = 2**23  # runs times outcomes


@dataclass(frozen=True, eq=False)
class Result:
    """What `simulate` or `replay` recorded, as labelled arrays along (run, stepsize, state, action).

    Attributes:
        last: q[steps].
        tail_average: The mean of q[burn_in] … q[steps − 1].
        partial_sum: The sum of q[0] … q[steps − 1].
        test_sum: The sum of the test function over the same iterates, along (run, stepsize).
        last_at, tail_average_at, partial_sum_at, test_sum_at: The same at each step k of `at`, along one more
            dimension, "step". The tail average at k is the mean of q[k // 2] … q[k − 1].
        diverged: Which (run, stepsize) ran away. Their tables hold NaN.
        data: All of these as one Dataset.
        engine: "scan" or "fused".

    Entries that cannot be visited hold NaN. With `reduce=True`, "statistic" (mean, std) takes the place of "run".

    >>> import jaxq
    >>> jaxq.simulate(jaxq.envs.gridworld_1x3(), [0.1, 0.2], steps=1000, runs=8, engine="scan")
    Q-learning on Gridworld 1×3: 8 runs of 1,000 steps (burn-in 500), seed 0, scan engine
      stepsizes: 0.1, 0.2
      recorded: last, tail_average
    """

    data: xr.Dataset
    engine: str
    _study: Study
    _work: Work

    def __getattr__(self, name: str) -> xr.DataArray:
        if name.startswith("_") or name not in {*REMEDIES, "diverged"}:
            raise AttributeError(f"A Result has no {name!r}. It can record {', '.join(REMEDIES)}.")
        if name not in self.data:
            raise AttributeError(f"{name} was not recorded. Run again with {REMEDIES[name]}.")
        return self.data[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *map(str, self.data.data_vars)]

    def __repr__(self) -> str:
        study = self._study
        lines = [
            f"{study.rule.name} on {study.source.name}: {counted(len(study.runs), 'run')} of "
            f"{counted(self.steps, 'step')} (burn-in {self.burn_in:,}), seed {self.seed}, {self.engine} engine",
            f"  stepsizes: {some(study.stepsizes.labels, 10)}",
            f"  recorded: {', '.join(str(name) for name in self.data if name != 'diverged')}"
            + (", as a mean and a standard deviation over runs" if study.reduce else ""),
        ]
        lost = self.diverged[0] > 0 if study.reduce else self.diverged.any("run")
        if lost.any():
            lines.append(f"  some runs diverged at: {some(study.stepsizes.labels[lost.values], 10)}")
        return "\n".join(lines)

    @property
    def mdp(self) -> MDP | None:
        """The problem that was simulated."""
        return self._study.source if isinstance(self._study.source, MDP) else None

    @property
    def log(self) -> Log | None:
        """The log that was replayed."""
        return self._study.source if isinstance(self._study.source, Log) else None

    @property
    def gamma(self) -> float:
        return self._study.gamma

    @property
    def seed(self) -> int:
        return self._study.seed

    @property
    def steps(self) -> int:
        return self._study.steps

    @property
    def burn_in(self) -> int:
        return self._study.burn_in

    @cached_property
    def visits(self) -> xr.DataArray:
        """How often each run visited each pair, as (run, state, action). The stream is walked again to count."""
        study, source = self._study, self._study.source
        if isinstance(source, Log):
            counts = [np.bincount(source.pair[: self.steps], minlength=study.available.size)] * len(study.runs)
        else:
            counts = [np.bincount(source.pair, row, study.available.size) for row in counts_by_run(study, self.steps)]
        coords = {"run": study.runs.astype(np.int64), "state": source.states, "action": source.actions}
        return xr.DataArray(np.array(counts, np.int64).reshape(-1, *source.shape), coords, tuple(coords), "visits")

    @property
    def unseen(self) -> xr.DataArray:
        """The available pairs of non-terminal states that a run never visited, as a mask like `visits`."""
        live = self._study.available & (True if self.mdp is None else ~self.mdp.terminal[:, None])
        return ((self.visits == 0) & live).rename("unseen")

    def to_dataframe(self, at: bool = False) -> pd.DataFrame:
        """A tidy table: a column for each dimension and each record. With `at`, the records at chosen steps."""
        names = [name for name in self.data if str(name).endswith("_at") == at]
        if not names:
            raise ValueError("Nothing was recorded at chosen steps. Run again with at=[steps].")
        order = max((self.data[name].dims for name in names), key=len)
        return self.data[names].to_dataframe(order).reset_index()

    def to_csv(self, path: str | os.PathLike[str], at: bool = False) -> None:
        """Write `to_dataframe`. A label that a spreadsheet would run as a formula gets a leading apostrophe."""
        write_csv(self.to_dataframe(at), path)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a netCDF file, atomically. `jaxq.load` and plain xarray both open it."""
        from .storage import save  # it imports this module

        save(self, path)


def counts_by_run(study: Study, steps: int) -> Iterator[NDArray[np.float64]]:
    """For each run of a simulation, how often it drew each of the MDP's outcomes."""
    assert study.sampler is not None
    together = max(1, COUNTED_TOGETHER // len(study.sampler.slots))
    for first in range(0, len(study.runs), together):
        runs = study.runs[first : first + together]
        yield from outcome_counts(study.sampler, len(study.source.pair), study.seed, runs, steps)


def furthest(study: Study, work: Work) -> tuple[Study, Work]:
    """Unfinished work as a finished, smaller study: of the runs that got furthest."""
    if work.folded:
        return replace(study, runs=study.runs[: work.folded]), Work(folded=work.folded, totals=work.totals)
    step = int(work.reached[0])
    rows = slice(int(np.argmin(np.append(work.reached, -1) == step)))
    study, work = replace(study, runs=study.runs[rows], steps=step), Work(work.rows(rows), work.reached[rows]).copy()
    if study.reduce:
        work.fold(study, step)
    return study, work


def make_result(study: Study, work: Work, engine: str) -> Result:
    shown = statistics(work.totals) if study.reduce else tables(study, work.state, study.steps)
    lead = "statistic" if study.reduce else "run"
    coords: dict[str, Any] = {lead: list(STATISTICS) if study.reduce else study.runs.astype(np.int64)}
    coords |= {"stepsize": study.stepsizes.labels} | study.coords
    if at := [step for step in study.at if step <= study.steps]:
        coords["step"] = at
    variables = {}
    for name, values in shown.items():
        dims = (lead, "stepsize", *["step"] * name.endswith("_at"), *study.rule.dims)
        variables[name] = dims[: values.ndim], values
    return Result(xr.Dataset(variables, coords), engine, study, work)
