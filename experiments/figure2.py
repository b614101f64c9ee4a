from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import jaxq

from .claims import Claim, Tables, measure
from .layout import panels
from .measuring import Simulate
from .problems import grids

TITLE = "Figure 2: normality of averages"
CAPTION = (
    "The density of n^(−1/2)·Σφ(q_k), with φ = ‖q − q*‖∞, under its fitted normal. W₁ is their Wasserstein distance in "
    "standard deviations; sampling alone gives about 0.04 with 1,000 runs. The first two columns have α = 0.4."
)
SOURCE = "Zhang and Xie, Section 5"
SHIFT = "The distance between the two means, in standard deviations"
CLAIMS = {
    "early": Claim("The initialisation shows at n = 2,000.", SOURCE, SHIFT, low=0.5),
    "late": Claim("The initialisation is negligible at a large n.", SOURCE, SHIFT, high=0.5),
    "normal": Claim("At a large n the distribution is about normal.", SOURCE, "W₁ from the fitted normal", high=0.1),
    "mean": Claim("A larger stepsize gives a larger mean.", SOURCE, "The ratio of the means at α = 0.4 and 0.2", low=1),
}
FULL = {"steps": 4 * 10**6, "runs": 1000}
QUICK = {"steps": 10**4, "runs": 100}
EARLY = 2000
STARTS = {"q₀ = q*": 1.0, "q₀ = 1.2 q*": 1.2}


def compute(simulate: Simulate, steps: int, runs: int) -> Tables:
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
            totals = simulate(mdp, alphas, steps, runs, **options).test_sum_at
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
        jaxq.plots.sum_density(table, ax).set_title(str(panel))
    return figure
