"""Distances in the graph of a problem's moves."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import dijkstra


def steps_to(targets: NDArray[np.bool_], predecessors: sparse.csr_array) -> NDArray[np.float64]:
    """The fewest steps from each state to a target, or inf."""
    if not targets.any():
        return np.full(len(targets), np.inf)
    return dijkstra(predecessors, indices=np.flatnonzero(targets), unweighted=True, min_only=True)


def approaching_actions(
    kernel: sparse.csr_array, distance: NDArray, shape: tuple[int, int], *, arrives: NDArray[np.bool_] | bool = False
) -> NDArray[np.int64]:
    """Of each state's actions that can lessen its `distance`, the one that leaves the least on average.

    `kernel` is (pair, state), and `arrives` marks the (state, action) pairs that can reach the target directly.
    """
    moves = kernel.tocoo()
    nearer = np.broadcast_to(arrives, shape).flatten()
    nearer[moves.row[distance[moves.col] < distance[moves.row // shape[1]]]] = True
    return np.where(nearer, kernel @ distance, np.inf).reshape(shape).argmin(1)
