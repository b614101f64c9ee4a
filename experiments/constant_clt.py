import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import jaxq

from .brownian import TIMES, brownian_claims, compare, draw_comparison
from .claims import Claim, Tables, measure
from .panels import panels
from .statistics import Simulate, entries, limit_matrix

TITLE = "The central limit theorem at a constant stepsize"
CAPTION = (
    "Partial sums Y on the 1×3 Gridworld after a burn-in, about their mean over all runs. The paths are of the first "
    "pair at α = 0.1."
)
SOURCE = "Zhang and Xie, Theorem 2"
CLAIMS = {
    "normal": Claim("The average is normal.", SOURCE, "W₁ from the fitted normal law, as a mean over pairs,", high=0.1),
    **brownian_claims(SOURCE),
    "own": Claim(
        "The average's covariance is the stepsize's own, not that of diminishing stepsizes.",
        SOURCE,
        "The ratio of the scaled average's variance to Liu's A⁻¹ΣA⁻ᵀ, each summed over pairs,",
        high=0.9,
    ),
}
FULL = {"steps": 10**6, "runs": 4000}
QUICK = {"steps": 2 * 10**4, "runs": 50}
ALPHAS, BURN_IN = [0.1, 0.2, 0.4], 10**4


def compute(simulate: Simulate, *, steps: int, runs: int) -> Tables:
    mdp = jaxq.envs.gridworld_1x3()
    at = BURN_IN + (TIMES * steps).round().astype(int)
    sums = entries(
        simulate(mdp, ALPHAS, at[-1], runs=runs, q0=jaxq.solve(mdp).q, at=at, record="partial_sum").partial_sum_at, mdp
    )
    sums = sums - sums[:, :, :1]
    paths = (sums - TIMES[:, None] * sums[:, :, -1:].mean(0)) / np.sqrt(steps)
    liu, measures, parts = limit_matrix(mdp).trace(), [], []
    for alpha, own in zip(ALPHAS, paths.swapaxes(0, 1), strict=True):
        case = f"α = {alpha}"
        found, tables = compare(case, own, None)
        normal = measure("normal", case, lambda x: np.mean([*map(jaxq.plots.numbers.normal_distance, x.T)]), own[:, -1])
        measures += [*found, normal, measure("own", case, lambda x: x.var(0).sum() / liu, own[:, -1])]
        parts.append(tables)
    return {name: pd.concat([part[name] for part in parts]) for name in parts[0]} | {"measures": pd.DataFrame(measures)}


def draw(tables: Tables) -> Figure:
    figure, axes = panels(1, 3)
    jaxq.plots.partial_sum_paths(tables["paths"].query("case == 'α = 0.1'"), axes[0, 0]).set_title("Paths")
    draw_comparison(tables, list(axes[0, 1:]), {f"α = {alpha}": jaxq.plots.stepsize_style(alpha) for alpha in ALPHAS})
    return figure
