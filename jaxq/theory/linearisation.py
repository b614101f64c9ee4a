"""Q-learning linearised at its fixed point. The tabular case is the linear one with Φ = I."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.sparse.linalg import splu

from ..problems.mdp import MDP
from .chain import Chain, ergodic_chain
from .diagnostics import MAX_ENTRIES, require_dense, warn_of_ties
from .features import Features
from .greedy import optimum, ties

SMALLEST_VISIT_RATE = 1e-150


class Linearisation:
    """The drift A and the noise φ(s, a)·ε at q* or θ*, over the coordinates that can move."""

    def __init__(self, chain: Chain, features: Features | None = None) -> None:
        self.chain, self.features = chain, features
        if chain.mu.min() < SMALLEST_VISIT_RATE:
            raise ValueError(
                f"Some pairs are visited too rarely to compute with: ρ is below {SMALLEST_VISIT_RATE:g}. "
                "Use a behaviour policy that explores more evenly."
            )
        if features is None:
            self.phi = sparse.eye_array(chain.n_pairs, format="csr")
            self.q, self.policy = optimum(chain)
            self.used, self.count = chain.pairs, chain.table.size
        else:
            self.phi = sparse.csr_array(features.matrix)
            theta, self.policy = features.fixed_point()
            self.q = features.matrix @ theta
            self.used, self.count = features.used, features.count
        greedy = chain.by_state(self.policy)
        self.error = chain.reward + chain.discount * (greedy @ self.q)[chain.successor] - self.q[chain.pair]
        self.slope = self.phi - chain.bootstrap @ (greedy @ self.phi)  # MΦ

    @cached_property
    def drift(self) -> sparse.csr_array:
        """A = ΦᵀDMΦ."""
        return self.phi.T @ (self.slope * self.chain.mu[:, None])

    def solve(self, right: NDArray[np.float64]) -> NDArray[np.float64]:
        """A⁻¹ times a vector or a matrix."""
        if self.features is not None:
            self.require_stable()
        scale = sparse.diags_array(1 / ((self.phi**2).T @ self.chain.mu))  # visit rates span many decades
        return splu((scale @ self.drift).tocsc()).solve(scale @ right)

    def require_stable(self) -> None:
        slowest = np.linalg.eigvals(self.drift.toarray()).real.min()
        if slowest <= 0:
            raise ValueError(
                f"θ* is not stable: A has an eigenvalue with real part {slowest:.3g}, so linear Q-learning drifts away "
                "from it and has no limit there. Lower gamma, or change the features or the behaviour policy."
            )

    @cached_property
    def noise(self) -> sparse.csr_array:
        """F(θ*, y) = φ(s, a)·ε as (outcome, coordinate)."""
        return self.phi[self.chain.pair] * self.error[:, None]

    @cached_property
    def noise_by_next_state(self) -> NDArray[np.float64]:
        """E[F(θ*, y)·1{the next state visited is t}] as (coordinate, t)."""
        chain = self.chain
        require_dense("its bias", len(self.used), chain.n_states)
        weighted = chain.mu[chain.pair] * self.error
        ending = np.outer(self.phi.T @ chain.expected(weighted * chain.terminated), chain.restart)
        return self.phi.T @ chain.by_successor(chain.probability * weighted) + ending

    @cached_property
    def noise_to_come(self) -> NDArray[np.float64]:
        """The expected sum of all future noise from each state, as (state, coordinate). It is 0 for tables."""
        chain = self.chain
        return chain.fundamental @ (chain.by_state(chain.behaviour * chain.expected(self.error)) @ self.phi)

    def sigma(self) -> NDArray[np.float64]:
        """Σ, the long-run covariance of the noise."""
        chain = self.chain
        same_step = (self.phi.T @ (self.phi * (chain.mu * chain.expected(self.error**2))[:, None])).toarray()
        if self.features is None:
            return same_step
        later = self.noise_by_next_state @ self.noise_to_come
        return same_step + later + later.T

    def poisson(self) -> NDArray[np.float64]:
        """X as (outcome, coordinate)."""
        if self.features is None:
            return self.noise.toarray()
        chain, ahead = self.chain, self.noise_to_come
        return self.noise + np.where(chain.terminated[:, None], chain.restart @ ahead, ahead[chain.successor])

    def bias(self) -> NDArray[np.float64]:
        """B. Being in a state says something about the recent noise, and the drift there turns that into a bias."""
        chain = self.chain
        tilt = (self.noise_by_next_state @ chain.fundamental).T  # ν(s)·(E[θ | s] − E[θ]) / α
        slope = self.slope.tocoo()
        felt = np.bincount(slope.row, slope.data * tilt[chain.state[slope.row], slope.col], chain.n_pairs)
        return -self.solve(self.phi.T @ (chain.behaviour * felt))

    def axis(self, prefix: str = "") -> xr.Coordinates:
        """The labels of all coordinates, those that cannot move included."""
        if self.features is not None:
            return xr.Coordinates({f"{prefix}feature": np.arange(self.count)})
        mdp = self.chain.mdp
        index = pd.MultiIndex.from_product([mdp.states, mdp.actions], names=[f"{prefix}state", f"{prefix}action"])
        return xr.Coordinates.from_pandas_multiindex(index, f"{prefix}pair")

    def labelled_vector(self, values: NDArray[np.float64], name: str) -> xr.DataArray:
        if self.features is None:
            return self.chain.labelled(values, name)
        return padded(values, [self.used], [self.axis()], name)

    def labelled_matrix(self, values: NDArray[np.float64], name: str) -> xr.DataArray:
        return padded(values, [self.used, self.used], [self.axis(), self.axis("other_")], name)


def padded(values: NDArray[np.float64], kept: list[Any], axes: list[xr.Coordinates], name: str) -> xr.DataArray:
    """`values` at the positions `kept` along each axis, and NaN elsewhere."""
    sizes = {dim: size for axis in axes for dim, size in axis.sizes.items()}
    array = xr.DataArray(np.full(list(sizes.values()), np.nan), dims=list(sizes), name=name)
    array.values[np.ix_(*kept)] = values
    for axis in axes:
        array = array.assign_coords(axis)
    return array


def linearise(
    mdp: MDP, behaviour: ArrayLike | None, features: ArrayLike | None, square: str = "", limit: int = MAX_ENTRIES
) -> Linearisation:
    """Check the assumptions and warn of ties. `square` names a square result, whose size is checked first."""
    if square and features is None:
        pairs = mdp.n_states * mdp.n_actions
        require_dense(square, pairs, pairs, limit)
    chain = ergodic_chain(mdp, behaviour)
    linear = Linearisation(chain, None if features is None else Features(chain, features))
    warn_of_ties(list(ties(chain, linear.q)), stacklevel=3)
    return linear
