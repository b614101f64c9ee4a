from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import jaxq

from .claims import Claim, Tables, measure
from .panels import panels
from .statistics import Floats, Simulate, distance_from_limit, entries, limit_matrix

TITLE = "What slows the central limit theorem"
CAPTION = (
    "W₁ from the exact normal on the 1×3 Gridworld from q₀ = 0, with α_k = (1 + k/32)^(−β). One thing changes at a "
    "time from β = 2/3, γ = 0.9 and uniform behaviour."
)
SOURCE = "Liu, Theorem 4"
CLAIMS = {
    "gamma": Claim(
        "The distance from the normal law grows with the discount γ.",
        SOURCE,
        "The ratio of W₁ at the largest γ to W₁ at the smallest",
        low=1,
    ),
    "rho": Claim(
        "The distance grows as the least visit rate ρ falls.",
        SOURCE,
        "The ratio of W₁ at the smallest ρ to W₁ at the largest",
        low=1,
    ),
    "beta": Claim(
        "β = 2/3, which makes the bound least, is the best exponent for the stepsize.",
        "Liu, Corollary 5",
        "The ratio of W₁ at β = 2/3 to W₁ at the case's β",
        high=1,
        failure="The exponent that makes an upper bound least need not make the distance least. A smaller β "
        "forgets the start sooner.",
    ),
}
FULL = {"steps": 10**6, "runs": 1000}
QUICK = {"steps": 10**4, "runs": 30}
BETAS, GAMMAS, LEFT_SHARES = [0.55, 2 / 3, 0.8, 0.9], [0.5, 0.8, 0.9, 0.95], [0.5, 0.65, 0.8, 0.9]
AXES = {"beta": r"exponent $\beta$", "gamma": r"discount $\gamma$", "rho": r"least visit rate $\rho$"}


def compute(simulate: Simulate, *, steps: int, runs: int) -> Tables:
    def standardised(beta: float = 2 / 3, gamma: float = 0.9, left: float = 0.5) -> Floats:
        mdp, behaviour = jaxq.envs.gridworld_1x3(gamma), [left, 1 - left]
        result = simulate(
            mdp, jaxq.stepsizes.polynomial(beta, 32**beta, 32), steps, runs=runs, burn_in=0, behaviour=behaviour
        )
        errors = entries(result.tail_average - jaxq.solve(mdp).q, mdp)[:, 0]
        return errors * np.sqrt(steps / limit_matrix(mdp, behaviour).diagonal())

    def distance(samples: Floats) -> float:
        return distance_from_limit(samples, np.eye(samples.shape[1]))

    def ratio(first: Any, second: Any) -> float:
        return distance(first) / distance(second)

    rhos = [jaxq.theory.assumptions(jaxq.envs.gridworld_1x3(), [left, 1 - left]).rho for left in LEFT_SHARES]
    beta = [standardised(beta=beta) for beta in BETAS]
    gamma = [standardised(gamma=gamma) for gamma in GAMMAS]
    rho = [standardised(left=left) for left in LEFT_SHARES]
    sweeps = zip(AXES, (BETAS, GAMMAS, rhos), (beta, gamma, rho), strict=True)
    curves = [{"varied": name, "value": values, "distance": [*map(distance, found)]} for name, values, found in sweeps]
    measures = [
        measure("gamma", "γ from 0.5 to 0.95", ratio, gamma[-1], gamma[0]),
        measure("rho", f"ρ from {rhos[0]:.2g} to {rhos[-1]:.2g}", ratio, rho[-1], rho[0]),
        *(measure("beta", f"β = {BETAS[i]}", ratio, beta[1], beta[i]) for i in (0, 2, 3)),
    ]
    return {"curves": pd.concat(map(pd.DataFrame, curves)), "measures": pd.DataFrame(measures)}


def draw(tables: Tables) -> Figure:
    figure, axes = panels(1, 3)
    for ax, (name, table) in zip(axes.flat, tables["curves"].groupby("varied", sort=False), strict=True):
        ax.semilogy(table.value, table.distance, "ko-")
        ax.set(
            xlabel=AXES[str(name)], ylabel="$W_1$ in standard deviations", xscale="log" if name == "rho" else "linear"
        )
    return figure
