"""The constants in the papers' limit theorems, for tables and for linear features."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy.linalg import solve_continuous_lyapunov

from ..problems.mdp import MDP
from .diagnostics import checked_stepsize, require_dense
from .linearisation import linearise, padded

MAX_LYAPUNOV_ENTRIES = 2_000**2


def drift_matrix(mdp: MDP, behaviour: ArrayLike | None = None, *, features: ArrayLike | None = None) -> xr.DataArray:
    """Liu's A = D(I − γP^π*), or ΦᵀAΦ with `features`. Zhang and Xie's Ā is −A.

    >>> import jaxq
    >>> jaxq.theory.drift_matrix(jaxq.envs.gridworld_1x3()).values[0].round(3)
    array([ 0.167, -0.15 ,  0.   ,  0.   ,  0.   ,  0.   ])
    """
    linear = linearise(mdp, behaviour, features, square="A")
    return linear.labelled_matrix(linear.drift.toarray(), "drift")


def noise_covariance(
    mdp: MDP, behaviour: ArrayLike | None = None, *, features: ArrayLike | None = None
) -> xr.DataArray:
    """Σ of Liu's Theorem 4: the long-run covariance of the update at q*. For a table it is diag(μ·Var[ε | s, a]).

    >>> import jaxq
    >>> jaxq.theory.noise_covariance(jaxq.envs.gridworld_1x3()).values.diagonal().round(3)
    array([0.   , 0.214, 0.214, 0.177, 0.177, 0.   ])
    """
    linear = linearise(mdp, behaviour, features, square="Σ")
    return linear.labelled_matrix(linear.sigma(), "noise_covariance")


def poisson_solution(
    mdp: MDP, behaviour: ArrayLike | None = None, *, features: ArrayLike | None = None
) -> xr.DataArray:
    """The X of mean zero with X(y) − E[X(y′) | y] = F(q*, y) − E[F(q*, ·)], as (outcome, pair) or (outcome, feature).

    The states y of Liu's chain are the problem's outcomes, in the order of `mdp.pair`.

    >>> import jaxq
    >>> jaxq.theory.poisson_solution(jaxq.envs.gridworld_1x3()).sizes
    Frozen({'outcome': 10, 'pair': 6})
    """
    linear = linearise(mdp, behaviour, features)
    require_dense("the solution of Poisson's equation", len(mdp.pair), linear.count)
    axes = [xr.Coordinates({"outcome": np.arange(len(mdp.pair))}), linear.axis()]
    return padded(linear.poisson(), [linear.chain.outcomes, linear.used], axes, "poisson_solution")


def limit_covariance(
    mdp: MDP, behaviour: ArrayLike | None = None, *, features: ArrayLike | None = None
) -> xr.DataArray:
    """A⁻¹ΣA⁻ᵀ, the covariance of √K times the error of the average of K iterates under a polynomial stepsize.

    It is (pair, other_pair) over all pairs in row-major order, with NaN for those that cannot be visited, or
    (feature, other_feature) with `features`. It can be singular.

    >>> import jaxq
    >>> jaxq.theory.limit_covariance(jaxq.envs.gridworld_1x3()).values.diagonal().round(1)
    array([213.9, 264.1, 223.4, 318.9, 318.9, 258.3])
    """
    linear = linearise(mdp, behaviour, features, square="the limit covariance")
    covariance = linear.solve(linear.solve(linear.sigma()).T)
    return linear.labelled_matrix((covariance + covariance.T) / 2, "limit_covariance")


def stationary_covariance(
    mdp: MDP, alpha: float, behaviour: ArrayLike | None = None, *, features: ArrayLike | None = None
) -> xr.DataArray:
    """αV with AV + VAᵀ = Σ: the stationary covariance of the last iterate, to first order in the stepsize.

    >>> import jaxq
    >>> jaxq.theory.stationary_covariance(jaxq.envs.gridworld_1x3(), 0.01).values.diagonal().round(4)
    array([0.0179, 0.0263, 0.0242, 0.028 , 0.028 , 0.0199])
    """
    alpha = checked_stepsize(alpha)
    linear = linearise(mdp, behaviour, features, "the stationary covariance", MAX_LYAPUNOV_ENTRIES)
    if features is not None:
        linear.require_stable()
    covariance = alpha * solve_continuous_lyapunov(linear.drift.toarray(), linear.sigma())
    return linear.labelled_matrix((covariance + covariance.T) / 2, "stationary_covariance")


def bias_coefficient(
    mdp: MDP, behaviour: ArrayLike | None = None, *, features: ArrayLike | None = None
) -> xr.DataArray:
    """B of Zhang and Xie's Theorem 3, E[q∞] = q* + αB + o(α), as (state, action), or (feature,) with `features`.

    αB is the bias only while the iterate's spread is small beside the action gaps. Otherwise use `predict_bias`.

    >>> import jaxq
    >>> jaxq.theory.bias_coefficient(jaxq.envs.gridworld_1x3()).values.round(3)
    array([[ 0.09 ,  0.273],
           [ 0.226,  0.033],
           [ 0.046, -0.1  ]])
    """
    linear = linearise(mdp, behaviour, features)
    return linear.labelled_vector(linear.bias(), "bias_coefficient")
