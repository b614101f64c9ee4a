from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import jaxq

from .claims import Claim, Tables, measure
from .layout import panels
from .measuring import Simulate, bias_norm, order, stationary_errors
from .problems import clear_gap

TITLE = "The order of the bias, and where extrapolation hurts"
CAPTION = (
    "The stationary bias of TA, and of RR from α and 2α, measured with a control variate. Below about 10⁻⁴ the points"
    " are noise."
)
CLAIMS = {
    "first": Claim("TA's bias is of order α.", "Zhang and Xie, Corollary 2", "Its order in α", 0.8, 1.2),
    "second": Claim("RR's bias is of order α² or higher.", "Zhang and Xie, Corollary 3", "Its order in α", low=1.7),
    "helps": Claim(
        "RR has less bias than TA.", "Zhang and Xie, Corollary 3", "RR's bias over TA's at the same α", high=1
    ),
}
FULL = {"steps": 2 * 10**7, "runs": 256}
QUICK = {"steps": 10**5, "runs": 8}
ALPHAS = np.array([0.4 / 2**k for k in range(7, -1, -1)])
RANGES = {"α from 0.003125 to 0.00625": slice(0, 2), "α from 0.05 to 0.2": slice(4, 7)}


def compute(simulate: Simulate, steps: int, runs: int) -> Tables:
    def measured_order(span: slice) -> Any:
        return lambda x: order(ALPHAS[span], bias_norm(x[:, span]))

    curves, measures = [], []
    for mdp in (jaxq.envs.gridworld_1x3(), clear_gap()):
        ta = stationary_errors(simulate, mdp, ALPHAS.tolist(), steps, runs)
        rr = 2 * ta[:, :-1] - ta[:, 1:]
        curves.append({"problem": mdp.name, "alpha": ALPHAS, "TA": bias_norm(ta), "RR": [*bias_norm(rr), np.nan]})
        for name, span in RANGES.items():
            case = f"{mdp.name}, {name}"
            measures += [
                measure("first", case, measured_order(span), ta),
                measure("second", case, measured_order(span), rr),
            ]
        for i, alpha in enumerate(ALPHAS[:-1]):
            case = f"{mdp.name}, α = {alpha:g}"
            measures.append(measure("helps", case, lambda x, y: bias_norm(x) / bias_norm(y), rr[:, i], ta[:, i]))
    return {"bias": pd.concat(map(pd.DataFrame, curves)), "measures": pd.DataFrame(measures)}


def draw(tables: Tables) -> Figure:
    figure, axes = panels(1, 2)
    for ax, (problem, table) in zip(axes.flat, tables["bias"].groupby("problem", sort=False), strict=True):
        ax.loglog(table.alpha, table.TA, "ko-", label="TA")
        ax.loglog(table.alpha, table.RR, "ks--", markerfacecolor="white", label="RR")
        ax.set(title=problem, xlabel="stepsize α", ylabel="ℓ1 norm of the bias")
        ax.legend()
    return figure
