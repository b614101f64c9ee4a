import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import jaxq

from .brownian import TIMES, brownian_claims, compare, draw_comparison
from .claims import Tables
from .panels import panels
from .statistics import Simulate, entries, limit_matrix

TITLE = "The functional central limit theorem for diminishing stepsizes"
CAPTION = (
    "Partial sums Y of q − q* on the 1×3 Gridworld from q₀ = q*, beside Brownian motion with the exact covariance "
    "A⁻¹ΣA⁻ᵀ."
)
CLAIMS = brownian_claims("Liu, Theorem 6")
FULL = {"steps": 4 * 10**6, "runs": 3000}
QUICK = {"steps": 2 * 10**4, "runs": 50}
SCHEDULE = jaxq.stepsizes.polynomial(2 / 3, scale=20, offset=90)


def compute(simulate: Simulate, *, steps: int, runs: int) -> Tables:
    mdp = jaxq.envs.gridworld_1x3()
    exact, at = jaxq.solve(mdp).q, (TIMES * steps).round().astype(int)
    sums = simulate(mdp, SCHEDULE, steps, runs=runs, q0=exact, at=at, record="partial_sum").partial_sum_at
    paths = entries(sums - sums.step * exact, mdp)[:, 0] / np.sqrt(steps)
    measures, tables = compare(str(SCHEDULE), paths, limit_matrix(mdp).diagonal())
    return tables | {"measures": pd.DataFrame(measures)}


def draw(tables: Tables) -> Figure:
    figure, axes = panels(1, 3)
    jaxq.plots.partial_sum_paths(tables["paths"], axes[0, 0]).set_title("Paths of the first pair")
    draw_comparison(tables, list(axes[0, 1:]), {str(SCHEDULE): jaxq.plots.stepsize_style(np.nan, 1)})
    return figure
