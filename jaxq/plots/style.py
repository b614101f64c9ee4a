"""The look that all plots share: one colour and marker for a stepsize, and labels that stay text."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb

# Okabe and Ito's colours, for the stepsizes 0.1, 0.2, 0.4, … and round again.
COLOURS = np.array([to_rgb(c) for c in ("#0072B2", "#E69F00", "#D55E00", "#882255", "#56B4E9", "#CC79A7", "#009E73")])
MARKERS = "os^DvPX"
GREYS = ("#000000", "#808080", "#404040", "#A8A8A8")
DASHES = (":", "-.", "--", "-")


def stepsize_style(alpha: float, position: int = 0) -> dict[str, Any]:
    """The colour, marker and line of a stepsize, as keywords for Matplotlib's `plot`.

    A constant's look depends on its value alone. A schedule (`alpha` is NaN) is grey, with a look for each `position`.

    >>> stepsize_style(0.1)
    {'color': '#0072b2', 'marker': 'o', 'linestyle': '-'}
    """
    if not alpha > 0:
        return {"color": GREYS[position % 4], "marker": "x+*12"[position % 5], "linestyle": DASHES[position % 4]}
    doublings = np.log2(alpha / 0.1)
    red, green, blue = (np.interp(doublings, range(len(COLOURS)), tone, period=len(COLOURS)) for tone in COLOURS.T)
    return {"color": to_hex((red, green, blue)), "marker": MARKERS[round(doublings) % len(MARKERS)], "linestyle": "-"}


def plain(label: object) -> str:
    """A user's label, which Matplotlib must neither read as mathematics nor hide for its leading underscore."""
    text = str(label).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt  # only here, so that drawing on given axes needs no back end

    return plt.subplots(layout="constrained")[1]
