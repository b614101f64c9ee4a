"""Distributions over runs, beside their normal or Brownian limits."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import stats

from ..inference.comparison.variants import joined
from ..simulation.result import Result
from . import numbers
from .looks import beside_earlier, legend, result_colour, styled_curves
from .selection import STABLE, Source, table_of
from .style import axes, plain

HATCHES = ("", "////")
NO_LAW = "no limit law is known"


def draw_normal(ax: Axes, mean: float, sd: float, **style: Any) -> None:
    if sd > 0:
        grid = mean + sd * np.linspace(-4, 4, 201)
        ax.plot(grid, stats.norm.pdf(grid, mean, sd), **style)


def draw_histogram(ax: Axes, values: pd.Series, *, colour: str, position: int, label: str) -> None:
    """Histograms are filled and hatched by turns, so that one shows through another."""
    look: dict[str, Any] = {
        "facecolor": (colour, 0.0 if position % 2 else 0.35),
        "edgecolor": (colour, 0.7),
        "hatch": HATCHES[position % 2],
    }
    ax.hist(values, bins=30, density=True, histtype="stepfilled", label=label, linewidth=0.6, **look)


def whole_groups(frame: pd.DataFrame) -> pd.DataFrame:
    """The rows of the distributions in which every run has a number."""
    names = [frame[name] for name in ("result", "curve") if name in frame] or [np.zeros(len(frame))]
    if (frame := frame[frame.value.notna().groupby(names, dropna=False).transform("all")]).empty:
        raise ValueError(f"Some runs have no number here: the entry is never visited, or they diverged. {STABLE}")
    return frame


def variant_name(frame: pd.DataFrame) -> str | None:
    return plain(frame.variant.iloc[0]) if "variant" in frame else None


def sum_density(result: Source, ax: Axes | None = None, *, centred: bool = False, **where: Any) -> Axes:
    """The density of n^(−1/2)·Σφ(q_k) at each stepsize, under its fitted normal. W₁ is their distance, in sd.

    Each result and each value of a swept parameter has a density of its own. `where` chooses some, such as `tau=0.1`.
    In long runs the means lie many standard deviations apart. `centred` then moves each to 0, and states it instead.
    """
    frame, ax, used = whole_groups(table_of(result, numbers.sum_density, where)), axes(ax), set()
    with beside_earlier(frame, result, ax) as frame:
        for position, (rows, style) in enumerate(styled_curves(frame, ax)):
            colour = "#404040" if style["color"] in used and "result" not in frame else style["color"]
            used.add(colour)
            values = rows.value - centred * rows.value.mean()
            mean = f"mean {rows.value.mean():.4g}" if centred else ""
            label = joined(style["label"], mean, f"$W_1$ = {numbers.normal_distance(values):.2f}")
            draw_histogram(ax, values, colour=colour, position=position, label=label)
            draw_normal(ax, values.mean(), values.std(), color=colour, linestyle="--" if position % 2 else "-")
    ax.set(xlabel=r"$n^{-1/2}\,\sum\,\varphi(q_k)$" + centred * ", less its mean", ylabel="density")
    ax.margins(y=0.3)
    ax.locator_params(axis="x", nbins=5)
    legend(ax, frame, loc="upper right")
    return ax


def average_histogram(result: Source, ax: Axes | None = None, **where: Any) -> Axes:
    """√K times the error of one entry's average, under the rule's normal limit if theory gives one.

    Choose the entry by `state`, `action` or `feature`, `stepsize` and any swept parameter. The first of each is the
    default. `target` is what errors are measured from. Of several results, each is drawn under its own limit.
    """
    frame, ax = whole_groups(table_of(result, numbers.average_histogram, where)), axes(ax)
    with beside_earlier(frame, result, ax) as frame:
        for position, (name, rows) in enumerate(frame.groupby("result", sort=False) if "result" in frame else ()):
            colour, variant = result_colour(str(name), ax), rows.iloc[0].get("variant")
            label = joined(plain(name), plain(variant) if isinstance(variant, str) else "") + fit_of(rows)
            draw_histogram(ax, rows.value, colour=colour, position=position, label=label)
            draw_normal(ax, 0, rows.sd.iloc[0], color=colour)
        if "result" not in frame:
            ax.hist(frame.value, bins=30, density=True, color="#A8A8A8", label="runs" + fit_of(frame))
            draw_normal(ax, 0, frame.sd.iloc[0], color="black", label=r"limit as $\alpha \to 0$")
    ax.set(xlabel=r"$\sqrt{K}\,\times$ error of the average", ylabel="density")
    ax.margins(y=0.3)
    ax.legend(loc="upper right", title=None if "result" in frame else variant_name(frame))
    return ax


def fit_of(rows: pd.DataFrame) -> str:
    """The end of a histogram's label."""
    if np.isnan(sd := rows.sd.iloc[0]):
        return f" ({NO_LAW})"
    return f", $W_1$ = {numbers.normal_distance(rows.value, 0, sd):.2f}" if sd > 0 else ""


def partial_sum_paths(result: Result | pd.DataFrame, ax: Axes | None = None, **where: Any) -> Axes:
    """One entry's scaled partial sums at the steps of `at`, in Brownian motion's pointwise 95% band.

    `where` chooses as in `average_histogram`.
    """
    frame = table_of(result, numbers.partial_sum_paths, where)
    ax = axes(ax)
    for _, path in frame.groupby("run"):
        ax.plot(path.time, path.value, color="#606060", linewidth=0.6, alpha=0.7)
    time = np.linspace(0, 1, 201)
    reach = stats.norm.ppf(0.975) * frame.sd.iloc[0] * np.sqrt(time)
    label = NO_LAW if np.isnan(reach).any() else plain("Brownian 95% band")
    ax.fill_between(time, -reach, reach, color="#56B4E9", alpha=0.25, linewidth=0, label=label)
    ax.set(xlabel="share of the steps", ylabel=r"partial sum / $\sqrt{K}$")
    ax.legend(loc="upper left", title=variant_name(frame))
    return ax
