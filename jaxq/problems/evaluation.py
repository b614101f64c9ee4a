"""The value of a policy: v = r + Pv, solved to rounding error in memory proportional to P where possible."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import bicgstab, splu

DENSE_STATES = 300
RESIDUAL = 2e-15  # relative to the largest value
SHORT_RUN, LONG_RUN = 60, 3000  # Krylov iterations


class Evaluator:
    """Solves for one policy after another, and remembers when iterating has stalled.

    The two methods fail on opposite problems. A chain or a grid mixes slowly, which stalls a Krylov method, but its
    LU factors are sparse. A random graph has dense factors but mixes fast.
    """

    def __init__(self) -> None:
        self.stalled = False

    def __call__(self, kernel: sparse.csr_array, reward: NDArray, guess: NDArray) -> NDArray[np.float64]:
        if len(reward) <= DENSE_STATES:
            return np.linalg.solve(np.eye(len(reward)) - kernel.toarray(), reward)
        system = sparse.eye_array(len(reward), format="csr") - kernel
        value = None if self.stalled else by_krylov(system, reward, guess, SHORT_RUN)
        self.stalled = value is None
        if value is None and not has_sparse_factors(kernel):
            value = by_krylov(system, reward, guess, LONG_RUN)
        return by_factoring(system, reward) if value is None else value


def by_krylov(system: sparse.csr_array, reward: NDArray, value: NDArray, iterations: int) -> NDArray | None:
    """Refine `value` by rounds of BiCGSTAB. None if a round stalls."""
    # From zero, a residual with few entries would break the method down.
    jitter = np.random.default_rng(0).uniform(-1e-3, 1e-3, len(reward))
    before = np.inf
    while True:
        residual = reward - system @ value
        size, scale = np.abs(residual).max(), np.abs(value).max()
        if size <= RESIDUAL * scale:
            return value
        if not size < before / 100:
            return value if size <= 10 * RESIDUAL * scale else None
        with np.errstate(all="ignore"):
            tolerance = max(1e-9, RESIDUAL * scale / size / 10)
            correction, _ = bicgstab(system, residual / size, jitter, rtol=tolerance, maxiter=iterations)
            value, before = value + size * correction, size
        if not np.isfinite(value).all():
            return None


def by_factoring(system: sparse.csr_array, reward: NDArray) -> NDArray[np.float64]:
    # An M-matrix needs no pivoting. Small panels keep SuperLU's workspace small.
    factors = splu(system.tocsc(), diag_pivot_thresh=0, panel_size=2, relax=2)
    value = factors.solve(reward)
    return value + factors.solve(reward - system @ value)


def has_sparse_factors(kernel: sparse.csr_array) -> bool:
    """Whether the graph is deterministic, or narrow apart from a few hubs such as a state that all others reset to."""
    if np.diff(kernel.indptr).max() <= 1:
        return True
    graph = kernel + kernel.T
    ordinary = np.flatnonzero(np.diff(graph.indptr) <= 10 * np.sqrt(graph.shape[0]))
    graph = graph[ordinary][:, ordinary]
    if not graph.nnz:
        return True
    place = np.argsort(reverse_cuthill_mckee(graph, symmetric_mode=True))
    edges = graph.tocoo()
    width = int(np.abs(place[edges.row] - place[edges.col]).max())
    return width**2 <= 10 * kernel.nnz
