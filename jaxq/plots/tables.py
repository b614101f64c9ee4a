"""Each entry of a table, one beside another."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from ..inference.tables import Intervals
from ..results.result import Result
from .style import axes, plain, stepsize_style

MOST_TICKS = 40


def label_entries(ax: Axes, table: xr.DataArray, kept: Any) -> None:
    entries = table.to_series().index[kept]
    ticks = np.arange(0, len(entries), 1 + len(entries) // MOST_TICKS)
    names = [", ".join(map(str, entry)) if isinstance(entry, tuple) else entry for entry in entries[ticks]]
    ax.set_xticks(ticks, [plain(name)[:40] for name in names], rotation=90)
    ax.set_xlabel(", ".join(map(str, table.dims)))


def values(result: Result, ax: Axes | None = None) -> Axes:
    """Each entry's tail average (or last iterate), as the mean over runs, for each stepsize."""
    table = result.tail_average if "tail_average" in result.data else result.last
    means = table.mean("run") if "run" in table.dims else table.sel(statistic="mean", drop=True)
    ax, kept = axes(ax), means.notnull().any("stepsize").values.ravel()
    for position, (mean, alpha) in enumerate(zip(means, result._study.stepsizes.constants, strict=True)):
        style: dict[str, Any] = stepsize_style(alpha, position) | {"linestyle": ""}
        ax.plot(mean.values.ravel()[kept], label=plain(mean.stepsize.item()), **style)
    label_entries(ax, means[0], kept)
    ax.set_ylabel(str(table.name).replace("_", " "))
    ax.legend(title="stepsize")
    return ax


def intervals(found: Intervals, ax: Axes | None = None, *, truth: xr.DataArray | None = None, **where: Any) -> Axes:
    """Intervals, hollow and grey where they are not reliable.

    `where` chooses by label, such as `state=3`. The first run and stepsize are the default.

    >>> import jaxq
    >>> mdp = jaxq.envs.gridworld_1x3()
    >>> found = jaxq.confidence_interval(jaxq.simulate(mdp, 0.1, 10**5))
    >>> jaxq.plots.intervals(found, truth=jaxq.solve(mdp).q, state=1).get_xlabel()
    'action'
    """
    data = xr.Dataset({name: getattr(found, name) for name in ("estimate", "lower", "upper", "reliable")})
    if truth is not None:
        data["truth"] = truth.broadcast_like(data.estimate).transpose(*data.estimate.dims)
    data = data.sel(where)
    data = data.isel({dim: 0 for dim in ("run", "stepsize") if dim in data.dims})
    data = data if data.estimate.ndim else data.expand_dims("state")
    kept = data.estimate.notnull().values.ravel()
    flat = {name: array.values.ravel()[kept] for name, array in data.items()}
    ax, place = axes(ax), np.arange(kept.sum())
    looks = (True, "reliable", "#0072B2", "#0072B2"), (False, "not reliable", "#808080", "white")
    for reliable, label, colour, face in looks:
        if (chosen := flat["reliable"] == reliable).any():
            ax.vlines(place[chosen], flat["lower"][chosen], flat["upper"][chosen], color=colour)
            ax.plot(place[chosen], flat["estimate"][chosen], "o", color=colour, markerfacecolor=face, ms=4, label=label)
    if truth is not None:
        ax.plot(place, flat["truth"], "k_", markersize=12, label="truth")
    label_entries(ax, data.estimate, kept)
    ax.set_ylabel(f"estimate and {100 * found.level:g}% interval")
    ax.legend()
    return ax
