"""A user's policy as probabilities for a log's states and actions."""

from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from ...common.messages import Option, counted, some
from ...io.labels import plain_spelling
from ...problems import checks
from ...problems.log import Log
from ..empirical.transitions import Floats, Integers, shares

LOGGED = "logged"
FORMS = (
    "Give (state, action) probabilities, {state: action}, one action for every state, or None for the logged policy."
)

PolicyLike: TypeAlias = xr.DataArray | pd.DataFrame | pd.Series | Mapping | ArrayLike | None


class Policy(NamedTuple):
    """(state, action) `probabilities`, with zeros in a state where it acts as logged.

    `actions` are the log's, followed by any that only the policy takes.
    """

    probabilities: Floats
    actions: pd.Index
    notes: tuple[str, ...] = ()


def policy_for(log: Log, given: PolicyLike) -> Policy:
    """Check a policy, and match its labels with the log's."""
    if given is None or (isinstance(given, str) and given == LOGGED and LOGGED not in log.actions):
        return Policy(np.zeros(log.shape), log.actions)
    table = labelled_table(log, given)
    if not (table.index.is_unique and table.columns.is_unique):
        raise ValueError("policy names a state or an action twice. Give each once.")
    numbers = checked_probabilities(table)
    state, action = places(table.index, log.states), places(table.columns, log.actions)
    if not numbers[state >= 0].any():
        raise ValueError(
            Option("policy")
            + f" acts in none of the log's states. It has {some(table.index) or 'none'}, and the log has "
            f"{some(log.states)}. Use the log's labels."
        )
    numbers, foreign = numbers[state >= 0], table.index[(state < 0) & numbers.any(1)]
    refuse_misspelt(foreign, log.states, "state")
    refuse_misspelt(table.columns[(action < 0) & numbers.any(0)], log.actions, "action")
    new = (action < 0) & numbers.any(0)
    action[new] = len(log.actions) + np.arange(new.sum())
    actions = pd.Index([*log.actions, *table.columns[new]], dtype=object, tupleize_cols=False)
    probabilities = np.zeros((len(log.states), len(actions)))
    probabilities[np.ix_(state[state >= 0], action[action >= 0])] = numbers[:, action >= 0]
    if log.available is not None and len(
        ruled_out := np.flatnonzero(probabilities[:, : log.shape[1]] * ~log.available)
    ):
        pair = checks.pair_name(ruled_out[0], log.states, log.actions)
        raise ValueError(Option("policy") + f" takes {pair}, which is unavailable. Give it probability 0.")

    notes = []
    if len(missing := log.states[~probabilities.any(1) & log.visits.values.any(1)]):
        notes.append(
            f"The policy has no action in {counted(len(missing), 'state')}, and acts as logged: {some(missing)}."
        )
    if len(foreign):
        notes.append(f"The log never shows {counted(len(foreign), 'state')} of the policy: {some(foreign)}.")
    return Policy(probabilities, actions, tuple(notes))


def refuse_misspelt(unknown: pd.Index, labels: pd.Index, kind: str) -> None:
    """Raise ValueError for a label that the log spells otherwise, since the policy would act as logged there."""
    spellings = {plain_spelling(str(label)): label for label in labels} if len(unknown) else {}
    for label in unknown:
        if len(plain := plain_spelling(str(label))) > 1 and plain in spellings:
            raise ValueError(
                Option("policy") + f" has the {kind} {label!r}, and the log has {spellings[plain]!r}. Write it so."
            )


def places(wanted: pd.Index, labels: pd.Index) -> Integers:
    """Where each label is, or −1. Numbers and tuples also find the labels that are their text."""
    return labels.get_indexer([str(label) for label in wanted] if labels.dtype == object else wanted)


def labelled_table(log: Log, given: PolicyLike) -> pd.DataFrame:
    """Any form of a policy as a frame with states down and actions across."""
    if isinstance(given, xr.DataArray) and given.dims in (
        ("action",),
        ("state",),
        ("state", "action"),
        ("action", "state"),
    ):
        given = given if "state" in given.dims else given.expand_dims(state=log.states)
        given = given.transpose("state", ...)
        if len(given.indexes) == given.ndim:
            given = given.to_pandas()
    if isinstance(given, pd.DataFrame):
        return given
    if isinstance(given, Mapping | pd.Series):
        return of_choices(given.items())
    if np.isscalar(given):
        return of_choices((state, given) for state in log.states)
    return of_array(log, np.asarray(given))


def of_choices(choices: Iterable[tuple[Hashable, object]]) -> pd.DataFrame:
    """Each state with its action, its {action: probability}, or None."""
    states, rows = [], []
    for state, choice in choices:
        if isinstance(choice, list | np.ndarray):
            raise ValueError(f"policy has a list at state {state}. Give one action, or {{action: probability}}.")
        states.append(state)
        rows.append(choice if isinstance(choice, Mapping) else {} if pd.isna(choice) else {choice: 1.0})
    return pd.DataFrame(rows, index=pd.Index(states, tupleize_cols=False))


def of_array(log: Log, array: np.ndarray) -> pd.DataFrame:
    """(state, action) probabilities, one row of them for all states, or an action for each state."""
    is_one_row = array.dtype.kind == "f" and abs(array.sum() - 1) <= checks.SUM_TOLERANCE
    if array.shape == log.actions.shape and is_one_row:
        array = np.broadcast_to(array, log.shape)
    if array.ndim not in (1, 2):
        raise ValueError(f"policy is neither a table nor a list of actions. {FORMS}")
    axes = [axis_labels(length, labels) for length, labels in zip(array.shape, (log.states, log.actions), strict=False)]
    if any(labels is None for labels in axes):
        raise ValueError(
            f"policy has shape {array.shape}, and the log has {counted(len(log.states), 'state')} and "
            f"{counted(len(log.actions), 'action')}. {FORMS}"
        )
    return pd.DataFrame(array, *axes) if array.ndim == 2 else of_choices(pd.Series(array, axes[0]).items())


def axis_labels(length: int, labels: pd.Index) -> pd.Index | None:
    """The log's labels. Or 0, 1, … for the array of a whole model, where the log has only some of those numbers."""
    if length == len(labels):
        return labels
    numbered = labels.dtype.kind in "iu" and labels.min() >= 0 and labels.max() < length
    return pd.RangeIndex(length) if numbered else None


def checked_probabilities(table: pd.DataFrame) -> Floats:
    """NaN counts as 0, and a row may be all zeros."""
    numbers = checks.numbers(table.to_numpy(), "policy")
    numbers = np.where(np.isnan(numbers), 0, numbers)
    if len(wrong := np.flatnonzero(numbers < 0)):
        pair = checks.pair_name(wrong[0], table.index, table.columns)
        raise ValueError(f"policy is {numbers.flat[wrong[0]]:g} at {pair}. Probabilities must lie between 0 and 1.")
    sums = numbers.sum(1)
    if (off := (sums > 0) & (np.abs(sums - 1) > checks.SUM_TOLERANCE)).any():
        raise ValueError(
            f"policy sums to {sums[off][0]:g} at state {table.index[off.argmax()]}. Each row must sum to 1."
        )
    return shares(numbers)
