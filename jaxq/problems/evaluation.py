"""The value of a policy: v = r + Pv, solved to rounding error in memory proportional to P where possible.

Each state's equation must hold to the rounding error of its own terms (the componentwise backward error of Oettli and
Prager). A value of 1e-200 is then as precise as one of 1e20 elsewhere in the same problem.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import linalg
from scipy.sparse.csgraph import reverse_cuthill_mckee

from ..common.residuals import require_solved
from .graphs import steps_to

DENSE_STATES = 300
RESIDUAL = 1e-15  # relative to the terms of a state's equation
SMALLEST = 1e-290  # rounding errors of smaller numbers underflow, so these count as this large
SHORT_RUN, LONG_RUN = 60, 3000  # Krylov iterations in a round
MOST_ROUNDS = 300  # each gains two decades or more, and float64 spans 600

Floats = NDArray[np.float64]


def inverse_without_pivoting(systems: Floats) -> Floats:
    """(I − P)⁻¹ for one or many dense I − P, with each entry right to its own precision.

    The diagonal of the transpose is the largest entry in its column, so LAPACK swaps none of its rows.
    """
    return np.asarray(np.linalg.inv(systems.mT).mT, dtype=np.float64)


class Evaluator:
    """Solves for one policy after another, and remembers when iterating has stalled.

    The two sparse methods fail on opposite problems. A chain or a grid mixes slowly, which stalls a Krylov method, but
    its LU factors are sparse. A random graph has dense factors but mixes fast.
    """

    def __init__(self) -> None:
        self.stalled = False

    def __call__(self, equations: "Equations", reward: Floats, guess: Floats, *, tolerance: float = RESIDUAL) -> Floats:
        if len(reward) <= DENSE_STATES:
            value = np.linalg.solve(np.eye(len(reward)) - equations.kernel.toarray(), reward)
            # LAPACK swaps rows, which can leave the rounding error of a large value in a small one.
            residual, allowed = equations.residual(reward, value, 10 * tolerance)
            return value if (np.abs(residual) <= allowed).all() else equations.by_factoring(reward)
        found = None
        if not self.stalled:
            found = equations.by_krylov(reward, guess, tolerance=tolerance, iterations=SHORT_RUN)
        self.stalled = found is None
        if found is None and not equations.factors_are_sparse:
            found = equations.by_krylov(reward, guess, tolerance=tolerance, iterations=LONG_RUN)
        return equations.by_factoring(reward) if found is None else found


class Equations:
    """v = r + Pv for one discounted transition matrix P, `kernel`, and any rewards r."""

    def __init__(self, kernel: sparse.csr_array) -> None:
        self.kernel = kernel

    @cached_property
    def system(self) -> sparse.csr_array:
        return sparse.eye_array(self.kernel.shape[0], format="csr") - self.kernel

    def residual(self, reward: Floats, value: Floats, tolerance: float) -> tuple[Floats, Floats]:
        """How far each state's equation is from holding, and how far it may be."""
        terms = np.abs(reward) + self.kernel @ np.abs(value) + np.abs(value) + SMALLEST
        long_sums = np.maximum(1, np.sqrt(np.diff(self.kernel.indptr)) / 4)
        return reward + self.kernel @ value - value, tolerance * long_sums * terms

    def by_krylov(self, reward: Floats, guess: Floats, *, tolerance: float, iterations: int) -> Floats | None:
        """Refine `guess` by rounds of BiCGSTAB, from the largest errors to the smallest. None if a round stalls."""
        # A value of exactly 0 is never reached by shrinking its error, so those are set beforehand.
        earns = reward != 0
        if not earns.all():
            earns = np.isfinite(steps_to(earns, self.kernel.T.tocsr()))
        value = guess * earns
        # From zero, a residual with few entries would break the method down.
        jitter = np.random.default_rng(0).uniform(-1e-3, 1e-3, len(reward)) * earns
        for _ in range(MOST_ROUNDS):
            residual, allowed = self.residual(reward, value, tolerance)
            wrong = np.abs(residual) > allowed
            if not wrong.any():
                return value
            size = np.abs(residual[wrong]).max()
            # Larger residuals are the rounding error of large values, and would drown the rest.
            residual = np.where(np.abs(residual) <= size, residual, 0) / size
            needed = np.clip(allowed[wrong].min() / size / 10, 1e-9, 1e-3)
            correction, _ = linalg.bicgstab(self.system, residual, jitter, rtol=needed, maxiter=iterations)
            left = np.linalg.norm(residual - self.system @ correction)
            if not left < np.linalg.norm(residual) / 100:
                return None
            value = value + size * correction
        return None

    def by_factoring(self, reward: Floats) -> Floats:
        value = self.factors.solve(reward)
        value += self.factors.solve(reward - self.system @ value)
        if np.isfinite(value).all():  # the caller reports an overflow
            require_solved("a policy's values", *self.residual(reward, value, 1))
        return value

    @cached_property
    def factors(self) -> linalg.SuperLU:
        # An M-matrix needs no pivoting, and without it no state's equation is mixed with one that it does not depend
        # on. Small panels keep SuperLU's workspace small.
        return linalg.splu(self.system.tocsc(), diag_pivot_thresh=0, panel_size=2, relax=2)

    @cached_property
    def factors_are_sparse(self) -> bool:
        """Whether the graph is deterministic, or narrow apart from a few hubs such as a state that others reset to."""
        if np.diff(self.kernel.indptr).max() <= 1:
            return True
        graph = self.kernel + self.kernel.T
        ordinary = np.flatnonzero(np.diff(graph.indptr) <= 10 * np.sqrt(graph.shape[0]))
        graph = graph[ordinary][:, ordinary]
        if not graph.nnz:
            return True
        place = np.argsort(reverse_cuthill_mckee(graph, symmetric_mode=True))
        edges = graph.tocoo()
        width = int(np.abs(place[edges.row] - place[edges.col]).max())
        return width**2 <= 10 * self.kernel.nnz
