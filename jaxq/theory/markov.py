"""Finite Markov chains: period, stationary law and mixing time."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import dijkstra, reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from ..common.residuals import require_solved

SHIFT = 1e-12  # keeps the factorised matrix diagonally dominant, so that even tiny probabilities come out positive
MAX_FACTOR_WORK = 2e11
MAX_POWER_WORK = 2e9
MAX_DOUBLINGS = 40


def period(kernel: sparse.csr_array, ending: NDArray[np.float64], restart: NDArray[np.float64]) -> int:
    """The period of the irreducible chain `kernel + outer(ending, restart)`."""
    starts = np.flatnonzero(restart) if ending.any() else np.array([0])
    depth = dijkstra(kernel, indices=starts, unweighted=True, min_only=True).astype(np.int64)
    source, target = kernel.nonzero()
    return int(np.gcd.reduce(np.concatenate([depth[source] + 1 - depth[target], depth[ending > 0] + 1])))


def stationary_law(
    kernel: sparse.csr_array, ending: NDArray[np.float64], restart: NDArray[np.float64]
) -> NDArray[np.float64]:
    """The stationary law of the irreducible chain `kernel + outer(ending, restart)`, which stays sparse.

    Chains and grids mix slowly but factorise cheaply; well-connected graphs do the reverse.
    """
    n = len(ending)
    if ending.any():  # restarts pass through one extra node
        walk = sparse.block_array([[kernel, ending[:, None]], [restart[None, :], None]]).T.tocsc()
    else:
        walk = kernel.T.tocsc()
    identity = sparse.eye_array(walk.shape[0], format="csc")
    if n * _bandwidth(kernel) ** 2 <= MAX_FACTOR_WORK and n > 1:
        advance, rounds = splu((1 + SHIFT) * identity - walk, diag_pivot_thresh=0).solve, 200
    else:
        advance, rounds = (identity + walk).dot, max(200, int(MAX_POWER_WORK / walk.nnz))
    law = np.ones(walk.shape[0])
    for _ in range(rounds):
        previous, law = law, advance(law)
        law /= law.sum()
        if np.allclose(law, previous, rtol=1e-12, atol=1e-300):
            require_solved("the stationary distribution", walk @ law - law, law.max())
            return law[:n] / law[:n].sum()
    raise ValueError(
        f"The stationary distribution of this chain of {n:,} states is out of reach: it mixes too slowly. "
        "Use a smaller problem, or a behaviour policy that moves through it faster."
    )


def _bandwidth(kernel: sparse.csr_array) -> float:
    position = np.argsort(reverse_cuthill_mckee(kernel))
    source, target = kernel.nonzero()
    return float(np.abs(position[source] - position[target]).max(initial=0))


def steps_to_mix(kernel: NDArray[np.float64], law: NDArray[np.float64], tolerance: float) -> int:
    """The fewest steps after which every row is within `tolerance` of `law` in total variation."""

    def far(power: NDArray[np.float64]) -> bool:
        return np.abs(power - law).sum(1).max() / 2 > tolerance

    reached, steps = np.eye(len(law)), 0
    if not far(reached):
        return 0
    squares = [kernel]
    while far(squares[-1]):
        if len(squares) > MAX_DOUBLINGS:
            raise ValueError(
                f"The chain does not mix to {tolerance:g} in 2^{MAX_DOUBLINGS} steps. Raise the tolerance."
            )
        square = squares[-1] @ squares[-1]
        square[square < 1e-100] = 0  # subnormal products are very slow
        squares.append(square / square.sum(1, keepdims=True))
    for exponent in reversed(range(len(squares) - 1)):
        if far(further := reached @ squares[exponent]):
            reached, steps = further, steps + 2**exponent
    return steps + 1
