"""Behaviour policies, and the pairs that a walk under one can reach."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from .mdp import MDP

SUM_TOLERANCE = 1e-6  # admits float32 thirds


def behaviour_table(mdp: MDP, behaviour: ArrayLike | None) -> NDArray[np.float64]:
    """Check a behaviour policy and return it as (state, action). None is uniform over the available actions."""
    if behaviour is None:
        return mdp.available / mdp.available.sum(1, keepdims=True)
    if isinstance(behaviour, xr.DataArray):
        behaviour = by_label(behaviour, {"state": mdp.states, "action": mdp.actions}, "behaviour")
    given = np.asarray(behaviour, dtype=np.float64)
    if given.shape not in (mdp.shape, (mdp.n_actions,), (1, mdp.n_actions)):
        raise ValueError(
            f"behaviour has shape {given.shape}. Give action probabilities for each state, {mdp.shape}, "
            f"or one row for all states, ({mdp.n_actions},)."
        )
    table = np.broadcast_to(given, mdp.shape)
    for wrong, remedy in (
        (~np.isfinite(table) | (table < 0), "Probabilities must lie between 0 and 1."),
        ((table > 0) & ~mdp.available, "That action is unavailable there: give it probability 0."),
    ):
        if wrong.any():
            state, action = np.argwhere(wrong)[0]
            raise ValueError(
                f"behaviour is {table[state, action]:g} at state {mdp.states[state]}, "
                f"action {mdp.actions[action]}. {remedy}"
            )
    sums = table.sum(1)
    for state in np.flatnonzero(np.abs(sums - 1) > SUM_TOLERANCE)[:1]:
        raise ValueError(f"behaviour sums to {sums[state]:g} at state {mdp.states[state]}. Each row must sum to 1.")
    return table / sums[:, None]


def by_label(array: xr.DataArray, coords: dict[str, ArrayLike], name: str) -> NDArray[np.float64]:
    """The values of a labelled array in the order of `coords`, with length 1 along the dimensions that it lacks."""
    try:
        chosen = array.sel({dim: labels for dim, labels in coords.items() if dim in array.indexes})
        return chosen.variable.set_dims(list(coords)).values
    except (KeyError, ValueError) as error:
        raise ValueError(
            f"The labels of {name}, along {array.dims}, do not match this problem's, along {tuple(coords)}. "
            f"Use its own labels, or pass {name}.values."
        ) from error


def reachable_pairs(mdp: MDP, possible: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The (state, action) pairs that a walk from the start can visit, using only the `possible` outcomes."""
    moves = possible & ~mdp.terminated
    starts = np.flatnonzero(mdp.restart)
    root = mdp.n_states  # an extra node that leads to every start
    sources = np.concatenate([mdp.pair[moves] // mdp.n_actions, np.full(len(starts), root)])
    targets = np.concatenate([mdp.successor[moves], starts])
    graph = sparse.csr_array((np.ones(len(sources)), (sources, targets)), shape=(root + 1, root + 1))
    reached = np.zeros(root + 1, dtype=bool)
    reached[breadth_first_order(graph, root, return_predecessors=False)] = True
    taken = np.bincount(mdp.pair[possible], minlength=root * mdp.n_actions).reshape(mdp.shape) > 0
    return taken & reached[:root, None]
