from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import jaxq

from .claims import Claim, Measure, Tables, measure
from .panels import panels
from .statistics import Floats, Simulate, entries

TITLE = "Geometric convergence to a stationary law"
CAPTION = (
    "Two learners see the same transitions at α = 0.1. One starts from q₀ = 0, the other has already settled "
    "into its stationary law, and w is their difference. The bound is Proposition 1's, whose condition on α "
    "these stepsizes do not meet. Right: the stationary variance."
)
RATE = "The ratio of the rate of decay, in the second half of the steps, to the stated rate"
CLAIMS = {
    "bound": Claim(
        "Two learners on the same transitions meet within the stated bound.",
        "Zhang and Xie, Theorem 1 and Proposition 1",
        "The largest ratio of their mean squared distance, E‖w_k‖∞², to the bound",
        high=1,
    ),
    "coupling": Claim(
        "The distance between the learners falls geometrically.", "Zhang and Xie, Theorem 1", RATE, low=1
    ),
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
LABELS = {
    "coupling": r"$E\,\|w\|_\infty^2$",
    "mean": r"$\|E\,q - E\,q_\infty\|_\infty^2$",
    "second": r"$\|E\,qq^\top - E\,q_\infty q_\infty^\top\|_\infty^2$",
}


def distances(chains: Floats) -> dict[str, Floats]:
    """Three distances between the chains at each step, all squared so that all have the same stated rate.

    `chains` is (run, settled or fresh, step, pair).
    """
    settled, fresh = chains[:, 0].swapaxes(0, 1), chains[:, 1].swapaxes(0, 1)
    second = (fresh.swapaxes(1, 2) @ fresh - settled.swapaxes(1, 2) @ settled) / len(chains)
    return {
        "coupling": (np.abs(fresh - settled).max(2) ** 2).mean(1),
        "mean": np.abs((fresh - settled).mean(1)).max(1) ** 2,
        "second": np.abs(second).sum(2).max(1) ** 2,
    }


def coupled(simulate: Simulate, mdp: jaxq.MDP, *, length: int, runs: int) -> tuple[pd.DataFrame, list[Measure]]:
    """Two chains on the same transitions. The fresh one has stepsize 0 until the other has settled."""
    steps, head_start = np.linspace(0, length, 21).astype(int), 3 * length
    stepsizes = {"settled": ALPHA, "fresh": lambda k: jnp.where(k < head_start, 0, ALPHA)}
    chains = entries(
        simulate(mdp, stepsizes, head_start + length, runs=runs, at=head_start + steps, record="last").last_at, mdp
    )
    log_eta = np.log1p(-(1 - (jaxq.theory.assumptions(mdp).beta or 1)) * ALPHA / 2)
    found = distances(chains)
    bound = 12 * found["coupling"][0] * np.exp(log_eta * (steps - jaxq.theory.mixing_time(mdp, ALPHA)))

    def rate(name: str) -> Any:
        return lambda ends: np.diff(np.log(distances(ends)[name]))[0] / (steps[20] - steps[10]) / log_eta

    measures = [measure(name, mdp.name, rate(name), chains[:, :, [10, 20]]) for name in found]
    squares = np.abs(chains[:, 0] - chains[:, 1]).max(2) ** 2
    measures.append(measure("bound", mdp.name, lambda x: (x.mean(0) / bound)[1:].max(), squares))
    return pd.DataFrame({"problem": mdp.name, "step": steps, "bound": bound} | found), measures


def compute(simulate: Simulate, *, runs: int) -> Tables:
    curves, variances, measures = [], [], []
    for mdp, length in zip((jaxq.envs.gridworld_1x3(), jaxq.envs.gridworld_4x4()), LENGTHS, strict=True):
        table, found = coupled(simulate, mdp, length=length, runs=runs)
        last = entries(simulate(mdp, ALPHAS, 4 * length, runs=runs, q0=jaxq.solve(mdp).q, record="last").last, mdp)
        curves.append(table)
        variances.append(pd.DataFrame({"problem": mdp.name, "alpha": ALPHAS, "variance": last.var(0).sum(1)}))
        growth = measure("variance", mdp.name, lambda x: np.exp(np.diff(np.log(x.var(0).sum(1))).min()), last)
        measures += [*found, growth]
    return {"curves": pd.concat(curves), "variances": pd.concat(variances), "measures": pd.DataFrame(measures)}


def draw(tables: Tables) -> Figure:
    figure, axes = panels(1, 3)
    for ax, (problem, table) in zip(axes.flat, tables["curves"].groupby("problem", sort=False), strict=False):
        ax.semilogy(table.step, table.bound, "k:", label=r"bound on $E\,\|w\|_\infty^2$")
        for (name, label), marker in zip(LABELS.items(), "ox^", strict=True):
            ax.semilogy(table.step, table[name], marker=marker, markevery=2, label=label)
        ax.set(title=problem, xlabel="steps $k$", ylabel="squared distance")
        ax.locator_params(axis="x", nbins=4)
        ax.legend(loc="lower left")
    ax = axes[0, 2]
    for (problem, table), style in zip(tables["variances"].groupby("problem"), ("ko-", "ks--"), strict=True):
        ax.loglog(table.alpha, table.variance, style, label=problem)
    ax.set_xticks(ALPHAS, map(str, ALPHAS))
    ax.set_xticks([], minor=True)
    ax.set(title="The last iterate", xlabel=r"stepsize $\alpha$", ylabel="sum of variances")
    ax.legend()
    return figure
