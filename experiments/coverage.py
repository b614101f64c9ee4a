from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import special

import jaxq

from .claims import Claim, Measure, Tables
from .panels import draw_shared_legend, panels
from .problems import clear_gap, grids, title
from .statistics import Floats, Simulate, visitable

TITLE = "The coverage of 95% intervals"
CAPTION = (
    "The share of intervals marked reliable, and how often those cover q*, with two standard errors. Batch methods are "
    "drawn at α = 0.0125. Width is relative to the limit covariance, with ties frozen. "
    "Standard errors are over runs."
)
CLEAR = "With a clear action gap, from 10⁶ steps,"
CLAIMS = {
    "share": Claim(f"{CLEAR} most default intervals are reliable.", "jaxq", "The share marked reliable", low=0.8),
    "covers": Claim(f"{CLEAR} they cover as stated.", "jaxq", "Their coverage", 0.93, 0.97),
    "width": Claim(f"{CLEAR} they are tight.", "jaxq", "Their width over that from the limit covariance", high=1.2),
    "everywhere": Claim(
        "Default intervals marked reliable cover at any length, ties included.",
        "jaxq",
        "Their coverage",
        low=0.93,
    ),
}
SHOWN = "coverage"
FULL = {"lengths": (10**4, 10**5, 10**6, 10**7), "runs": 400, "clear_runs": 3000, "problems": 7}
REPORT = FULL | {"lengths": (10**4, 10**5, 10**6)}
QUICK = {"lengths": (10**4,), "runs": 8, "clear_runs": 8, "problems": 1}
STEPSIZES = [0.0125, 0.1, jaxq.stepsizes.polynomial(2 / 3, 50, 354)]
# The stepsizes at which each method is measured. The first two use only the transitions.
METHODS: dict[str, list[Any]] = {
    "plug_in": [""],
    "bootstrap": [""],
    "batch_means": STEPSIZES,
    "batch_means_rr": STEPSIZES[:2],
    "random_scaling": STEPSIZES,
}
DEFAULT = "plug_in"
CLEAR_FROM = 10**6
CLEAR_COLUMNS = {"share": "reliable", "covers": "coverage", "width": "width"}  # the claims about a clear gap


def cases() -> list[tuple[jaxq.MDP, bool]]:
    """Each problem, and whether its gap is clear."""
    line, grid, lake = grids()
    small_gaps = jaxq.envs.random_mdp(5, 3, 0.9, seed=30), jaxq.envs.random_mdp(10, 4, 0.95, seed=31)
    return [
        (line, True),
        (clear_gap(200), True),
        *((mdp, False) for mdp in (grid, lake, jaxq.envs.frozen_lake(), *small_gaps)),
    ]


def mean_where(name: str, values: Floats, chosen: Floats) -> dict[str, float]:
    """The mean of the chosen entries of (run, …), with a standard error that allows for dependence within a run."""
    sums, counts = (np.where(chosen, part, 0).reshape(len(chosen), -1).sum(1) for part in (values, chosen))
    if not counts.any():
        return {name: np.nan, f"{name}_se": np.nan}
    mean = sums.sum() / counts.sum()
    return {name: mean, f"{name}_se": np.sqrt(((sums - mean * counts) ** 2).sum()) / counts.sum()}


def share_where(name: str, hits: Floats, chosen: Floats) -> dict[str, float]:
    """`mean_where` of zeros and ones, with a standard error of at least 1/n for n runs with a chosen entry.

    Runs that all agree have no spread, yet they bound the chance of the other outcome only by about 3/n.
    """
    found, runs = mean_where(name, hits, chosen), chosen.reshape(len(chosen), -1).any(1).sum()
    return found | {f"{name}_se": np.maximum(found[f"{name}_se"], 1 / max(runs, 1))}


def coverage_rows(result: Any, method: str) -> list[dict[str, Any]]:
    """How one method's intervals did: a row for each stepsize, or one row if they do not depend on it."""
    mdp, found = result.mdp, jaxq.confidence_interval(result, method=method)
    yardstick = jaxq.theory.limit_covariance(mdp, ties="frozen").values.diagonal()  # for the width alone
    limit = 2 * special.ndtri(0.975) * np.sqrt(yardstick / result.steps).reshape(mdp.shape)
    exact, rows = jaxq.solve(mdp).q.values, []
    for i, stepsize in enumerate(METHODS[method]):
        lower, upper, reliable = (part.values[:, i] for part in (found.lower, found.upper, found.reliable))
        everything, width = np.broadcast_to(visitable(mdp), reliable.shape), (upper - lower) / limit
        # An interval may be missing only if it is marked not reliable.
        covers = np.where(reliable & np.isnan(upper - lower), np.nan, (lower <= exact) & (exact <= upper))
        rows.append(
            {"problem": title(mdp), "steps": result.steps, "runs": len(reliable), "method": method}
            | {"stepsize": str(stepsize)}
            | share_where("reliable", reliable, everything)
            | share_where("coverage", covers, reliable)
            | share_where("coverage_of_all", covers, everything)
            | mean_where("width", width, np.isfinite(upper) | reliable)
        )
    return rows


def compute(simulate: Simulate, *, lengths: tuple[int, ...], runs: int, clear_runs: int, problems: int) -> Tables:
    rows, measures = [], []
    for seed, (mdp, clear) in enumerate(cases()[:problems]):
        for steps in lengths:
            result = simulate(mdp, STEPSIZES, steps, runs=runs, seed=seed, record="last")
            # Telling 95% from 93% takes more runs, which only the default method gets.
            closely = clear and steps >= CLEAR_FROM
            larger = simulate(mdp, 0.1, steps, runs=clear_runs, seed=seed, record="last") if closely else result
            (default,) = coverage_rows(larger, DEFAULT)
            rows += [default, *(row for name in METHODS if name != DEFAULT for row in coverage_rows(result, name))]
            case = f"{title(mdp)}, {steps:,} steps" + (" (no interval is reliable)" if default["reliable"] == 0 else "")
            for claim, column in (CLEAR_COLUMNS if closely else {}).items():
                measures.append(Measure(claim, case, default[column], default[f"{column}_se"]))
            measures.append(Measure("everywhere", case, default["coverage"], default["coverage_se"]))
    return {"coverage": pd.DataFrame(rows), "measures": pd.DataFrame(measures)}


def draw(tables: Tables) -> Figure:
    table = tables["coverage"]
    problems = table[table.stepsize.isna() | (table.stepsize.astype(str) == "0.0125")].groupby("problem", sort=False)
    columns = min(4, len(problems))
    figure, axes = panels(2 * -(-len(problems) // columns), columns)
    for place, (problem, rows) in enumerate(problems):
        top, bottom = axes[2 * (place // columns) :][:2, place % columns]
        for i, (method, own) in enumerate(rows.groupby("method", sort=False)):
            look = {"marker": "osD^v"[i], "label": method, "color": "k" if i == 0 else f"C{i}", "linewidth": 0.9}
            apart = own.steps * 1.15 ** (i - 2)  # so that equal values do not hide each other
            top.plot(apart, own.reliable, **look)
            bottom.errorbar(apart, own.coverage, 2 * own.coverage_se, **look)
        bottom.axhline(0.95, color="grey", linewidth=0.6)
        lowest = min(0.8, rows.coverage.min() - 0.05)
        span = rows.steps.min() / 2, rows.steps.max() * 2
        top.set(title=problem, xscale="log", xlim=span, ylabel="share reliable", ylim=(-0.05, 1.05))
        bottom.set(xscale="log", xlim=span, xlabel="steps", ylabel="their coverage", ylim=(lowest, 1.01))
    for ax in axes.flat:
        ax.set_visible(ax.has_data())
    draw_shared_legend(figure, 5)
    return figure
