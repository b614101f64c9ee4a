"""Outcomes from arrays. Every layout is first brought to one: a sparse matrix with a row for each listed pair."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from ..common.messages import Message, Option, counted
from . import checks
from .outcomes import Outcomes

LAYOUTS = (
    "Give (S, A, S), (A, S, S), (S, S, A), a sparse (S, S) matrix for each action, or (L, S) with s_indices and "
    "a_indices. The probabilities come first and the rewards second."
)


def array_outcomes(
    P: Any,
    R: Any,
    *,
    action_axis: int | None,
    s_indices: Any,
    a_indices: Any,
    available: Any,
    states: Any,
    actions: Any,
    reward_sd: Any,
) -> Outcomes:
    """The outcomes that `MDP.from_arrays` was given."""
    if action_axis not in (None, 0, 1, 2, -1):
        raise ValueError(
            Option("action_axis") + f" is {action_axis!r}. Use 1 for (S, A, S), 0 for (A, S, S) and 2 for (S, S, A)."
        )
    by_action, axis = is_sparse_list(P), None
    P, shape = as_array(P, "P")
    in_pair_form = s_indices is not None or a_indices is not None
    if in_pair_form:
        actions = None if actions is None else checks.labels(actions, "action")
        pairs, n_actions = indexed_pairs(shape, s_indices, a_indices, actions=actions)
    else:
        axis = axis_of_actions(shape, 0 if by_action and action_axis is None else action_axis)
        if by_action and (axis == 2 or (axis == 1 and shape[0] == shape[1])):
            raise ValueError("A list of sparse matrices has one for each action. Leave action_axis out.")
        n_actions = shape[axis]
        pairs = np.arange(shape[1 if axis == 0 else 0] * n_actions).reshape(-1, n_actions)
        pairs = (pairs.T if axis == 0 else pairs).ravel()
    P = as_rows(P, axis)
    n_states = P.shape[1]
    states, actions = labels_for(states, n_states, "state"), labels_for(actions, n_actions, "action")

    entries = sparse.coo_array(P)
    row, successor = entries.row.astype(np.int64), entries.col.astype(np.int64)
    probability = checks.numbers(entries.data, "P")
    if not probability.all():  # a sparse matrix can store zeros
        row, successor, probability = (column[probability != 0] for column in (row, successor, probability))
    # An empty row gets an outcome of probability 0, which is an error unless something rules the pair out.
    empty = np.flatnonzero(np.bincount(row, minlength=len(pairs)) == 0)
    row, successor = np.concatenate([row, empty]), np.concatenate([successor, pairs[empty] // n_actions])
    probability = np.pad(probability, (0, len(empty)))
    pair = pairs[row]

    def by_outcome(given: Any, name: str) -> NDArray[np.float64]:
        array, found = as_array(given, name)
        if found == shape and not (in_pair_form and shape == (n_states, n_actions) and n_actions > 1):
            rows = as_rows(array, axis)
            values = (sparse.csr_array(rows) if sparse.issparse(rows) else rows)[row, successor]
        elif in_pair_form and found == pairs.shape:
            values = dense(array)[row]
        elif found == (n_states, n_actions):
            values = dense(array).ravel()[pair]
        elif found == (n_states,):
            values = dense(array)[pair // n_actions]
        else:
            by_pair = f"by row of P, {pairs.shape}" if in_pair_form else f"by state and action, {n_states, n_actions}"
            raise ValueError(
                f"{name} has shape {found}. Give it by state, ({n_states},), {by_pair}, or shaped like P, {shape}."
            )
        return checks.numbers(values, name)

    one_number = np.isscalar(reward_sd) or getattr(reward_sd, "shape", None) == ()
    terminated = np.zeros(len(pair), dtype=bool)
    outcomes = Outcomes(
        pair,
        probability,
        successor,
        reward=by_outcome(R, "R"),
        terminated=terminated,
        states=states,
        actions=actions,
        reward_sd=reward_sd if one_number else by_outcome(reward_sd, "reward_sd"),
    )
    if available is None:
        return outcomes
    return outcomes.take(checks.mask(available, (n_states, n_actions), "available").ravel()[pair])


def is_sparse_list(array: Any) -> bool:
    return is_list(array) and any(sparse.issparse(item) for item in array)


def is_list(array: Any) -> bool:
    return isinstance(array, list | tuple) or (
        isinstance(array, np.ndarray) and array.dtype == object and array.ndim == 1
    )


def dense(array: Any) -> NDArray:
    return array.toarray() if sparse.issparse(array) else array


def as_array(array: Any, name: str) -> tuple[Any, tuple[int, ...]]:
    """A dense or sparse array, with a list of sparse matrices stacked, and the shape that it was given in."""
    if isinstance(array, Mapping):
        raise ValueError(f"{name} is a dict. For a Gymnasium model use jaxq.envs.from_gymnasium. {LAYOUTS}")
    if is_sparse_list(array):
        matrices = [sparse.csr_array(matrix) for matrix in array]
        shapes = {matrix.shape for matrix in matrices}
        if len(shapes) > 1:
            raise ValueError(f"The matrices of {name} have the shapes {sorted(shapes)}. Each must be (S, S).")
        return sparse.vstack(matrices), (len(matrices), *shapes.pop())
    if not sparse.issparse(array):
        array = checks.numbers(list(array) if is_list(array) else array, name)
    if 0 in array.shape:
        raise ValueError(f"{name} is empty: it has shape {array.shape}.")
    return array, array.shape


def as_rows(array: Any, action_axis: int | None) -> Any:
    """An array shaped like P, with a row for each pair and a column for each next state."""
    if action_axis == 2:
        array = array.transpose((0, 2, 1))
    return array.reshape(-1, array.shape[-1]) if array.ndim > 2 else array


def axis_of_actions(shape: tuple[int, ...], action_axis: int | None) -> int:
    """Which axis of a three-dimensional P holds the actions. The other two must be of one length."""
    fitting = [axis for axis in range(3) if len(shape) == 3 and shape[axis - 1] == shape[axis - 2]]
    if not fitting:
        raise ValueError(f"P has shape {shape}. {LAYOUTS}")
    if action_axis is None and len(fitting) > 1 and shape[0] > 1:
        raise ValueError(
            f"P has shape {shape}, which can be read in three ways. "
            + Message("Pass {} for P[state, action, next], ", Option("action_axis", 1))
            + Message("{} for P[action, state, next], as in pymdptoolbox, ", Option("action_axis", 0))
            + Message("or {} for P[state, next, action], as in R and MATLAB.", Option("action_axis", 2))
        )
    axis = fitting[0] if action_axis is None else int(action_axis) % 3
    if axis not in fitting:
        raise ValueError(
            f"P has shape {shape}, "
            + Message("which does not fit {}. Use {}.", Option("action_axis", axis), Option("action_axis", fitting[0]))
        )
    return axis


def indexed_pairs(
    shape: tuple[int, ...], s_indices: Any, a_indices: Any, *, actions: pd.Index | None
) -> tuple[NDArray[np.int64], int]:
    """The pair of each row of P in the state-action-pair form, and the number of actions."""
    if len(shape) != 2 or not np.shape(s_indices) == np.shape(a_indices) == shape[:1]:
        raise ValueError(
            f"P, s_indices and a_indices have the shapes {shape}, {np.shape(s_indices)} and {np.shape(a_indices)}. "
            "Give (L, S), (L,) and (L,): a row of P, a state and an action for each of L pairs."
        )
    state = checks.codes(s_indices, shape[1], "s_indices")
    action = checks.codes(a_indices, checks.MAX_PAIRS if actions is None else len(actions), "a_indices")
    n_actions = int(action.max()) + 1 if actions is None else len(actions)
    checks.table_size(shape[1], n_actions)
    pairs = state * n_actions + action
    if (repeated := pd.Index(pairs).duplicated()).any():
        row = repeated.argmax()
        raise ValueError(f"s_indices and a_indices list state {state[row]}, action {action[row]} twice. List it once.")
    return pairs, n_actions


def labels_for(given: Any, count: int, kind: str) -> pd.Index:
    labels = pd.RangeIndex(count) if given is None else checks.labels(given, kind)
    if len(labels) != count:
        raise ValueError(f"{kind}s has {len(labels):,} labels, but P has {counted(count, kind)}.")
    return labels
