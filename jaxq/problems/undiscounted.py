"""What γ = 1 needs: which states can idle for ever at no cost."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

NO_ACTION = -1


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
