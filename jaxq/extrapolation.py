"""Richardson-Romberg extrapolation."""

from numbers import Real

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from .results.result import Result


def extrapolate(
    result: Result | xr.DataArray, exponent: float = 1, order: int = 1, *, of: str = "tail_average"
) -> xr.DataArray:
    """Cancel the leading bias between neighbouring constant stepsizes (Zhang and Xie, Section 4).

    For α and 2α this is 2·TA(α) − TA(2α). Any ratio works. Each combination is labelled by its smallest stepsize,
    and schedules are left out. Of a reduced result only the mean can be extrapolated.

    Args:
        result: A result, or any array along "stepsize".
        exponent: The bias is taken to be a series in α^exponent. Ties can call for ½.
        order: How many terms of the series to cancel. Each combination takes `order + 1` neighbouring stepsizes.
        of: The record to extrapolate, such as "tail_average_at".

    >>> import jaxq
    >>> result = jaxq.simulate(jaxq.envs.gridworld_1x3(), [0.1, 0.2, 0.4], steps=1000)
    >>> jaxq.extrapolate(result).stepsize.values
    array([0.1, 0.2])
    """
    if not isinstance(exponent, Real) or not 0 < exponent < np.inf:
        raise ValueError(f"exponent is {exponent!r}. Give a positive number: 1, or 0.5 where ties dominate the bias.")
    if not isinstance(order, int | np.integer) or order < 1:
        raise ValueError(f"order is {order!r}. Give the number of terms to cancel: 1 or more.")
    if isinstance(result, Result):
        values, alphas = getattr(result, of), result._study.stepsizes.constants
    elif isinstance(result, xr.DataArray) and "stepsize" in result.coords:
        values = result if "stepsize" in result.dims else result.expand_dims("stepsize")
        alphas = np.array([label if isinstance(label, Real) else np.nan for label in values.stepsize.values], float)
    else:
        raise TypeError(f'extrapolate takes a result, or an array along "stepsize", not {type(result).__name__}.')
    distinct, columns = np.unique(alphas, return_index=True)
    columns = columns[np.isfinite(distinct)]
    if len(columns) <= order:
        largest = min(alphas[columns[0]] * 2**order, 1.0) if len(columns) else 0.1 * 2**order
        wanted = [float(largest / 2**k) for k in range(order, -1, -1)]
        raise ValueError(
            f"Extrapolation of order {order} needs {order + 1} constant stepsizes in one result, and this has "
            f"{len(columns)}. Run simulate or replay with stepsizes={wanted}."
        )
    if "statistic" in values.dims:
        values = values.sel(statistic=["mean"])
    groups = np.lib.stride_tricks.sliding_window_view(columns, order + 1)
    weights = np.array([weights_at_zero(alphas[group] ** exponent) for group in groups])
    labelled = values.isel(stepsize=groups[:, 0])
    terms = (
        values.variable.isel(stepsize=groups[:, k]) * xr.Variable("stepsize", weights[:, k]) for k in range(order + 1)
    )
    return labelled.copy(data=sum(term.values for term in terms)).rename("extrapolated")


def weights_at_zero(nodes: NDArray[np.float64]) -> list[float]:
    """Lagrange's weights for the value at 0 of the polynomial through these nodes."""
    return [float(np.prod([other / (other - node) for other in np.delete(nodes, i)])) for i, node in enumerate(nodes)]
