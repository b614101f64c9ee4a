from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.linalg import expm

import jaxq

from .claims import Claim, Tables, measure
from .panels import panels
from .statistics import Floats, Simulate, log_steps

TITLE = "Baird's star"
CAPTION = (
    "The error is the root mean square of the seven states' values, which are all 0, at the mean of θ over runs. The "
    "prediction is exp(−αkA)·θ₀, where A is the drift matrix from differentiating each rule. Eight features for seven "
    "states leave directions in which nothing moves, and their eigenvalues of 0 are left out."
)
CLAIMS = {
    "grows": Claim(
        "Linear TD diverges, at the rate of the drift's most negative eigenvalue.",
        "Baird (1995)",
        "The ratio of the error's rate of growth in the last steps to the predicted rate",
        0.95,
        1.05,
    ),
    "falls": Claim(
        "TDC does not diverge.",
        "Sutton et al. (2009)",
        "The ratio of the worst run's last error to the first error",
        high=1,
    ),
    "path": Claim(
        "The mean of θ follows the drift matrix.",
        "The mean update",
        "The largest gap between the logarithms of the simulated and predicted errors",
        high=0.1,
    ),
}
FULL = {"alpha": 0.0001, "durations": (40, 1000), "runs": 64}
QUICK = {"alpha": 0.002, "durations": (30, 30), "runs": 8}


def compute(simulate: Simulate, *, alpha: float, durations: tuple[float, float], runs: int) -> Tables:
    """`durations` are α times the steps, for linear TD and for TDC."""
    mdp, star = jaxq.envs.baird(), jaxq.envs.baird_setup()
    rules = [
        make(star.features, target=star.target, behaviour=star.behaviour)
        for make in (jaxq.rules.linear_td, jaxq.rules.tdc)
    ]

    def error(theta: Floats) -> Floats:
        return np.sqrt(np.mean((theta @ star.features.T) ** 2, axis=-1))

    curves, spectra, measures = [], [], []
    for rule, duration in zip(rules, durations, strict=True):
        at = log_steps(round(0.02 / alpha), round(duration / alpha), 40)
        options: dict[str, Any] = {"rule": rule, "behaviour": star.behaviour, "q0": star.theta0}
        theta = simulate(mdp, alpha, int(at[-1]), runs=runs, at=at, record="last", **options).last_at.values[:, 0]
        stability = jaxq.theory.stability(mdp, **options)
        drift = jaxq.theory.drift_matrix(mdp, star.behaviour, rule=rule).values
        start = np.pad(star.theta0, (0, len(drift) - len(star.theta0)))  # TDC's second weights start at 0
        predicted = error(np.array([expm(-alpha * step * drift) @ start for step in at])[:, : len(star.theta0)])

        def miss(theta: Floats, predicted: Floats = predicted) -> Any:
            return np.abs(np.log(error(theta.mean(0)) / predicted)).max()

        def growth(theta: Floats, time: float = alpha * (at[-1] - at[-3]), rate: float = stability.rate) -> Any:
            return np.log(error(theta[:, -1].mean(0)) / error(theta[:, -3].mean(0))) / time / -rate

        def largest(theta: Floats) -> Any:
            return error(theta[:, -1]).max() / error(star.theta0)

        case = f"{rule.name}, least eigenvalue {stability.rate:.3g}"
        verdict = ("falls", case, largest) if stability.stable else ("grows", case, growth)
        measures += [measure(*verdict, theta), measure("path", case, miss, theta)]
        curves.append({"rule": rule.name, "time": alpha * at, "error": error(theta.mean(0)), "predicted": predicted})
        spectra.append({"rule": rule.name, "real_part": stability.eigenvalues.real})
    return {
        "curves": pd.concat(map(pd.DataFrame, curves)),
        "eigenvalues": pd.concat(map(pd.DataFrame, spectra)),
        "measures": pd.DataFrame(measures),
    }


def draw(tables: Tables) -> Figure:
    figure, axes = panels(1, 3)
    for row, (name, table) in enumerate(tables["curves"].groupby("rule", sort=False)):
        ax, colour = axes[0, row], ("C3", "C0")[row]
        ax.plot(table.time, table.error, "o", color=colour, markerfacecolor="white", label="simulated")
        ax.plot(table.time, table.predicted, "k-", linewidth=0.9, label="predicted")
        ax.set(title=name[0].upper() + name[1:], xlabel=r"$\alpha k$", ylabel="error of the values")
        ax.legend()
        parts = tables["eigenvalues"].real_part[tables["eigenvalues"].rule == name]
        axes[0, 2].plot(np.full(len(parts), row), parts, "_", color=colour, markersize=30)
    axes[0, 0].set_yscale("log")
    axes[0, 1].set(xscale="log", ylim=(0, None))
    axes[0, 2].set_yscale("symlog", linthresh=1e-6)
    axes[0, 2].axhline(0, color="black", linewidth=0.6)
    axes[0, 2].set_xticks([0, 1], tables["curves"].rule.unique())
    axes[0, 2].set_yticks([-1, -1e-3, 0, 1e-3, 1])
    axes[0, 2].set(title="Eigenvalues of the drift", ylabel="real part (stable above 0)", xlim=(-0.6, 1.6))
    return figure
