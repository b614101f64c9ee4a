"""Values and policies on a grid."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from ..problems.mdp import MDP
from ..problems.solve import solve
from ..results.result import Result
from .style import axes, plain

ARROWS = {"left": "←", "up": "↑", "right": "→", "down": "↓"}
MOST_LABELLED = 150


def grid_table(source: Result | MDP, stepsize: Any) -> tuple[MDP, NDArray[np.float64]]:
    mdp = source if isinstance(source, MDP) else source.mdp
    if mdp is None or mdp.grid is None or mdp.directions is None:
        raise ValueError("A map needs a grid problem, such as a Gridworld or FrozenLake. Use jaxq.plots.values.")
    if isinstance(source, MDP):
        return mdp, np.where(mdp.terminal[:, None], np.nan, solve(mdp).q.values)
    table = source.tail_average if "tail_average" in source.data else source.last
    if "action" not in table.dims:
        raise ValueError("A map needs a table along (state, action). Use jaxq.plots.values.")
    table = table.isel(stepsize=0) if stepsize is None else table.sel(stepsize=stepsize)
    return mdp, (table.mean("run") if "run" in table.dims else table.sel(statistic="mean")).values


def draw_grid(mdp: MDP, value: NDArray[np.float64], texts: list[str], ax: Axes | None, size: str) -> Axes:
    assert mdp.grid is not None
    ax, width = axes(ax), len(mdp.grid[0])
    image = ax.imshow(value.reshape(-1, width), cmap="cividis")
    for state, mark in enumerate("".join(mdp.grid) if len(value) <= MOST_LABELLED else ""):
        row, column = divmod(state, width)
        colour = "white" if value[state] < np.mean(image.get_clim()) else "black"
        ax.text(column, row, texts[state], ha="center", va="center", color=colour, size=size)
        if mark not in ".F":
            ax.text(column - 0.42, row - 0.42, plain(mark), va="top", color=colour, size="small")
    ax.figure.colorbar(image, ax=ax, label="value", shrink=0.8)
    ax.set(xticks=[], yticks=[], title=plain(mdp.name))
    return ax


def value_map(source: Result | MDP, ax: Axes | None = None, *, stepsize: Any = None) -> Axes:
    """max q on the grid: of a result's mean tail average, at its first stepsize by default, or of an MDP's q*."""
    mdp, q = grid_table(source, stepsize)
    value = np.fmax.reduce(q, axis=1)
    return draw_grid(mdp, value, ["" if np.isnan(v) else f"{v:.3g}" for v in value], ax, "small")


def policy_map(source: Result | MDP, ax: Axes | None = None, *, stepsize: Any = None) -> Axes:
    """The greedy actions of the same table as `value_map`, as arrows. Tied actions each get one."""
    mdp, q = grid_table(source, stepsize)
    value, arrows = np.fmax.reduce(q, axis=1), np.array([ARROWS[name] for name in mdp.directions or ()])
    best = np.isclose(q, value[:, None], rtol=1e-9, atol=0)
    return draw_grid(mdp, value, ["".join(arrows[row]) for row in best], ax, "large")
