from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.linalg import solve_continuous_lyapunov

import jaxq
from jaxq import theory
from jaxq.stepsizes import by_visits, polynomial

from .claims import Claim, Measure, Tables, measure
from .panels import draw_shared_legend, panels
from .problems import clear_gap
from .statistics import Floats, Simulate, entries, log_steps, order

TITLE = "Zap Q-learning against Q-learning with stepsizes of order 1/n"
CAPTION = (
    "n times the mean squared error of the last iterate, from q₀ = 0. The optimal covariance is A⁻¹ΣA⁻ᵀ. With the "
    "stepsize g/n, Q-learning has a finite one only if gλ > ½, where λ is the least real part of A's eigenvalues. The "
    "tuned gain is g = 1/λ, which needs the model, and its stepsize is g/(n + g) so that it starts at 1."
)
SOURCE = "Devraj and Meyn (2017)"
TRANSIENT = "The covariance is a limit in n, and the error from the start q₀ = 0 has not yet faded."
CLAIMS = {
    "optimal": Claim(
        "Zap's last iterate has the optimal covariance.",
        SOURCE,
        "The relative distance of n times the error's second moments from A⁻¹ΣA⁻ᵀ",
        high=0.2,
        failure=TRANSIENT,
    ),
    "infinite": Claim(
        "With the stepsize 1/n, Q-learning's scaled error grows without bound.",
        SOURCE,
        "The order in n of n times the mean squared error, from n/10 to n,",
        low=0.5,
    ),
    "tuned": Claim(
        "With a tuned gain, Q-learning's covariance solves (gA − ½)V + V(gA − ½)ᵀ = g²Σ.",
        SOURCE,
        "The relative distance of n times the error's second moments from V",
        high=0.2,
        failure=TRANSIENT,
    ),
    "ahead": Claim(
        "Zap is ahead of Q-learning with the tuned gain.",
        SOURCE,
        "The ratio of Zap's mean squared error to Q-learning's, on the same transitions,",
        high=1,
    ),
}
FULL = {"steps": 2 * 10**5, "runs": 1000, "problems": 2}
QUICK = {"steps": 2000, "runs": 16, "problems": 1}
PLAIN, COUNTED, TUNED, ZAP = "Q-learning, 1/n", "Q-learning, 1/visits", "Q-learning, tuned gain", "Zap, 1/n"
STYLES = {PLAIN: "C7s-", COUNTED: "C1^-", TUNED: "C0d-", ZAP: "C3o-"}


def mean_square(scaled: Floats) -> Any:
    return (scaled**2).sum(-1).mean(0)


def moment_miss(predicted: Floats, scaled: Floats) -> Any:
    """Not centred, so that a bias of order n^(−1/2) counts too."""
    return np.linalg.norm(scaled.T @ scaled / len(scaled) - predicted) / np.linalg.norm(predicted)


def compute(simulate: Simulate, *, steps: int, runs: int, problems: int) -> Tables:
    curves, measures = [], list[Measure]()
    at = log_steps(steps // 1000, steps, 13)
    for mdp in [jaxq.envs.gridworld_1x3(), clear_gap()][:problems]:
        drift, noise = theory.drift_matrix(mdp).values, theory.noise_covariance(mdp).values
        gain = 1 / theory.stability(mdp).rate
        limits = {
            TUNED: solve_continuous_lyapunov(gain * drift - np.eye(len(drift)) / 2, gain**2 * noise),
            ZAP: theory.limit_covariance(mdp).values,
        }
        options = {"runs": runs, "at": at, "record": "last"}
        results = [
            simulate(mdp, [polynomial(1), by_visits(1), polynomial(1, gain, gain)], steps, **options),
            simulate(mdp, polynomial(1), steps, rule=jaxq.rules.zap_q(), **options),
        ]
        errors = np.hstack([entries(result.last_at - jaxq.solve(mdp).q, mdp) for result in results])
        scaled = dict(zip(STYLES, errors.swapaxes(0, 1) * np.sqrt(at)[:, None], strict=True))  # (run, step, pair)
        for name, own in scaled.items():
            limit = np.trace(limits[name]) if name in limits else np.nan
            curves.append({"problem": mdp.name, "learner": name, "step": at, "error": mean_square(own), "limit": limit})
        for name in (PLAIN, COUNTED):
            decade = scaled[name][:, [-5, -1]]
            measures.append(
                measure("infinite", f"{mdp.name}, {name}", lambda x: order([1, 10], mean_square(x)), decade)
            )
        zap, tuned = scaled[ZAP][:, -1], scaled[TUNED][:, -1]
        measures += [
            measure("optimal", mdp.name, partial(moment_miss, limits[ZAP]), zap),
            measure("tuned", f"{mdp.name}, g = {gain:.0f}", partial(moment_miss, limits[TUNED]), tuned),
            measure("ahead", mdp.name, lambda x, y: mean_square(x) / mean_square(y), zap, tuned),
        ]
    return {"curves": pd.concat(map(pd.DataFrame, curves)), "measures": pd.DataFrame(measures)}


def draw(tables: Tables) -> Figure:
    figure, axes = panels(1, tables["curves"].problem.nunique())
    for ax, (problem, table) in zip(axes.flat, tables["curves"].groupby("problem", sort=False), strict=True):
        for name, style in STYLES.items():
            rows = table[table.learner == name]
            (line,) = ax.loglog(rows.step, rows.error, style, label=name)
            if rows.limit.notna().any():
                ax.loglog(rows.step, rows.limit, ":", color=line.get_color(), label=f"limit of {name}")
        ax.set(title=problem, xlabel="steps $n$", ylabel=r"$n \times$ mean squared error")
    draw_shared_legend(figure, 3 if axes.size > 1 else 1)
    return figure
