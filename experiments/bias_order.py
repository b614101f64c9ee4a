from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import jaxq

from .claims import Claim, Tables, measure
from .panels import panels
from .problems import clear_gap
from .statistics import Simulate, bias_norm, order, stationary_errors

TITLE = "The order of the bias, and where extrapolation hurts"
CAPTION = (
    "The long-run bias of TA, and of RR from α and 2α. To cancel noise, each run is measured from the "
    "solution of its own empirical MDP. Below about 10⁻⁴ the points are noise all the same."
)
BEND = "The bias bends away from αB once noise changes which action looks best, and there it is no power of α."
CLAIMS = {
    "first": Claim(
        "TA's bias is of order α.", "Zhang and Xie, Corollary 2", "The order in α of TA's bias", 0.8, 1.2, failure=BEND
    ),
    "second": Claim(
        "RR's bias is of order α² or higher.",
        "Zhang and Xie, Corollary 3",
        "The order in α of RR's bias",
        low=1.7,
        failure="RR cancels only the part of the bias that is in proportion to α. What it leaves is of order α² "
        "only at smaller stepsizes, or is too small to tell from noise.",
    ),
    "helps": Claim(
        "RR has less bias than TA.",
        "Zhang and Xie, Corollary 3",
        "The ratio of RR's bias to TA's at the same α",
        high=1,
        failure="RR assumes that doubling α doubles the bias. Where the bias grows much faster than that, RR "
        "overshoots.",
    ),
}
FULL = {"steps": 2 * 10**7, "runs": 256}
QUICK = {"steps": 10**5, "runs": 8}
ALPHAS = np.array([0.4 / 2**k for k in range(7, -1, -1)])
RANGES = {"α from 0.003125 to 0.00625": slice(0, 2), "α from 0.05 to 0.2": slice(4, 7)}


def compute(simulate: Simulate, *, steps: int, runs: int) -> Tables:
    def measured_order(span: slice) -> Any:
        return lambda x: order(ALPHAS[span], bias_norm(x[:, span]))

    curves, measures = [], []
    for mdp in (jaxq.envs.gridworld_1x3(), clear_gap()):
        ta = stationary_errors(simulate, mdp, ALPHAS.tolist(), steps=steps, runs=runs)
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
        ax.set(title=problem, xlabel=r"stepsize $\alpha$", ylabel=r"$\ell_1$ norm of the bias")
        ax.legend()
    return figure
