"""An estimate or a target as users give it: a number, an array or a labelled array."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ..common.messages import some
from ..core.rule import Rule
from ..problems import checks
from ..problems.behaviour import by_label
from ..problems.log import Log
from ..problems.mdp import MDP
from .study import Study, estimate_coords


def as_estimate(
    given: Any, name: str, *, problem: MDP | Log, rule: Rule, leading: Mapping[str, Any] | None = None
) -> NDArray[np.float64]:
    """A number, an array or a labelled array, in the shape of the rule's estimate after any `leading` dimensions."""
    coords = {dim: list(labels) for dim, labels in (leading or {}).items()} | estimate_coords(problem, rule)
    own, whole = rule.shape(problem.shape), tuple(map(len, coords.values()))
    if isinstance(given, xr.DataArray):
        others = [dim for dim in given.dims if dim not in coords]
        several = [dim for dim in others if given.sizes[dim] > 1]
        if several and set(rule.dims) <= set(given.dims):
            raise ValueError(
                f"{name} has {given.sizes[several[0]]:,} values of {several[0]}. Choose one, as in "
                f"{name}.isel({several[0]}=0)."
            )
        values = by_label(given.squeeze([dim for dim in others if dim not in several]), dict(coords), name)
    else:
        values = checks.numbers(given, name)
        if values.shape not in ((), own, whole):
            raise ValueError(f"{name} has shape {values.shape}. Give a number, or {own} along {rule.dims}.")
    return np.broadcast_to(values, whole).copy()


def as_target(study: Study, given: Any, leading: Mapping[str, Any] | None = None) -> NDArray[np.float64]:
    """Along any `leading` dimensions, the swept parameters, and then the estimate's dimensions."""
    for name, value in study.params.items():
        if isinstance(given, xr.DataArray) and name in given.indexes:
            if len(missing := np.setdiff1d(value, given.indexes[name])):
                raise ValueError(f"target has no table for {name} = {some(missing)}. Pass a target= that has one.")
            given = given if name in study.swept else given.sel({name: value}, drop=True)
    return as_estimate(
        given, "target", problem=study.problem, rule=study.rule, leading={**(leading or {}), **study.swept}
    )


def same_target(study: Study, one: NDArray[np.floating], other: NDArray[np.floating] | None) -> bool:
    """At the entries that are learned, and but for the last digits, which depend on the solver and the machine."""
    if other is None or one.shape != other.shape:
        return False
    one, other = one[..., study.learned], other[..., study.learned]
    return np.allclose(one, other, rtol=0, atol=1e-9 * np.nanmax(np.abs(other), initial=0), equal_nan=True)
