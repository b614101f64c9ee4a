"""Plots. Each takes a result and optional Matplotlib axes, and returns the axes.

`plots.numbers` gives the table behind a plot, and the plot also takes that table in place of the result.
"""

from . import numbers
from .curves import bias_curve, error_curves
from .distributions import average_histogram, partial_sum_paths, sum_density
from .maps import policy_map, value_map
from .style import stepsize_style
from .tables import intervals, values

__all__ = [
    "average_histogram",
    "bias_curve",
    "error_curves",
    "intervals",
    "numbers",
    "partial_sum_paths",
    "policy_map",
    "stepsize_style",
    "sum_density",
    "value_map",
    "values",
]
