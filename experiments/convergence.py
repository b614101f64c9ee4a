from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import jaxq

from .claims import Claim, Measure, Tables, measure
from .layout import panels
from .measuring import Floats, Simulate, flat

TITLE = "Geometric convergence to a stationary law"
CAPTION = (
    "A chain from q₀ = 0 is coupled to a stationary one, on the same transitions, at α = 0.1. The bound is "
    "Proposition 1's, whose condition on α these stepsizes do not meet. Right: the stationary variance."
)
RATE = "Its rate of decay over the second half of the steps, as a multiple of the stated rate"
CLAIMS = {
    "bound": Claim(
        "Coupled chains meet within the stated bound.",
        "Zhang and Xie, Theorem 1 and Proposition 1",
        "The largest ratio of E‖w_k‖∞² to the bound",
        high=1,
    ),
    "coupling": Claim("Their distance falls geometrically.", "Zhang and Xie, Theorem 1", RATE, low=1),
    "mean": Claim("The mean converges geometrically.", "Zhang and Xie, Corollary 1", RATE, low=1),
    "second": Claim("The second moment converges geometrically.", "Zhang and Xie, Corollary 1", RATE, low=1),
    "variance": Claim(
        "The stationary variance grows with α.",
        "Zhang and Xie, Theorem 1",
        "The least ratio of the variance at 2α to that at α",
        low=1,
    ),
}
FULL = {"runs": 1000}
QUICK = {"runs": 16}
ALPHA, ALPHAS = 0.1, [0.025, 0.05, 0.1, 0.2, 0.4]
LENGTHS = 6_000, 120_000
NAMES = {"coupling": "E‖w‖∞²", "mean": "‖E q − E q∞‖∞²", "second": "‖E qqᵀ − E q∞q∞ᵀ‖∞²"}


def distances(pair: Floats) -> dict[str, Floats]:
    """From (run, stationary or fresh, step, pair). All are squared, so that all have the same stated rate."""
    settled, fresh = pair[:, 0].swapaxes(0, 1), pair[:, 1].swapaxes(0, 1)
    second = (fresh.swapaxes(1, 2) @ fresh - settled.swapaxes(1, 2) @ settled) / len(pair)
    return {
        "coupling": (np.abs(fresh - settled).max(2) ** 2).mean(1),
        "mean": np.abs((fresh - settled).mean(1)).max(1) ** 2,
        "second": np.abs(second).sum(2).max(1) ** 2,
    }


def coupled(simulate: Simulate, mdp: jaxq.MDP, length: int, runs: int) -> tuple[pd.DataFrame, list[Measure]]:
    steps, head_start = np.linspace(0, length, 21).astype(int), 3 * length
    stepsizes = {"settled": ALPHA, "fresh": lambda k: jnp.where(k < head_start, 0, ALPHA)}
    pair = flat(simulate(mdp, stepsizes, head_start + length, runs, at=head_start + steps, record="last").last_at)
    log_eta = np.log1p(-(1 - (jaxq.theory.assumptions(mdp).beta or 1)) * ALPHA / 2)
    found = distances(pair)
    bound = 12 * found["coupling"][0] * np.exp(log_eta * (steps - jaxq.theory.mixing_time(mdp, ALPHA)))

    def rate(name: str) -> Any:
        return lambda ends: np.diff(np.log(distances(ends)[name]))[0] / (steps[20] - steps[10]) / log_eta

    measures = [measure(name, mdp.name, rate(name), pair[:, :, [10, 20]]) for name in found]
    squares = np.abs(pair[:, 0] - pair[:, 1]).max(2) ** 2
    measures.append(measure("bound", mdp.name, lambda x: (x.mean(0) / bound)[1:].max(), squares))
    return pd.DataFrame({"problem": mdp.name, "step": steps, "bound": bound} | found), measures


def compute(simulate: Simulate, runs: int) -> Tables:
    curves, variances, measures = [], [], []
    for mdp, length in zip((jaxq.envs.gridworld_1x3(), jaxq.envs.gridworld_4x4()), LENGTHS, strict=True):
        table, found = coupled(simulate, mdp, length, runs)
        last = flat(simulate(mdp, ALPHAS, 4 * length, runs, q0=jaxq.solve(mdp).q, record="last").last)
        curves.append(table)
        variances.append(pd.DataFrame({"problem": mdp.name, "alpha": ALPHAS, "variance": last.var(0).sum(1)}))
        growth = measure("variance", mdp.name, lambda x: np.exp(np.diff(np.log(x.var(0).sum(1))).min()), last)
        measures += [*found, growth]
    return {"curves": pd.concat(curves), "variances": pd.concat(variances), "measures": pd.DataFrame(measures)}


def draw(tables: Tables) -> Figure:
    figure, axes = panels(1, 3)
    for ax, (problem, table) in zip(axes.flat, tables["curves"].groupby("problem", sort=False), strict=False):
        ax.semilogy(table.step, table.bound, "k:", label="bound on E‖w‖∞²")
        for (name, label), marker in zip(NAMES.items(), "ox^", strict=True):
            ax.semilogy(table.step, table[name], marker=marker, markevery=2, label=label)
        ax.set(title=problem, xlabel="steps k", ylabel="squared distance")
        ax.locator_params(axis="x", nbins=4)
        ax.legend(loc="lower left")
    ax = axes[0, 2]
    for (problem, table), style in zip(tables["variances"].groupby("problem"), ("ko-", "ks--"), strict=True):
        ax.loglog(table.alpha, table.variance, style, label=problem)
    ax.set_xticks(ALPHAS, map(str, ALPHAS))
    ax.set_xticks([], minor=True)
    ax.set(title="The last iterate", xlabel="stepsize α", ylabel="sum of variances")
    ax.legend()
    return figure
