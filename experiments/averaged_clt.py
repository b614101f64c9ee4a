from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import jaxq
from jaxq.stepsizes import polynomial

from .claims import Claim, Tables, measure
from .panels import panels
from .statistics import Floats, Simulate, distance_from_limit, entries, limit_matrix, log_steps, order

TITLE = "The central limit theorem for diminishing stepsizes"
CAPTION = (
    "The scaled error K^(−1/2)·Σ(q_k − q*) after K steps on the 1×3 Gridworld from q₀ = 0, against the normal "
    "law that theory gives. W₁ is a mean over pairs. The floor is the W₁ of as many exact normal draws. The "
    "histograms are of the first pair."
)
START = (
    "The stepsize falls before the start is forgotten, so the average is still far from its limit at this K. "
    "A larger scale for the stepsize shortens that wait."
)
CLAIMS = {
    "rate": Claim(
        "The distance from the normal law falls at least as fast as K^(−1/6).",
        "Liu, Corollary 5",
        "The order in K of W₁, from K/100 to K,",
        high=-1 / 6,
        failure="The bound is for much larger K. Until the start is forgotten, its effect on the scaled average "
        "can grow.",
    ),
    "normal": Claim(
        "The scaled average is close to its limiting normal law.",
        "Liu, Theorem 4",
        "W₁ at the last K",
        high=0.15,
        failure=START,
    ),
    "covariance": Claim(
        "The scaled average has the covariance A⁻¹ΣA⁻ᵀ.",
        "Liu, Theorem 4",
        "The relative distance of the sample covariance from A⁻¹ΣA⁻ᵀ",
        high=0.2,
        failure="A⁻¹ΣA⁻ᵀ is the covariance near q*, and it is no guide while the iterates are still on their way "
        "there.",
    ),
}
FULL = {"steps": 10**7, "runs": 2000}
QUICK = {"steps": 10**5, "runs": 50}
SCHEDULES = [polynomial(2 / 3, 20, 90), polynomial(2 / 3, 10, 32), polynomial(2 / 3)]


def compute(simulate: Simulate, *, steps: int, runs: int) -> Tables:
    mdp = jaxq.envs.gridworld_1x3()
    limit, at = limit_matrix(mdp), log_steps(steps // 10**4, steps, 13)
    sums = simulate(mdp, SCHEDULES, steps, runs=runs, at=at, record="partial_sum").partial_sum_at
    scaled = entries((sums - sums.step * jaxq.solve(mdp).q) / np.sqrt(sums.step), mdp)

    def distances(samples: Floats) -> Any:
        return [distance_from_limit(x, limit) for x in samples.swapaxes(0, 1)]

    def covariance_miss(samples: Floats) -> Any:
        return np.linalg.norm(np.cov(samples.T) - limit) / np.linalg.norm(limit)

    floor = np.mean(distances(np.random.default_rng(0).multivariate_normal(np.zeros(len(limit)), limit, (runs, 50))))
    curves, histograms, measures = [], [], []
    for case, own in zip(map(str, SCHEDULES), scaled.swapaxes(0, 1), strict=True):
        misses = [covariance_miss(x) for x in own.swapaxes(0, 1)]
        curves.append({"schedule": case, "step": at, "distance": distances(own), "floor": floor, "covariance": misses})
        histograms.append({"schedule": case, "value": own[:, -1, 0], "sd": np.sqrt(limit[0, 0])})
        measures += [
            measure("rate", case, lambda x: order([1, 100], distances(x)), own[:, [-7, -1]]),
            measure("normal", case, lambda x: distance_from_limit(x, limit), own[:, -1]),
            measure("covariance", case, covariance_miss, own[:, -1]),
        ]
    return {
        "curves": pd.concat(map(pd.DataFrame, curves)),
        "histograms": pd.concat(map(pd.DataFrame, histograms)),
        "measures": pd.DataFrame(measures),
    }


def draw(tables: Tables) -> Figure:
    figure, axes = panels(2, 3)
    for position, (case, table) in enumerate(tables["curves"].groupby("schedule", sort=False)):
        for ax, column in zip(axes[0], ("distance", "covariance"), strict=False):
            ax.loglog(
                table.step, table[column], label=jaxq.plots.typeset(case), **jaxq.plots.stepsize_style(np.nan, position)
            )
        samples = tables["histograms"][tables["histograms"].schedule == case]
        jaxq.plots.average_histogram(samples, axes[1, position]).set_title(r"$\alpha_k$ = " + jaxq.plots.typeset(case))
    axes[0, 0].axhline(table.floor.iloc[0], color="C0", linewidth=0.8, label="sampling floor")
    axes[0, 0].set(xlabel="steps $K$", ylabel="$W_1$ in standard deviations", title="Distance from the normal")
    axes[0, 1].set(
        xlabel="steps $K$", ylabel="relative Frobenius distance", title=r"Covariance against $A^{-1}\Sigma A^{-\top}$"
    )
    axes[0, 2].axis("off")
    axes[0, 2].legend(*axes[0, 0].get_legend_handles_labels(), loc="center left")
    return figure
