"""The page that every figure is drawn on."""

from typing import Any

from matplotlib.figure import Figure

PAPER: Any = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "legend.fontsize": 7.5,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
    "pdf.fonttype": 42,
}


def panels(rows: int, columns: int) -> tuple[Figure, Any]:
    """A figure and its (rows, columns) array of axes."""
    figure = Figure(figsize=(3.4 * columns, 2.7 * rows + 0.5), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


def draw_shared_legend(figure: Figure, columns: int) -> None:
    """One legend under the figure in place of the panels' own."""
    entries: dict[str, Any] = {}
    for ax in figure.axes:
        handles, labels = ax.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
        if legend := ax.get_legend():
            legend.remove()
    below: Any = "outside lower center"
    figure.legend(entries.values(), entries.keys(), loc=below, ncols=columns, handlelength=3.5)
