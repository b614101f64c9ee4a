"""Checks on the numbers, labels and arrays that users give, with errors in their own terms."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..common.messages import Message, Option, Worded, some

MAX_PAIRS = 10**8
SUM_TOLERANCE = 1e-5  # admits float32, and thirds written with six decimals
ROUNDING = 1e-13
SQUARABLE = 1e140  # leaves room in float64 for sums of squares


def pair_name(pair: int | np.integer, states: pd.Index, actions: pd.Index) -> str:
    state, action = divmod(int(pair), len(actions))
    return f"state {states[state]}, action {actions[action]}"


def read_only(array: NDArray) -> NDArray:
    array.flags.writeable = False
    return array


def set_fields(frozen: object, **fields: Any) -> None:
    for name, value in fields.items():
        object.__setattr__(frozen, name, value)


def plain_label(label: Any) -> Any:
    """An observation as a value that can be hashed and printed: arrays and lists become tuples, and dicts text."""
    if hasattr(label, "tolist"):
        label = label.tolist()
    if isinstance(label, Mapping):
        return str({key: plain_label(label[key]) for key in sorted(label, key=str)})
    if type(label) in (list, tuple):
        return tuple(plain_label(item) for item in label)
    return tuple(sorted(map(plain_label, label), key=str)) if isinstance(label, set) else label


def labels(given: Any, kind: str) -> pd.Index:
    """Unique labels that are all numbers or all text, as xarray and netCDF need them."""
    if isinstance(given, str | set) or not isinstance(given, Iterable):
        raise ValueError(f"{kind}s is {given!r}. Give a list of labels, one for each {kind}, in order.")
    if getattr(given, "ndim", None) == 1:
        index = pd.Index(np.asarray(given), tupleize_cols=False)
    else:
        index = pd.Index([plain_label(label) for label in given], tupleize_cols=False)
    if index.empty or index.hasnans:
        raise ValueError(f"There must be at least one {kind}, and each needs a label.")
    index = index.infer_objects()
    if index.dtype.kind not in "iufb":
        index = pd.Index([str(plain_label(label)) for label in index], dtype=object)
    if not index.is_unique:
        raise ValueError(f"Two {kind}s are labelled {index[index.duplicated()][0]}. Give each its own label.")
    return index


def table_size(n_states: int, n_actions: int) -> None:
    if n_states * n_actions > MAX_PAIRS:
        raise ValueError(
            f"{n_states:,} states and {n_actions:,} actions make {n_states * n_actions:,} pairs, past the limit of "
            f"{MAX_PAIRS:,}. If states or actions are measurements, group them into bins first."
        )


def numbers(values: Any, name: str) -> NDArray[np.float64]:
    try:
        return np.asarray(values).astype(np.float64, casting="unsafe" if np.isrealobj(values) else "safe", copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of real numbers: {error}") from error


def codes(values: Any, count: int, name: str) -> NDArray[np.int64]:
    """Whole numbers from 0 to `count - 1`."""
    return within(values, count, name).astype(np.int64, copy=False)


def within(values: Any, count: int, name: str) -> NDArray:
    """The same, in the type that they were given in."""
    array = np.asarray(values)
    if array.dtype.kind not in "iu":
        array = numbers(array, name)
        if (array != np.floor(array)).any():
            raise ValueError(f"{name} holds {array[array != np.floor(array)][0]}. It takes whole numbers.")
    if array.size and not 0 <= array.min() <= array.max() < count:
        wrong = array.min() if array.min() < 0 else array.max()
        raise ValueError(f"{name} holds {wrong}. It takes whole numbers from 0 to {count - 1}.")
    return array


def flags(values: Any, name: str) -> NDArray[np.bool_]:
    array = np.asarray(values)
    if array.dtype != bool and not np.isin(numbers(array, name), (0, 1)).all():
        raise ValueError(f"{name} must hold only True and False, or 1 and 0.")
    return array.astype(bool, copy=False)


def mask(values: Any, shape: tuple[int, ...], name: str) -> NDArray[np.bool_]:
    array = flags(values, name)
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}. As a mask it needs the shape {shape}, states first.")
    return array


def same_length(columns: Mapping[str, NDArray]) -> None:
    shapes = {name: column.shape for name, column in columns.items()}
    if len(set(shapes.values())) > 1 or any(len(shape) != 1 for shape in shapes.values()):
        raise ValueError(f"These must be one-dimensional and of one length, but their shapes are {shapes}.")


def discount(gamma: Any) -> float:
    value = np.asarray(gamma)
    if value.shape or value.dtype.kind not in "iuf" or not 0 <= value <= 1:
        raise ValueError(Option("gamma") + f" is {gamma!r}. The discount must be a number from 0 to 1, such as 0.99.")
    return float(value)


def probabilities(values: NDArray, pair: NDArray, states: pd.Index, actions: pd.Index) -> NDArray[np.float64]:
    """Check that the outcomes of each pair are a distribution, and mend sums that are off by low precision."""
    if (wrong := ~np.isfinite(values) | (values < 0)).any():
        outcome = wrong.argmax()
        raise ValueError(
            f"A probability at {pair_name(pair[outcome], states, actions)} is {values[outcome]:g}. "
            "Probabilities must lie between 0 and 1."
        )
    sums = np.bincount(pair, values)[pair]
    excess = np.abs(sums - 1)
    if (wrong := excess > SUM_TOLERANCE).any():
        outcome = wrong.argmax()
        remedy = "Correct them, or divide them by their sum if they were rounded."
        if sums[outcome] == 0:
            remedy = (
                "If the action cannot be taken there, say so with "
                + Worded("the mask available=", "an npz array named available")
                + Message(" or a reward of -inf. If episodes end there, list the state in {}.", Option("terminal", ...))
            )
        raise ValueError(
            f"The probabilities at {pair_name(pair[outcome], states, actions)} sum to {sums[outcome]:.7g}, not 1. "
            + remedy
        )
    # Sums that are already right stay untouched, so that a stored MDP comes back with the same bits.
    return np.divide(values, sums, out=values.copy(), where=excess > ROUNDING)


def rewards(values: NDArray, pair: NDArray, states: pd.Index, actions: pd.Index) -> None:
    if (wrong := ~np.isfinite(values)).any():
        outcome = wrong.argmax()
        raise ValueError(
            f"A reward at {pair_name(pair[outcome], states, actions)} is {values[outcome]:g}. Rewards must be finite."
        )


def standard_deviations(reward_sd: Any) -> NDArray[np.float64]:
    values = numbers(reward_sd, "reward_sd")
    if (wrong := ~np.isfinite(values) | (values < 0)).any():
        raise ValueError(f"reward_sd holds {values[wrong][0]:g}. Give standard deviations: finite, and at least 0.")
    return values


def weights(weight: Any) -> NDArray[np.float64]:
    values = numbers(weight, "weight")
    if (wrong := ~np.isfinite(values) | (values <= 0)).any():
        raise ValueError(f"weight holds {values[wrong][0]:g}. Each row needs a finite weight above 0.")
    return values


def units(unit: Any) -> NDArray[np.integer]:
    """Labels of any kind as numbers from 0, in their sorted order."""
    array = np.asarray(unit)
    numbers_from_0 = (
        array.ndim == 1 and array.dtype.kind == "i" and array.size and 0 == array.min() <= array.max() < array.size
    )
    if numbers_from_0 and np.bincount(array).all():
        return array
    if array.ndim != 1 or (found := pd.factorize(array, sort=True)[0]).min(initial=0) < 0:
        raise ValueError("unit needs one label for each row, with none missing.")
    return found


def squarable(*arrays: NDArray, name: str = "rewards and values") -> None:
    """Refuse numbers whose variances would overflow float64, or vanish in it. NaN is passed over."""
    largest = max(np.fmax.reduce(np.abs(array), axis=None, initial=0) for array in arrays)
    if largest > SQUARABLE or 0 < largest < 1 / SQUARABLE:
        raise ValueError(
            f"The {name} reach {largest:.3g} in size, and their variances fit in float64 only for sizes from "
            f"{1 / SQUARABLE:g} to {SQUARABLE:g}. Scale the rewards {'down' if largest > 1 else 'up'}."
        )


def distribution(start: Any, states: pd.Index) -> NDArray[np.float64]:
    values = numbers(start, "start")
    if values.shape != states.shape:
        raise ValueError(
            f"start has shape {values.shape}. Give one state, {{state: probability}}, "
            f"or a probability for each of the {len(states):,} states."
        )
    if (wrong := ~np.isfinite(values) | (values < 0)).any():
        state = wrong.argmax()
        raise ValueError(f"start is {values[state]:g} at state {states[state]}. Probabilities lie between 0 and 1.")
    total = values.sum()
    if abs(total - 1) > SUM_TOLERANCE:
        raise ValueError(f"start sums to {total:.7g}, not 1. It takes a probability for each state.")
    return values / total if abs(total - 1) > ROUNDING else values


def every_state_acts(available: NDArray[np.bool_], states: pd.Index) -> None:
    stuck = states[~available.any(1)]
    if len(stuck):
        raise ValueError(
            f"No action is available in state {some(stuck)}. "
            + Message("Give each state an action, or list it in {} if episodes end there.", Option("terminal", ...))
        )


def whole(value: object, name: str, *, least: int, most: int) -> int:
    number = value.item() if getattr(value, "shape", None) == () else value  # type: ignore[attr-defined]
    if isinstance(number, float) and number.is_integer():
        number = int(number)
    if isinstance(number, bool) or not isinstance(number, int) or not least <= number <= most:
        raise ValueError(Option(name) + f" is {number!r}. Give a whole number from {least:,} to {most:,}.")
    return number


def is_list(values: object) -> bool:
    return isinstance(values, Iterable) and not isinstance(values, str) and getattr(values, "ndim", 1) > 0
