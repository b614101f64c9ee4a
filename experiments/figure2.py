from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import jaxq

from .claims import Claim, Tables, measure
from .panels import panels
from .problems import grids
from .statistics import Simulate

TITLE = "Figure 2: normality of averages"
CAPTION = (
    "The density over runs of n^(−1/2)·Σφ(q_k), where φ = ‖q − q*‖∞ is summed over n steps, under its fitted "
    "normal law. Sampling alone gives a W₁ of about 0.04 with 1,000 runs. The first two columns have α = 0.4. "
    "In the third, the axis is cut at // between the two stepsizes, and has the same scale on both sides."
)
SOURCE = "Zhang and Xie, Section 5"
SHIFT = "The distance between the means from the two starts, in standard deviations,"
CLAIMS = {
    "early": Claim("The start still shows after n = 2,000 steps.", SOURCE, SHIFT, low=0.5),
    "late": Claim("The start is forgotten at a large n.", SOURCE, SHIFT, high=0.5),
    "normal": Claim(
        "At a large n the sum of the errors is about normal.", SOURCE, "W₁ from the fitted normal law", high=0.1
    ),
    "mean": Claim(
        "A larger stepsize gives a larger mean error.", SOURCE, "The ratio of the mean at α = 0.4 to that at 0.2", low=1
    ),
}
FULL = {"steps": 4 * 10**6, "runs": 1000}
QUICK = {"steps": 10**4, "runs": 100}
EARLY = 2000
REACH = 4.2  # the standard deviations shown on each side of a mean, where the axis is cut
STARTS = {"q₀ = q*": 1.0, "q₀ = 1.2 q*": 1.2}


def compute(simulate: Simulate, *, steps: int, runs: int) -> Tables:
    def shift(first: Any, second: Any) -> float:
        return abs(first.mean() - second.mean()) / np.sqrt((first.var() + second.var()) / 2)

    frames, measures = [], []
    for mdp in grids():
        sums = {}
        for start, factor in STARTS.items():
            alphas = [0.4, 0.2] if factor == 1 else [0.4]
            options = {
                "q0": factor * jaxq.solve(mdp).q,
                "at": [EARLY, steps],
                "record": (),
                "test_function": "sup_error",
            }
            totals = simulate(mdp, alphas, steps, runs=runs, **options).test_sum_at
            sums[start] = (totals / np.sqrt(totals.step)).values
        optimal, high = sums.values()
        for column, (claim, n) in enumerate((("early", EARLY), ("late", steps))):
            measures.append(measure(claim, mdp.name, shift, optimal[:, 0, column], high[:, 0, column]))
            for start, values in sums.items():
                frames.append(
                    {"panel": f"{mdp.name}, n = {n:,}", "curve": start, "alpha": 0.4, "value": values[:, 0, column]}
                )
        for place, alpha in ((1, 0.2), (0, 0.4)):
            values = optimal[:, place, 1]
            measures.append(measure("normal", f"{mdp.name}, α = {alpha}", jaxq.plots.numbers.normal_distance, values))
            frames.append(
                {"panel": f"Two stepsizes, {mdp.name}", "curve": f"α = {alpha}", "alpha": alpha, "value": values}
            )
        measures.append(measure("mean", mdp.name, lambda x: x[:, 0].mean() / x[:, 1].mean(), optimal[..., 1]))
    return {"samples": pd.concat(map(pd.DataFrame, frames)), "measures": pd.DataFrame(measures)}


def draw(tables: Tables) -> Figure:
    figure, axes = panels(3, 3)
    for ax, (panel, table) in zip(axes.flat, tables["samples"].groupby("panel", sort=False), strict=True):
        (draw_apart if table.alpha.nunique() > 1 else jaxq.plots.sum_density)(table, ax)
        ax.set_title(str(panel))
        handles, labels = ax.get_legend_handles_labels()
        ax.legend(handles, [label.replace("q₀", "$q_0$").replace("q*", "$q^*$") for label in labels], loc="upper right")
    return figure


def draw_apart(table: pd.DataFrame, ax: Axes) -> None:
    """Two densities whose means lie many standard deviations apart, on an axis with the gap between them cut out."""
    low, high = (rows.value for _, rows in table.groupby("alpha"))
    reach = max(max(REACH * values.std(), abs(values - values.mean()).max()) for values in (low, high))
    start, end = low.mean() + reach, high.mean() - reach
    if not end > start:
        jaxq.plots.sum_density(table, ax)
        return
    cut = end - start
    jaxq.plots.sum_density(table.assign(value=table.value - cut * (table.alpha == table.alpha.max())), ax)
    ax.set_xlim(start - 2 * reach, start + 2 * reach)
    digits = -int(np.floor(np.log10(reach / 4)))  # a tick on each side of each mean, as round as their spacing allows
    ticks = np.add.outer([low.mean(), high.mean()], [-0.45 * reach, 0.45 * reach]).round(digits)
    ax.set_xticks((ticks - [[0], [cut]]).ravel(), [f"{tick:g}" for tick in ticks.flat])
    ax.text(0.5, 0, "//", transform=ax.transAxes, ha="center", va="center", bbox={"color": "white", "pad": 0})
