"""Greedy actions, their gaps and their ties."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..problems.solve import solve
from .chain import Chain

TIE_TOLERANCE = 1e-9  # relative to the largest value


def optimum(chain: Chain) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """q* for each pair, and 1 at the pairs of one optimal policy."""
    solution = solve(chain.mdp)
    # The solver's choice among ties ends episodes, which matters when γ = 1.
    action = chain.mdp.actions.get_indexer(solution.policy.values[chain.states])
    return solution.q.values.ravel()[chain.pairs], one_hot(chain, action)


def one_hot(chain: Chain, action: NDArray[np.intp]) -> NDArray[np.float64]:
    return (chain.pairs % chain.mdp.n_actions == action[chain.state]).astype(np.float64)


def shortfall(chain: Chain, q: NDArray[np.float64]) -> NDArray[np.float64]:
    """How far each action is behind its state's best: exactly 0 within rounding, and infinite if unavailable."""
    rows = chain.rows(q)
    behind = rows.max(1, keepdims=True) - rows
    return np.where(behind <= TIE_TOLERANCE * np.abs(q).max(), 0, behind)


def gaps(chain: Chain, q: NDArray[np.float64]) -> NDArray[np.float64]:
    """The best value less the second best in each state, infinite where there is one action."""
    padded = np.pad(shortfall(chain, q), ((0, 0), (0, 1)), constant_values=np.inf)
    return np.partition(padded, 1, axis=1)[:, 1]


def ties(chain: Chain, q: NDArray[np.float64]) -> dict[Any, list[Any]]:
    """The labels of the best actions in each state that has several."""
    best = shortfall(chain, q) == 0
    tied = best.sum(1) > 1
    states, actions = chain.mdp.states[chain.states[tied]].tolist(), chain.mdp.actions.tolist()
    return {state: [actions[a] for a in np.flatnonzero(row)] for state, row in zip(states, best[tied], strict=True)}
