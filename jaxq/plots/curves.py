"""Errors against steps and against stepsizes."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from ..results.result import Result
from . import numbers
from .style import axes, plain, stepsize_style


def error_curves(result: Result | pd.DataFrame, ax: Axes | None = None, *, target: Any = None) -> Axes:
    """The ℓ1 error of tail averages (TA) and their extrapolations (RR) at the steps of `at`, with a 10–90% band.

    >>> import jaxq
    >>> result = jaxq.simulate(jaxq.envs.gridworld_1x3(), [0.1, 0.2], 10**4, runs=10, at=[100, 1000, 10**4])
    >>> len(jaxq.plots.error_curves(result).lines)
    3
    """
    frame = result if isinstance(result, pd.DataFrame) else numbers.error_curves(result, target)
    ax, schedules = axes(ax), 0
    for name, curve in frame.groupby("curve", sort=False):
        style = stepsize_style(curve.alpha.iloc[0], schedules)
        schedules += int(curve.alpha.isna().all())
        if str(name).startswith("RR"):
            style |= {"linestyle": "--", "markerfacecolor": "white"}
        ax.plot(curve.step, curve["mean"], label=plain(name), markevery=max(1, len(curve) // 8), **style)
        ax.fill_between(curve.step, curve.low, curve.high, color=style["color"], alpha=0.15, linewidth=0)
    ax.set(xscale="log", yscale="log", xlabel="steps k", ylabel="ℓ1 error")
    ax.legend()
    return ax


def bias_curve(result: Result | pd.DataFrame, ax: Axes | None = None, *, target: Any = None) -> Axes:
    """The simulated bias against the stepsize, beside αB and `theory.predict_bias`."""
    frame = result if isinstance(result, pd.DataFrame) else numbers.bias_curve(result, target)
    ax = axes(ax)
    for column, label, style in (("linear", "α‖B‖", "k:"), ("predicted", "predict_bias", "k-")):
        if column in frame:
            ax.plot(frame.alpha, frame[column], style, label=label)
    for i, row in enumerate(frame.itertuples()):
        look: dict[str, Any] = stepsize_style(row.alpha) | {"linestyle": "", "marker": "o", "markersize": 5}
        ax.plot(row.alpha, row.simulated, label=None if i else "simulated", **look)
    ax.set(xscale="log", yscale="log", xlabel="stepsize α", ylabel="ℓ1 norm of the bias")
    shown = frame.alpha.iloc[:: -(1 + len(frame) // 6)]
    ax.set_xticks(shown, [f"{alpha:.3g}" for alpha in shown])
    ax.set_xticks([], minor=True)
    ax.legend()
    return ax
