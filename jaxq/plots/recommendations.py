"""The decision table of a recommendation."""

import numpy as np
from matplotlib.axes import Axes

from ..inference.decisions.recommendation import Recommendation
from .style import axes, plain

LONGEST_LABEL = 30
BLUE, GREY = "#0072B2", "#808080"


def decisions(found: Recommendation, ax: Axes | None = None, *, most: int = 20) -> Axes:
    """The changes that `jaxq.recommend` advises, each with the difference that it makes and its interval.

    It shows the `most` visited of the changed states. A mark is filled where its interval lies above 0.

    >>> import jaxq
    >>> log = jaxq.trajectory(jaxq.simulate(jaxq.envs.gridworld_1x3(), 0.1, steps=10_000))
    >>> len(jaxq.plots.decisions(jaxq.recommend(log, gamma=0.9)).get_yticks())
    3
    """
    if not isinstance(found, Recommendation):
        raise TypeError(f"plots.decisions takes what jaxq.recommend returns, not {type(found).__name__}.")
    if not isinstance(most, int | np.integer) or most < 1:
        raise ValueError(f"most is {most!r}. Give a whole number, 1 or more.")
    ax, table = axes(ax), found.table[found.table.changed].head(most)
    if table.empty:
        ax.text(0.5, 0.5, found.verdict().replace(": ", ":\n"), ha="center", va="center", transform=ax.transAxes)
        ax.set_axis_off()
        return ax

    place, clear = np.arange(len(table)), (table.lower > 0).to_numpy()
    ax.axvline(0, color="k", linewidth=0.8)
    for chosen, label, colour, face in ((clear, "clear by itself", BLUE, BLUE), (~clear, "not clear", GREY, "white")):
        if chosen.any():
            ax.hlines(place[chosen], table.lower[chosen], table.upper[chosen], color=colour)
            ax.plot(table.difference[chosen], place[chosen], "o", color=colour, markerfacecolor=face, label=label)
    labels = [f"{short(row.state)}: {short(row.recommended)} over {short(row.against)}" for row in table.itertuples()]
    ax.set_yticks(place, labels, fontsize="small")
    ax.set_ylim(len(table) - 0.5, -0.5)
    visits = ax.secondary_yaxis("right")
    visits.set_yticks(place, [f"{count:,.0f}" for count in table.visits], fontsize="small")
    visits.set_ylabel("visits")
    shown = f"\nin the {most:,} most visited of {len(found.changed):,} changes" if len(found.changed) > most else ""
    ax.set_xlabel(f"difference and {100 * found.gain.level:g}% interval{shown}")
    heading = "A gain is shown" if found.gain_shown else "No gain is shown"
    ax.set_title(f"{heading}\n{found.gain.summary()}".replace(", not reliable", "\nnot reliable"), fontsize="medium")
    ax.legend(fontsize="small")
    return ax


def short(label: object) -> str:
    text = str(label)
    return plain(text if len(text) <= LONGEST_LABEL else text[: LONGEST_LABEL - 1] + "…")
