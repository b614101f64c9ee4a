from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import jaxq
from jaxq import envs

from .claims import Claim, Tables, measure
from .panels import panels
from .problems import title
from .statistics import Floats, Simulate, entries

TITLE = "The advised stepsize"
CAPTION = (
    "theory.advise_stepsize against a search over 23 stepsizes from 2⁻¹¹ to 1, 9 burn-ins, and TA or RR, on the same "
    "transitions from q₀ = 0. The advice was not tuned on these problems."
)
CLAIMS = {
    "near": Claim(
        "The advice is nearly as good as a grid search.",
        "jaxq",
        "The ratio of the advice's mean squared error to the search's best",
        high=2,
    )
}
FULL = {"budgets": (10**4, 10**5, 10**6), "runs": 200, "problems": 6}
QUICK = {"budgets": (10**4,), "runs": 10, "problems": 1}
GRID = 0.5 ** (np.arange(22, -1, -1) / 2)
BURN_INS = np.array([0, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9])


def cases() -> dict[str, jaxq.MDP]:
    randoms = [
        envs.random_mdp(*size, seed=seed) for size, seed in (((5, 3, 0.9), 20), ((12, 4, 0.8), 21), ((6, 2, 0.97), 22))
    ]
    return {title(mdp): mdp for mdp in randoms} | {
        "1×3, failed moves unpaid": envs.gridworld_1x3(pay_failed_move=False),
        "4×4, B′ = (2, 3), γ = 0.8": envs.gridworld_4x4(0.8, b_target=(2, 3)),
        "FrozenLake 3×4, γ = 0.95": envs.frozen_lake(["SFFF", "FHFF", "FFFG"], gamma=0.95),
    }


def grid_search(simulate: Simulate, mdp: jaxq.MDP, *, steps: int, runs: int) -> Floats:
    """The squared error of TA and RR at each stepsize and burn-in, as (run, candidate)."""
    at = np.append((BURN_INS * steps).astype(int), steps)
    recorded = simulate(mdp, GRID, steps, runs=runs, at=at, record="partial_sum").partial_sum_at
    sums = entries(recorded - recorded.step * jaxq.solve(mdp).q, mdp)
    ta = (sums[:, :, -1:] - sums[:, :, :-1]) / (steps - at[:-1, None])
    # Two places along GRID, the stepsize doubles.
    return (np.concatenate([ta, 2 * ta[:, :-2] - ta[:, 2:]], axis=1) ** 2).sum(3).reshape(runs, -1)


def compute(simulate: Simulate, *, budgets: tuple[int, ...], runs: int, problems: int) -> Tables:
    def ratio(own: Any, grid: Any) -> float:
        return own.mean() / grid.mean(0).min()

    rows, measures = [], []
    for name, mdp in list(cases().items())[:problems]:
        for steps in budgets:
            advice = jaxq.theory.advise_stepsize(mdp, steps, ties="frozen")
            result = simulate(mdp, advice.stepsizes, steps, runs=runs, burn_in=advice.burn_in)
            estimate = jaxq.extrapolate(result) if advice.extrapolate else result.tail_average
            own, grid = (
                (entries(estimate - jaxq.solve(mdp).q, mdp) ** 2).sum((1, 2)),
                grid_search(simulate, mdp, steps=steps, runs=runs),
            )
            rows.append(
                {"problem": name, "steps": steps, **vars(advice), "measured": own.mean(), "best": grid.mean(0).min()}
            )
            measures.append(measure("near", f"{name}, {steps:,} steps", ratio, own, grid))
    return {"advice": pd.DataFrame(rows), "measures": pd.DataFrame(measures)}


def draw(tables: Tables) -> Figure:
    figure, axes = panels(1, 2)
    table = tables["advice"]
    labels = ("best of the grid search", "predicted with ties frozen")
    for ax, column, label in zip(axes.flat, ("best", "mse"), labels, strict=True):
        ax.loglog(table[column], table.measured, "ko")
        ax.axline((1e-3, 1e-3), (1, 1), color="grey", linewidth=0.7, label="equal")
        ax.axline((1e-3, 2e-3), (1, 2), color="grey", linewidth=0.7, linestyle=":", label="twice")
        ax.set(xlabel=f"mean squared error,\n{label}", ylabel="measured under the advice")
        ax.legend()
    return figure
