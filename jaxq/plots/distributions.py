"""Distributions over runs, beside their normal or Brownian limits."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import stats

from ..results.result import Result
from . import numbers
from .style import axes, plain, stepsize_style

HATCHES = ("", "////")


def draw_normal(ax: Axes, mean: float, sd: float, **style: Any) -> None:
    if sd > 0:
        grid = mean + sd * np.linspace(-4, 4, 201)
        ax.plot(grid, stats.norm.pdf(grid, mean, sd), **style)


def sum_density(result: Result | pd.DataFrame, ax: Axes | None = None) -> Axes:
    """The density of n^(−1/2)·Σφ(q_k) at each stepsize, under its fitted normal. W₁ is their distance, in sd."""
    frame = result if isinstance(result, pd.DataFrame) else numbers.sum_density(result)
    ax, used = axes(ax), set()
    for position, (name, rows) in enumerate(frame.dropna(subset="value").groupby("curve", sort=False)):
        colour = stepsize_style(rows.alpha.iloc[0], position)["color"]
        colour = "#404040" if colour in used else colour
        used.add(colour)
        label = f"{plain(name)}, W₁ = {numbers.normal_distance(rows.value):.2f}"
        look: dict[str, Any] = {
            "facecolor": (colour, 0.0 if position % 2 else 0.35),
            "edgecolor": (colour, 0.7),
            "hatch": HATCHES[position % 2],
        }
        ax.hist(rows.value, bins=30, density=True, histtype="stepfilled", label=label, linewidth=0.6, **look)
        draw_normal(ax, rows.value.mean(), rows.value.std(), color=colour, linestyle="--" if position % 2 else "-")
    ax.set(xlabel=r"$n^{-1/2}\,\sum\,\varphi(q_k)$", ylabel="density")
    ax.margins(y=0.3)
    ax.locator_params(axis="x", nbins=5)
    ax.legend(loc="upper right")
    return ax


def average_histogram(result: Result | pd.DataFrame, ax: Axes | None = None, **where: Any) -> Axes:
    """√K times the error of one entry's average, under Liu's exact normal. Choose by `state`, `action`, `stepsize`."""
    frame = result if isinstance(result, pd.DataFrame) else numbers.average_histogram(result, **where)
    ax, sd = axes(ax), frame.sd.iloc[0]
    label = f"runs, W₁ = {numbers.normal_distance(frame.value, 0, sd):.2f}" if sd > 0 else "runs"
    ax.hist(frame.value, bins=30, density=True, color="#A8A8A8", label=label)
    draw_normal(ax, 0, sd, color="black", label="exact limit")
    ax.set(xlabel="√K × error of the average", ylabel="density")
    ax.margins(y=0.3)
    ax.legend(loc="upper right")
    return ax


def partial_sum_paths(result: Result | pd.DataFrame, ax: Axes | None = None, **where: Any) -> Axes:
    """One entry's scaled partial sums at the steps of `at`, in Brownian motion's pointwise 95% band."""
    frame = result if isinstance(result, pd.DataFrame) else numbers.partial_sum_paths(result, **where)
    ax = axes(ax)
    for _, path in frame.groupby("run"):
        ax.plot(path.time, path.value, color="#606060", linewidth=0.6, alpha=0.7)
    time = np.linspace(0, 1, 201)
    reach = stats.norm.ppf(0.975) * frame.sd.iloc[0] * np.sqrt(time)
    ax.fill_between(time, -reach, reach, color="#56B4E9", alpha=0.25, linewidth=0, label="Brownian 95% band")
    ax.set(xlabel="share of the steps", ylabel="partial sum / √K")
    ax.legend(loc="upper left")
    return ax
