"""Richardson-Romberg extrapolation."""

from numbers import Real
from typing import Any, overload

import chex
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jax import Array
from numpy.typing import ArrayLike

from ..common.jax_settings import standard_promotion
from ..simulation.result import Result, study_of


@overload
def extrapolate(
    result: Result | xr.DataArray, exponent: float = 1, order: int = 1, *, of: str = ...
) -> xr.DataArray: ...
@overload
def extrapolate(result: ArrayLike, exponent: float = 1, order: int = 1, *, stepsizes: ArrayLike) -> Array: ...
def extrapolate(
    result: Result | ArrayLike,
    exponent: float = 1,
    order: int = 1,
    *,
    of: str = "tail_average",
    stepsizes: ArrayLike | None = None,
) -> xr.DataArray | Array:
    """Cancel the leading bias between neighbouring constant stepsizes (Zhang and Xie, Section 4).

    For α and 2α this is 2·TA(α) − TA(2α). Any ratio works. Each combination is labelled by its smallest stepsize,
    and schedules are left out. Of a reduced result only the mean can be extrapolated.

    Args:
        result: A result, a labelled array along "stepsize", or a plain array with `stepsizes`.
        exponent: The bias is taken to be a series in α^exponent. Ties can call for ½.
        order: How many terms of the series to cancel. Each combination takes `order + 1` neighbouring stepsizes.
        of: The record to extrapolate, such as "tail_average_at".
        stepsizes: For a plain array, the distinct stepsizes along its first axis. They are combined in the order
            given, and the answer is a JAX array, so this works inside `jit` and `vmap`.

    >>> import jaxq
    >>> result = jaxq.simulate(jaxq.envs.gridworld_1x3(), [0.1, 0.2, 0.4], steps=1000)
    >>> jaxq.extrapolate(result).stepsize.values
    array([0.1, 0.2])
    """
    if not isinstance(exponent, Real) or not 0 < exponent < np.inf:
        raise ValueError(f"exponent is {exponent!r}. Give a positive number: 1, or 0.5 where ties dominate the bias.")
    if not isinstance(order, int | np.integer) or order < 1:
        raise ValueError(f"order is {order!r}. Give the number of terms to cancel: 1 or more.")
    if stepsizes is not None:
        return extrapolate_array(result, stepsizes, exponent=exponent, order=order)
    if isinstance(result, Result):
        values, alphas = getattr(result, of), study_of(result, "extrapolate").stepsizes.constants
    elif isinstance(result, xr.DataArray) and "stepsize" in result.coords:
        values = result if "stepsize" in result.dims else result.expand_dims("stepsize")
        alphas = np.array([label if isinstance(label, Real) else np.nan for label in values.stepsize.values], float)
    else:
        raise TypeError(
            f'extrapolate takes a result, or an array along "stepsize", not {type(result).__name__}. For a plain '
            "array, pass stepsizes= as well."
        )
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
    axis = values.get_axis_num("stepsize")
    ordered = np.moveaxis(values.values, axis, 0)[columns]
    combined = np.moveaxis(richardson_romberg(ordered, alphas[columns], exponent, order), 0, axis)
    return values.isel(stepsize=columns[:-order]).copy(data=combined).rename("extrapolated")


@standard_promotion()
def extrapolate_array(values: Result | ArrayLike, stepsizes: ArrayLike, *, exponent: float, order: int) -> Array:
    if isinstance(values, Result | xr.DataArray):
        raise TypeError("A result or a labelled array knows its stepsizes. Leave stepsizes= out.")
    values, stepsizes = jnp.asarray(values), jnp.asarray(stepsizes, float)
    chex.assert_rank(stepsizes, 1)
    chex.assert_equal_shape_prefix([values, stepsizes], 1)
    chex.assert_axis_dimension_gt(stepsizes, 0, order)
    return richardson_romberg(values, stepsizes, exponent, order)


def richardson_romberg(values: Any, stepsizes: Any, exponent: float, order: int) -> Any:
    """Combine each `order + 1` neighbours along the first axis, so as to cancel `order` powers of α^exponent.

    That is the value at α = 0 of the polynomial through them, in Lagrange's form.
    """
    count = len(stepsizes) - order
    nodes = (stepsizes**exponent).reshape(-1, *[1] * (values.ndim - 1))
    groups = [slice(k, k + count) for k in range(order + 1)]
    total = 0
    for own in groups:
        weight = 1
        for other in groups:
            if other != own:
                weight = weight * (nodes[other] / (nodes[other] - nodes[own]))
        total = total + weight * values[own]
    return total
