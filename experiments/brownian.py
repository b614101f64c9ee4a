"""Comparing partial sums with Brownian motion, for both papers' functional limit theorems."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

import jaxq

from .claims import Claim, Measure, measure
from .statistics import Floats

TIMES = np.linspace(0, 1, 101)


def brownian_claims(source: str) -> dict[str, Claim]:
    return {
        "covariance": Claim(
            "Partial sums have Brownian motion's covariance.",
            source,
            "The ratio of the covariance of Y(½) and Y(1) to half the variance of Y(1), each summed over pairs,",
            0.85,
            1.15,
        ),
        "increments": Claim(
            "Partial sums have uncorrelated increments.",
            source,
            "The correlation of the first half's sum, Y(½), with the second half's, Y(1) − Y(½),",
            -0.1,
            0.1,
        ),
        "supremum": Claim(
            "Partial sums stray as far as Brownian motion does.",
            source,
            "The ratio of the mean of the largest |Y|, in standard deviations of Y(1), to Brownian motion's on the "
            "same grid",
            0.9,
            1.1,
        ),
    }


def brownian_suprema() -> Floats:
    steps = np.random.default_rng(0).normal(0, np.sqrt(TIMES[1]), (100_000, len(TIMES) - 1))
    return np.abs(steps.cumsum(1)).max(1)


def compare(case: str, paths: Floats, variance: Floats | None) -> tuple[list[Measure], dict[str, pd.DataFrame]]:
    """Measure `brownian_claims` on `paths`, which is (run, time, pair), and make the tables to draw.

    Without the exact `variance` of Y(1), its sample variance serves.
    """
    reference, half, end, largest = brownian_suprema(), paths[:, len(TIMES) // 2], paths[:, -1], np.abs(paths).max(1)

    def sigma(end: Floats) -> Floats:
        return end.var(0) if variance is None else variance

    def correlation(half: Any, end: Any) -> float:
        first, second = half - half.mean(0), end - half - (end - half).mean(0)
        return (first * second).sum() / np.sqrt((first**2).sum() * (second**2).sum())

    measures = [
        measure("covariance", case, lambda h, e: 2 * ((h - h.mean(0)) * e).mean(0).sum() / sigma(e).sum(), half, end),
        measure("increments", case, correlation, half, end),
        measure("supremum", case, lambda x, e: (x / np.sqrt(sigma(e))).mean() / reference.mean(), largest, end),
    ]
    sd, shares, shown = np.sqrt(sigma(end)[0]), np.linspace(0.02, 0.98, 25), paths[:20, :, 0]
    tables = {
        "paths": {
            "run": np.repeat(np.arange(len(shown)), len(TIMES)),
            "time": np.tile(TIMES, len(shown)),
            "value": shown.ravel(),
            "sd": sd,
        },
        "variance": {"time": TIMES, "ratio": paths.var(0).sum(1) / sigma(end).sum()},
        "suprema": {"brownian": np.quantile(reference, shares), "measured": np.quantile(largest[:, 0] / sd, shares)},
    }
    return measures, {name: pd.DataFrame(columns).assign(case=case) for name, columns in tables.items()}


def draw_comparison(tables: dict[str, pd.DataFrame], axes: list[Axes], styles: dict[str, dict[str, Any]]) -> None:
    for case, style in styles.items():
        variance, suprema = (tables[name][tables[name].case == case] for name in ("variance", "suprema"))
        label = jaxq.plots.typeset(case)
        axes[0].plot(variance.time, variance.ratio, label=label, markevery=10, **style)
        axes[1].plot(suprema.brownian, suprema.measured, style["marker"], color=style["color"], label=label)
    axes[0].set(xlabel="share of the steps", ylabel=r"Var $Y(t)$ over $\Sigma$, by trace", title="Variance")
    axes[1].set(xlabel="Brownian quantile", ylabel="measured quantile", title=r"Supremum of $|Y|/\sigma$")
    for ax in axes:
        ax.axline((1, 1), slope=1, color="black", linewidth=0.6, label="Brownian motion")
        ax.legend()
