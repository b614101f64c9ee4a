import warnings
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import special

import jaxq

from .claims import Claim, Measure, Tables
from .layout import draw_shared_legend, panels
from .measuring import Floats, Simulate, limit_matrix
from .problems import clear_gap, grids, title

TITLE = "The coverage of 95% intervals"
CAPTION = (
    "The share of intervals marked reliable, and how often those cover q*, with two standard errors. Batch methods are "
    "drawn at α = 0.0125. Width is relative to the limit covariance. Standard errors are over runs."
)
CLEAR = "With a clear action gap, from 10⁶ steps,"
CLAIMS = {
    "share": Claim(f"{CLEAR} most default intervals are reliable.", "jaxq", "The share marked reliable", low=0.8),
    "covers": Claim(f"{CLEAR} they cover as stated.", "jaxq", "Their coverage", 0.93, 0.97),
    "width": Claim(f"{CLEAR} they are tight.", "jaxq", "Their width over that from the limit covariance", high=1.2),
    "everywhere": Claim(
        "Default intervals marked reliable cover at any length, ties included.",
        "jaxq",
        "The least, over lengths, of their coverage plus two standard errors",
        low=0.93,
    ),
}
SHOWN = "coverage"
METHODS = ("plug_in", "bootstrap", "batch_means", "batch_means_rr", "random_scaling")
FULL = {"lengths": (10**4, 10**5, 10**6, 10**7), "runs": 400, "clear_runs": 3000, "problems": 7}
REPORT = FULL | {"lengths": (10**4, 10**5, 10**6)}
QUICK = {"lengths": (10**4,), "runs": 8, "clear_runs": 8, "problems": 1}
STEPSIZES = [0.0125, 0.1, jaxq.stepsizes.polynomial(2 / 3, 50, 354)]


def cases() -> list[tuple[jaxq.MDP, bool]]:
    """Each problem, and whether its gap is clear."""
    line, grid, lake = grids()
    small_gaps = jaxq.envs.random_mdp(5, 3, 0.9, seed=30), jaxq.envs.random_mdp(10, 4, 0.95, seed=31)
    return [
        (line, True),
        (clear_gap(200), True),
        *((mdp, False) for mdp in (grid, lake, jaxq.envs.frozen_lake(), *small_gaps)),
    ]


def share(name: str, part: Floats, whole: Floats) -> dict[str, float]:
    """A ratio of sums over (run, …), with a standard error that allows for dependence within a run."""
    top, bottom = (np.where(whole, values, 0).reshape(len(whole), -1).sum(1) for values in (part, whole))
    if not bottom.any():
        return {name: np.nan, f"{name}_se": np.nan}
    ratio = top.sum() / bottom.sum()
    return {name: ratio, f"{name}_se": np.sqrt(((top - ratio * bottom) ** 2).sum()) / bottom.sum()}


def cells(result: Any, method: str) -> list[dict[str, Any]]:
    mdp, found = result.mdp, jaxq.confidence_interval(result, method=method)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", jaxq.theory.TheoryWarning)  # under ties it is only a yardstick
        limit = 2 * special.ndtri(0.975) * np.sqrt(limit_matrix(mdp).diagonal() / result.steps).reshape(mdp.shape)
    exact, live, rows = jaxq.solve(mdp).q.values, result.last.notnull().values[:, 0], []
    learns = method not in METHODS[:2]
    for i, stepsize in enumerate(STEPSIZES[: 2 if method == "batch_means_rr" else 3 if learns else 1]):
        lower, upper, reliable = (part.values[:, i] for part in (found.lower, found.upper, found.reliable))
        covers = (lower <= exact) & (exact <= upper)
        rows.append(
            {"problem": title(mdp), "steps": result.steps, "runs": len(live), "method": method}
            | {"stepsize": str(stepsize) if learns else ""}
            | share("reliable", reliable, live)
            | share("coverage", covers, reliable)
            | share("coverage_of_all", covers, live)
            | share("width", (upper - lower) / limit, np.isfinite(upper))
        )
    return rows


def compute(simulate: Simulate, lengths: tuple[int, ...], runs: int, clear_runs: int, problems: int) -> Tables:
    rows, measures = [], []
    for seed, (mdp, clear) in enumerate(cases()[:problems]):
        least = []
        for steps in lengths:
            result = simulate(mdp, STEPSIZES, steps, runs, seed, record="last")
            # Telling 95% from 93% takes more runs, which only the default method gets.
            judged = clear and steps >= 10**6
            (default,) = cells(
                simulate(mdp, 0.1, steps, clear_runs, seed, record="last") if judged else result, METHODS[0]
            )
            rows += [default, *(row for method in METHODS[1:] for row in cells(result, method))]
            least.append(default["coverage"] + 2 * default["coverage_se"])
            for claim, column in (
                {"share": "reliable", "covers": "coverage", "width": "width"}.items() if judged else ()
            ):
                measures.append(
                    Measure(claim, f"{title(mdp)}, {steps:,} steps", default[column], default[f"{column}_se"])
                )
        measures.append(Measure("everywhere", title(mdp), np.fmin.reduce(least), 0))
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
