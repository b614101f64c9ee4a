"""The colour, marker and label of each curve. In one result, colour tells the stepsize. Among several, the result."""

import colorsys
import itertools
import weakref
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_hex

from ..inference.comparison.variants import joined
from ..simulation.result import Result, study_of
from .selection import Source
from .style import MARKERS, plain, stepsize_style, typeset, variant_style

# Okabe and Ito's colours and Tol's, in an order that sets the textbook rules furthest apart.
PALETTE = (
    *("#332288", "#cc79a7", "#0072b2", "#d55e00", "#009e73", "#999933"),
    *("#e69f00", "#56b4e9", "#333333", "#882255", "#8c613c"),
)
GOLDEN_TURN = 0.381966  # hues this far apart never repeat
LINES = ("-", ":", "-.")
FEW_LABELS = 4


class Owner(NamedTuple):
    """The result that an artist shows, and whether its label names it."""

    result: "weakref.ref[Result]"
    name: str
    labelled: bool


OWNERS: "weakref.WeakKeyDictionary[Artist, Owner]" = weakref.WeakKeyDictionary()
FIGURE_COLOURS: "weakref.WeakKeyDictionary[Any, dict[str, str]]" = weakref.WeakKeyDictionary()


def result_colour(name: str, ax: Axes) -> str:
    """One colour for a name in all panels of a figure, and in other figures too unless it is taken there."""
    colours = FIGURE_COLOURS.setdefault(ax.figure.figure, {})
    if name not in colours:
        taken = {*colours.values(), *(to_hex(line.get_color()) for line in ax.lines)}
        first = zlib.crc32(name.encode(errors="replace")) % len(PALETTE)
        more = (to_hex(colorsys.hsv_to_rgb(turn * GOLDEN_TURN % 1, 0.8, 0.7)) for turn in itertools.count())
        colours[name] = next(c for c in itertools.chain(PALETTE[first:], PALETTE[:first], more) if c not in taken)
    return colours[name]


@contextmanager
def beside_earlier(frame: pd.DataFrame, source: Source, ax: Axes) -> Iterator[pd.DataFrame]:
    """The table to draw. If the axes show another result already, both are named and this one gets its own colour."""
    if not isinstance(source, Result):
        yield frame
        return
    before, name = set(ax.get_children()), study_of(source, "A plot").rule.name
    others = {artist: OWNERS[artist] for artist in before if artist in OWNERS and OWNERS[artist].result() is not source}
    for artist, owner in others.items():
        if not owner.labelled and not (label := str(artist.get_label())).startswith("_"):
            artist.set_label(joined(plain(owner.name), label))
            OWNERS[artist] = owner._replace(labelled=True)
    if name in (names := {owner.name for owner in others.values()}):
        name = f"{name} ({len(names) + 1})"
    yield frame.assign(result=name) if others else frame
    OWNERS.update(dict.fromkeys(set(ax.get_children()) - before, Owner(weakref.ref(source), name, bool(others))))


def shared_setting(frame: pd.DataFrame) -> str | None:
    """The one curve that each of several results has, if that is so. It heads the legend, and labels leave it out."""
    alike = "result" in frame and frame.result.nunique() > 1 and frame.curve.nunique() == 1
    return typeset(frame.curve.iloc[0]) if alike else None


def legend(ax: Axes, frame: pd.DataFrame, **options: Any) -> None:
    """That of a sweep or of several results goes beside the axes once it is long, so as not to hide the data."""
    if ("variant" in frame or "result" in frame) and len(ax.get_legend_handles_labels()[1]) > FEW_LABELS:
        options |= {"loc": "upper left", "bbox_to_anchor": (1, 1), "fontsize": "x-small"}
    ax.legend(title=shared_setting(frame), **options)


def styled_curves(frame: pd.DataFrame, ax: Axes) -> Iterator[tuple[pd.DataFrame, dict[str, Any]]]:
    """The rows of each curve, and its label and look as keywords for `plot`."""
    for rows, style in by_result(frame, ax) if "result" in frame else by_stepsize(frame):
        if str(rows.curve.iloc[0]).startswith("RR"):
            style |= {"linestyle": "--", "markerfacecolor": "white"}
        yield rows, style


def by_stepsize(frame: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, dict[str, Any]]]:
    schedules = 0
    for curve, rows in frame.groupby("curve", sort=False):
        yield (
            rows,
            variant_style(stepsize_style(rows.alpha.iloc[0], schedules), rows, frame) | {"label": typeset(curve)},
        )
        schedules += int(rows.alpha.isna().all())


def by_result(frame: pd.DataFrame, ax: Axes) -> Iterator[tuple[pd.DataFrame, dict[str, Any]]]:
    """Markers and dashes tell a result's settings apart. Where each has only one, they repeat what colour tells."""
    groups = [rows for _, rows in frame.groupby(["result", "curve"], sort=False)]
    firsts = [rows.iloc[0] for rows in groups]
    # An extrapolation has the setting of its smaller stepsize.
    settings = [(row.alpha, str(row.get("variant"))) if row.alpha > 0 else row.curve for row in firsts]
    alone = len(groups) == frame.result.nunique()
    for position, (rows, row, setting) in enumerate(zip(groups, firsts, settings, strict=True)):
        place = position if alone else list(dict.fromkeys(settings)).index(setting)
        yield (
            rows,
            {
                "color": result_colour(str(row.result), ax),
                "marker": MARKERS[place % len(MARKERS)],
                "linestyle": "-" if alone else LINES[place % len(LINES)],
                "label": joined(plain(row.result), "" if shared_setting(frame) is not None else typeset(row.curve)),
            },
        )
