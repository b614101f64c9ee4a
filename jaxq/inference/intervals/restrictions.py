"""The options `available` and `reward_range`: which actions count, and how large a reward can be."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from ...common.messages import Option, some
from ...problems import checks
from ..empirical.transitions import Flags, Floats, Integers, Transitions

Available: TypeAlias = xr.DataArray | pd.DataFrame | Mapping | ArrayLike
RewardRange: TypeAlias = tuple[float, float]


def restricted(
    rows: Transitions, actions: pd.Index, available: Available | None, reward_range: RewardRange | None
) -> Transitions:
    """The rows of the pairs that are `available`, with their `reward_range`."""
    if available is not None:
        mask = rows.available & available_mask(available, rows.states, actions)
        rows = replace(rows.only(mask.ravel()[rows.pair]), available=mask)
        if not len(rows.pair):
            raise ValueError(Option("available") + " rules out every pair that was visited. Allow some of them.")
    if reward_range is not None:
        rows = replace(rows, reward_range=checked_range(reward_range, rows.reward))
    return rows


def available_mask(available: Available, states: pd.Index, actions: pd.Index) -> Flags:
    """A (state, action) mask, from a mask, a list of actions, or such a list for each of some states."""
    if isinstance(available, pd.DataFrame):
        available = xr.DataArray(available.rename_axis(index="state", columns="action"))
    if isinstance(available, xr.DataArray):
        try:
            available = available.sel(state=states.values, action=actions.values).transpose("state", "action").values
        except (KeyError, ValueError) as error:
            raise ValueError(
                "available needs every state and action, along (state, action), as log.visits has."
            ) from error
    if isinstance(available, Mapping):
        mask = np.ones((len(states), len(actions)), bool)
        for row, allowed in zip(positions(available, states, "state"), available.values(), strict=True):
            mask[row] = np.isin(np.arange(len(actions)), positions(allowed, actions, "action"))
        return mask
    if np.ndim(available) == 2:
        return checks.mask(available, (len(states), len(actions)), "available")
    return np.tile(np.isin(np.arange(len(actions)), positions(available, actions, "action")), (len(states), 1))


def positions(given: object, labels: pd.Index, kind: str) -> Integers:
    names = list(given) if isinstance(given, Iterable) and pd.api.types.is_list_like(given) else [given]
    found = labels.get_indexer(pd.Index(names, tupleize_cols=False))
    if (found < 0).any():
        unknown = some(repr(name) for name, place in zip(names, found, strict=True) if place < 0)
        raise ValueError(
            Option("available") + f" names the {kind} {unknown}, but the {kind}s are {some(map(repr, labels), 10)}."
        )
    return found


def checked_range(given: RewardRange, rewards: Floats) -> RewardRange:
    limits = checks.numbers(given, "reward_range")
    if limits.shape != (2,) or not np.isfinite(limits).all() or limits[0] > limits[1]:
        raise ValueError(
            Option("reward_range") + f" is {given!r}. Give the least and the most that a reward can be, such as (0, 1)."
        )
    checks.squarable(limits, name="limits in reward_range")
    if rewards.min() < limits[0] or rewards.max() > limits[1]:
        fits_as_costs = limits[0] <= -rewards.max() and -rewards.min() <= limits[1]
        as_rewards = f"Rewards are minus the costs, so for costs give ({0 - limits[1]:g}, {0 - limits[0]:g})."
        raise ValueError(
            Option("reward_range")
            + f" is {given!r}, but the rewards go from {rewards.min():g} to {rewards.max():g}. "
            + (as_rewards if fits_as_costs else "Widen it.")
        )
    return float(limits[0]), float(limits[1])
