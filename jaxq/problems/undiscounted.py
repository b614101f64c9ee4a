"""What γ = 1 needs: which states can idle for ever at no cost, and policies that are sure to end."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

NO_ACTION = -1


def steps_to(targets: NDArray[np.bool_], predecessors: sparse.csr_array) -> NDArray[np.float64]:
    """The fewest steps from each state to a target, or inf."""
    if not targets.any():
        return np.full(len(targets), np.inf)
    return dijkstra(predecessors, indices=np.flatnonzero(targets), unweighted=True, min_only=True)


def idle_actions(kernel: sparse.csr_array, reward: NDArray) -> NDArray[np.int64]:
    """For each state, an action that begins a whole future of zero expected rewards, or NO_ACTION."""
    n_actions = reward.shape[1]
    free = (reward == 0).ravel()
    free &= kernel @ ~free.reshape(reward.shape).any(1) == 0
    left = free.reshape(reward.shape).sum(1)
    arrivals = sparse.csc_array(sparse.diags_array(free.astype(float)) @ kernel)
    # A work list, because sweeps over all states would peel a chain one state at a time.
    lost = np.flatnonzero((left == 0) & (np.diff(arrivals.indptr) > 0)).tolist()
    while lost:
        state = lost.pop()
        for pair in arrivals.indices[arrivals.indptr[state] : arrivals.indptr[state + 1]].tolist():
            if free[pair]:
                free[pair] = False
                left[pair // n_actions] -= 1
                if not left[pair // n_actions]:
                    lost.append(pair // n_actions)
    return np.where(left > 0, free.reshape(reward.shape).argmax(1), NO_ACTION)


def ending_actions(kernel: sparse.csr_array, ends: NDArray[np.bool_], distance: NDArray) -> NDArray[np.int64]:
    """A policy that is sure to end: of the actions that can get nearer an end, the one that does most on average."""
    moves = kernel.tocoo()
    nearer = ends.flatten()
    nearer[moves.row[distance[moves.col] < distance[moves.row // ends.shape[1]]]] = True
    return np.where(nearer, kernel @ (distance + 1), np.inf).reshape(ends.shape).argmin(1)
