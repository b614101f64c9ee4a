"""Outcomes from arrays. Every layout is first brought to one: a sparse matrix with a row for each listed pair."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from . import checks
from .outcomes import Outcomes

LAYOUTS = (
    "Give (S, A, S), (A, S, S), a sparse (S, S) matrix for each action, or (L, S) with s_indices and a_indices. "
    "The probabilities come first and the rewards second."
)


def array_outcomes(
    P: Any, R: Any, action_axis: int | None, s_indices: Any, a_indices: Any, available: Any, states: Any, actions: Any
) -> Outcomes:
    """The outcomes that `MDP.from_arrays` was given."""
    if action_axis not in (None, 0, 1):
        raise ValueError(f"action_axis is {action_axis!r}. Use 1 for (S, A, S) and 0 for (A, S, S).")
    by_action = is_sparse_list(P)
    (P, shape), (R, reward_shape) = as_rows(P, "P"), as_rows(R, "R")
    in_pair_form = s_indices is not None or a_indices is not None
    if in_pair_form:
        actions = None if actions is None else checks.labels(actions, "action")
        pairs, n_actions = indexed_pairs(shape, s_indices, a_indices, actions)
    else:
        if by_action and action_axis == 1 and shape[0] == shape[1]:
            raise ValueError("A list of sparse matrices has one for each action. Leave action_axis out.")
        pairs, n_actions = grid_pairs(shape, 0 if by_action and action_axis is None else action_axis)
    n_states = shape[-1]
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

    if reward_shape == shape and not (in_pair_form and shape == (n_states, n_actions) and n_actions > 1):
        reward = (sparse.csr_array(R) if sparse.issparse(R) else R)[row, successor]
    elif in_pair_form and reward_shape == pairs.shape:
        reward = dense(R)[row]
    elif reward_shape == (n_states, n_actions):
        reward = dense(R).ravel()[pair]
    elif reward_shape == (n_states,):
        reward = dense(R)[pair // n_actions]
    else:
        by_pair = f"by row of P, {pairs.shape}" if in_pair_form else f"by state and action, {n_states, n_actions}"
        raise ValueError(
            f"R has shape {reward_shape}. Give rewards by state, ({n_states},), {by_pair}, or shaped like P, {shape}."
        )
    terminated = np.zeros(len(pair), dtype=bool)
    outcomes = Outcomes(pair, probability, successor, checks.numbers(reward, "R"), terminated, states, actions)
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


def as_rows(array: Any, name: str) -> tuple[Any, tuple[int, ...]]:
    """A dense or sparse array of at most two dimensions, and the shape that it was given in."""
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
    return (array.reshape(-1, array.shape[-1]) if array.ndim > 2 else array), array.shape


def grid_pairs(shape: tuple[int, ...], action_axis: int | None) -> tuple[NDArray[np.int64], int]:
    """The pair of each row of a three-dimensional P, and the number of actions."""
    fitting = [axis for axis in (0, 1) if len(shape) == 3 and shape[1 - axis] == shape[2]]
    if not fitting:
        raise ValueError(f"P has shape {shape}. {LAYOUTS}")
    if action_axis is None and len(fitting) == 2 and shape[0] > 1:
        raise ValueError(
            f"P has shape {shape}, which can be read in two ways. Pass action_axis=1 for P[state, action, next] "
            "or action_axis=0 for P[action, state, next], as in pymdptoolbox."
        )
    axis = fitting[0] if action_axis is None else int(action_axis)
    if axis not in fitting:
        raise ValueError(f"P has shape {shape}, which does not fit action_axis={axis}. Use action_axis={fitting[0]}.")
    pairs = np.arange(shape[0] * shape[1]).reshape(shape[2], shape[axis])
    return (pairs if axis == 1 else pairs.T).ravel(), shape[axis]


def indexed_pairs(
    shape: tuple[int, ...], s_indices: Any, a_indices: Any, actions: pd.Index | None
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
    for row in np.flatnonzero(pd.Index(pairs).duplicated())[:1]:
        raise ValueError(f"s_indices and a_indices list state {state[row]}, action {action[row]} twice. List it once.")
    return pairs, n_actions


def labels_for(given: Any, count: int, kind: str) -> pd.Index:
    labels = pd.RangeIndex(count) if given is None else checks.labels(given, kind)
    if len(labels) != count:
        raise ValueError(f"{kind}s has {len(labels):,} labels, but P has {checks.counted(count, kind)}.")
    return labels
