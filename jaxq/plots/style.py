"""The look that all plots share: a colour and marker for a stepsize, labels, and fonts that journals accept."""

from functools import partial
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure

from ..common import latex
from ..common.messages import warn
from ..stepsizes.notation import with_formulas

# Okabe and Ito's colours, for the stepsizes 0.1, 0.2, 0.4, … and round again.
COLOURS = np.array([to_rgb(c) for c in ("#0072B2", "#E69F00", "#D55E00", "#882255", "#56B4E9", "#CC79A7", "#009E73")])
MARKERS = "os^DvPX"
GREYS = ("#000000", "#808080", "#404040", "#A8A8A8")
DASHES = (":", "-.", "--", "-")
SHADING = 0.45  # how far the first variant's colour goes towards white, and the last one's towards black
TRUE_TYPE: Any = {"pdf.fonttype": 42, "ps.fonttype": 42}  # in place of Type 3, which many journals refuse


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


def variant_style(style: dict[str, Any], rows: pd.DataFrame, table: pd.DataFrame) -> dict[str, Any]:
    """The style of these rows of a table that may hold several variants of the rule's parameters."""
    labels = list(table.variant.unique()) if "variant" in table else []
    return shaded(style, labels.index(rows.variant.iloc[0]), len(labels)) if labels else style


def shaded(style: dict[str, Any], position: int, count: int) -> dict[str, Any]:
    """One of `count` variants: each has its own marker, and its own shade of the colour, from light to dark."""
    if count == 1:
        return style
    colour, shift = np.array(to_rgb(style["color"])), SHADING * (1 - 2 * position / (count - 1))
    red, green, blue = colour + shift * (1 - colour if shift > 0 else colour)
    return style | {"color": to_hex((red, green, blue)), "marker": MARKERS[position % len(MARKERS)]}


def plain(label: object) -> str:
    """A user's label, which Matplotlib must neither read as mathematics nor hide for its leading underscore."""
    text = latex.escaped(label) if mpl.rcParams["text.usetex"] else str(label).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def typeset(label: object) -> str:
    r"""The name of a stepsize or a curve, for a legend of your own: jaxq's formulas as mathtext, and the rest as text.

    >>> print(typeset("TA, (k+1)^-0.75, costs $5"))
    TA, $(k+1)^{-0.75}$, costs \$5
    """
    return with_formulas(label, plain)


def axes(ax: Axes | None) -> Axes:
    """The axes to draw on, in a figure that will be saved with TrueType fonts."""
    if ax is None:
        import matplotlib.pyplot as plt  # only here, so that drawing on given axes needs no back end

        ax = plt.subplots(layout="constrained")[1]
    figure: Any = ax.figure.figure  # a subfigure cannot be saved, and a figure's figure is itself
    # Matplotlib reads the font type only as it saves, from settings that belong to the user's whole program.
    vars(figure).setdefault("savefig", partial(save_with_true_type, figure))
    return ax


def save_with_true_type(figure: Figure, fname: Any, **options: Any) -> None:
    from matplotlib.backends.backend_pdf import PdfPages

    shares_fonts = isinstance(fname, PdfPages)  # it embeds them when it closes, and all its pages must agree
    if shares_fonts and mpl.rcParams["pdf.fonttype"] == 3:
        warn(
            "This PDF of several pages gets Type 3 fonts. "
            'Set matplotlib.rcParams["pdf.fonttype"] = 42 before opening it.'
        )
    with mpl.rc_context({} if shares_fonts else TRUE_TYPE):
        type(figure).savefig(figure, fname, **options)
