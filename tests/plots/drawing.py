"""What the tests of plots share."""

import numpy as np
from matplotlib.figure import Figure

import jaxq

OF_SEVERAL = ["average_histogram", "bias_curve", "error_curves", "sum_density", "values"]
OF_ONE = [*OF_SEVERAL, "intervals", "partial_sum_paths", "policy_map", "value_map"]


def draw(name, result, ax=None, **where):
    source = jaxq.confidence_interval(result) if name == "intervals" else result
    return getattr(jaxq.plots, name)(source, ax or Figure().subplots(), **where)


def drawn_numbers(ax):
    parts = [line.get_xydata() for line in ax.lines] + [image.get_array() for image in ax.images]
    parts += [patch.get_verts() for patch in ax.patches]
    return np.concatenate([np.ravel(part) for part in parts])


def words(ax):
    legend = ax.get_legend()
    return " | ".join(
        [ax.get_title(), *(t.get_text() for t in ([legend.get_title(), *legend.texts] if legend else []))]
    )
