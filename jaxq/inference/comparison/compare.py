"""Comparing results: means over runs, and paired differences with their standard errors."""

import os
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from ...common import latex
from ...common.messages import counted, warn
from ...common.writing import write_csv
from ...simulation.result import Result
from ...stepsizes.notation import with_formulas
from .pairing import (
    PAIRED,
    Named,
    Results,
    baseline_among,
    by_run,
    counterpart,
    counterpart_label,
    difference_and_error,
    mean_and_error,
    named,
    pairing,
    warn_unless_paired,
)
from .scores import EPISODES, ERRORS, METRICS, Series, episode_series, error_series, one_of, target_of
from .variants import Selection, column_name, joined

NUMBERS = ("runs", "missing", "mean", "se", "versus", "difference", "difference_se", "pairing")

Names = str | list[str] | tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Comparison:
    """What `compare` found. `notes` says how the runs are paired, and whatever makes the comparison less than fair."""

    _rows: pd.DataFrame
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        return "\n".join([self._shown(in_latex=False).to_string(index=False), *self.notes])

    def to_dataframe(self) -> pd.DataFrame:
        """A tidy table, with a row for each result, estimator, stepsize, swept value and metric.

        `mean` is over `runs`, with standard error `se`. It is NaN if any are `missing`. `difference` is that mean less
        the mean of the row that `versus` names, with standard error `difference_se`. `pairing` is what the two have in
        common: "transitions", "random numbers", "partly paired" or "unpaired".
        """
        return self._rows.copy()

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        write_csv(self._rows, path)

    def to_latex(self, path: str | os.PathLike[str] | None = None) -> str:
        """A `tabular` that needs no package, after the notes as comments. It is also written to `path`, if given."""
        shown = self._shown(in_latex=True)
        alignment = "".join("l" if name in ("result", "setting", "versus") else "r" for name in shown)
        comments = "".join(f"% {' '.join(note.split())}\n" for note in self.notes)
        return latex.written(comments + latex.tabular(list(shown), shown.values.tolist(), alignment), path)

    def _shown(self, in_latex: bool) -> pd.DataFrame:
        """A row for each result and setting, with each metric beside its difference."""
        first = self._rows[self._rows.metric == self._rows.metric.iloc[0]].reset_index()
        against = first.versus.where(first.pairing.isin(["", *PAIRED]), first.versus + " (" + first.pairing + ")")
        columns = [first.result, first.curve.rename("setting"), against.rename("versus")]
        if set(against) <= {"", first.result.iloc[0]}:  # it goes without saying
            columns.pop()
        if in_latex:
            columns = [column.map(lambda label: with_formulas(label, latex.escaped)) for column in columns]
        for metric, rows in self._rows.groupby("metric", sort=False):
            title = METRICS[str(metric)].typeset if in_latex else METRICS[str(metric)].words
            means = [plus_minus(row.mean, row.se, in_latex) for row in rows.itertuples()]
            differences = [
                plus_minus(row.difference, row.difference_se, in_latex) if row.versus else ""
                for row in rows.itertuples()
            ]
            columns += [pd.Series(means, name=title), pd.Series(differences, name="difference")]
        return pd.concat(columns, axis=1)


def plus_minus(mean: float, error: float, in_latex: bool) -> str:
    """A mean, rounded at the second digit of its standard error."""
    if not np.isfinite(mean):
        return "--" if in_latex else "NaN"
    if not error > 1e-12 * abs(mean):
        parts = [f"{mean:.4g}"]
    elif 1e-6 < error < 1e6:
        decimals = 1 - int(np.floor(np.log10(error)))
        parts = [f"{round(value, decimals):z.{max(0, decimals)}f}" for value in (mean, error)]
    else:
        parts = [f"{mean:.4g}", f"{error:.2g}"]
    return "$" + r" \pm ".join(map(latex.number, parts)) + "$" if in_latex else " ± ".join(parts)


def compare(
    results: Results,
    metric: Names = "l1",
    *,
    of: Names = "tail_average",
    versus: str | None = None,
    target: ArrayLike | None = None,
    episodes: slice | None = None,
    **where: Selection,
) -> Comparison:
    """Each result's mean score over runs, and its difference from a baseline, with standard errors.

    Results of one problem, seed and runs learn from the same transitions, so much of their noise cancels in a
    difference, whose standard error is sd(x − y)/√runs. Results that are not paired get a warning, and the standard
    error that is right for them. A mean is NaN if a run diverged, since the others alone would flatter the rule.

    Args:
        results: A list, or {name: result}. Of one result alone, each row is compared with the first.
        metric: One or a list of "l1" for ‖q − target‖₁, "linf" for ‖q − target‖∞ and "mse" for ‖q − target‖₂². Or of
            "return" and "length", as each run's mean over episodes.
        of: Whose error: one or a list of "tail_average", "extrapolated" and "last".
        versus: The baseline's name. The first result is the default. Each row is compared with the baseline's row at
            the same stepsize and swept values, or else with its first.
        target: What errors are measured from. By default, what each result's own rule converges to.
        episodes: Which episodes to average, such as `slice(400, 500)`. All that were recorded, by default.
        where: Some stepsizes or swept values, such as `stepsize=0.1` or `tau=[0.1, 1]`.

    >>> import jaxq
    >>> mdp = jaxq.envs.gridworld_1x3()
    >>> results = [jaxq.simulate(mdp, 0.1, 10**5, 50, rule=rule) for rule in (None, jaxq.rules.double_q())]
    >>> jaxq.compare(results).to_dataframe()[["result", "versus", "pairing"]].iloc[1].tolist()
    ['double Q-learning', 'Q-learning', 'transitions']
    """
    if isinstance(metric, Result):
        raise TypeError("compare takes its results as one argument. Put them in a list: compare([first, second]).")
    metrics, estimators = [one_of(METRICS, name, "metric") for name in distinct(metric, "metric")], distinct(of, "of")
    of_errors = metrics[0] in ERRORS
    if not set(metrics) <= set(ERRORS if of_errors else EPISODES):
        raise ValueError("Errors are of an estimator and episodes are not, so they share no rows. Compare them apart.")
    if (episodes if of_errors else target) is not None:
        unused = "episodes" if of_errors else "target"
        raise ValueError(
            f"{unused} has no bearing on the metric {metrics[0]!r}. Leave it out, or give another metric=."
        )
    everyone = named(results, where)
    baseline = baseline_among(everyone, versus)
    truths = {one.name: target_of(one.result, target) for one in everyone if of_errors}
    rows = []
    for name in metrics:
        scores = {
            one.name: final_errors(one, name, estimators, truths[one.name])
            if of_errors
            else episode_means(one, name, episodes)
            for one in everyone
        }
        rows += [row | {"metric": name} for one in everyone for row in rows_of(one, baseline, scores)]
    table = pd.DataFrame(rows)
    table = table[[*(name for name in table if name not in NUMBERS), *NUMBERS]]
    warn_unless_paired(everyone, baseline)
    for note in (gaps := missing_notes(table, of_errors)):
        warn(note)
    return Comparison(table, (*setting_notes(everyone, baseline, truths), *gaps))


def distinct(given: Names, name: str) -> list[str]:
    listed = list(given) if isinstance(given, list | tuple) else [given]
    if not listed:
        raise ValueError(f"{name} is empty. Give at least one, or leave it out.")
    return [item for place, item in enumerate(listed) if item not in listed[:place]]


def final_errors(one: Named, metric: str, estimators: list[str], truth: xr.DataArray) -> list[Series]:
    found = [
        series
        for of in estimators
        for series in error_series(one.result, of, metric=metric, truth=truth, where=one.where)
    ]
    if not found:
        raise ValueError(f"Extrapolation needs two constant stepsizes, and {one.name} lacks them. Run it with two.")
    return found


def episode_means(one: Named, metric: str, episodes: slice | None) -> list[Series]:
    if not isinstance(episodes, slice | range | None):
        raise TypeError(f"episodes is {episodes!r}. Give a slice, such as slice(400, 500), or slice(-100, None).")
    chosen = slice(None) if episodes is None else slice(episodes.start, episodes.stop, episodes.step)
    found = []
    for series in episode_series(one.result, metric, one.where):
        values, count = series.values.isel(episode=chosen), series.values.sizes["episode"]
        if not values.size or (chosen.stop or 0) > count:
            raise ValueError(f"episodes is {episodes!r}, and {one.name} recorded {count:,}. Choose among those.")
        found.append(series._replace(values=values.mean("episode", skipna=False)))
    return found


def rows_of(one: Named, baseline: Named, scores: dict[str, list[Series]]) -> list[dict[str, object]]:
    """One result's rows of the table."""
    rows, candidates, kind = [], scores[baseline.name], pairing(one, baseline).kind
    for series in scores[one.name]:
        runs = by_run(series, one.study)
        mean, error = mean_and_error(runs)
        row = {"result": one.name, "curve": series.label, "estimator": series.estimator, "alpha": series.alpha}
        row |= {column_name(name): value for name, value in series.variant.values.items()}
        row |= {"runs": len(runs), "missing": int(runs.isna().values.sum()), "mean": mean.item(), "se": error.item()}
        row |= {"versus": "", "difference": np.nan, "difference_se": np.nan, "pairing": ""}
        other = candidates[0] if len(scores) == 1 else counterpart(series, candidates)
        if other is not series:
            difference, error = difference_and_error(runs, by_run(other, baseline.study))
            versus = other.label if one is baseline else joined(baseline.name, counterpart_label(series, other))
            row |= {"versus": versus, "difference": difference.item(), "difference_se": error.item(), "pairing": kind}
        rows.append(row)
    return rows


def missing_notes(table: pd.DataFrame, of_errors: bool) -> list[str]:
    cause = (
        "diverged, or its target is NaN. result.diverged marks the runs that diverged."
        if of_errors
        else "did not end every episode. Give more steps, or choose earlier episodes=."
    )
    rows = table[table.missing > 0].drop_duplicates(["result", "curve"])
    return [
        f"{row.result} ({row.curve}) has no mean: {counted(row.missing, 'run')} {cause}" for row in rows.itertuples()
    ]


def setting_notes(everyone: list[Named], baseline: Named, truths: dict[str, xr.DataArray]) -> list[str]:
    """How the runs are paired, and what else differs between a result and the baseline."""
    others = [one for one in everyone if one is not baseline]
    pairings = [pairing(one, baseline) for one in others or everyone]
    subject = f"Differences are from {baseline.name}." if others else "Differences are from the first row."
    notes = [f"Means over runs ± standard errors. {subject}", *(found.note for found in pairings if found.note)]
    if all(found.kind == "transitions" for found in pairings):
        notes.append("Runs are paired, on common transitions.")
    if any(len(one.study.runs) == 1 for one in everyone):
        notes.append("One run gives no standard error.")
    for one in others if truths else ():
        both = f"{one.name} and {baseline.name}"
        if (one.study.steps, one.study.burn_in) != (baseline.study.steps, baseline.study.burn_in):
            notes.append(f"{both} differ in their steps or their burn-in.")
        if not same_target(truths[one.name], truths[baseline.name], one.study.learned, baseline.study.learned):
            notes.append(f"{both} are measured from different targets, or over different entries.")
    return list(dict.fromkeys(notes))


def same_target(
    first: xr.DataArray, second: xr.DataArray, entries: NDArray[np.bool_], other_entries: NDArray[np.bool_]
) -> bool:
    """Whether two targets agree wherever errors are counted, at every swept value."""
    if not np.array_equal(entries, other_entries):
        return False
    tables = np.concatenate([truth.values[..., entries].reshape(-1, entries.sum()) for truth in (first, second)])
    return first.equals(second) or np.allclose(tables, tables[0], rtol=1e-6, atol=1e-9)
