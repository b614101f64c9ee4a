"""The maximum over each state's actions of values with given moments."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

POINTS = 2**13
NODES = np.linspace(-4.5, 4.5, 73)  # in standard deviations of a normal
NEARLY_NORMAL = 1e4  # a beta law's two parameters add up to at most this

Floats = NDArray[np.float64]


class Greedy(NamedTuple):
    """max q(s, ·) = policy·q(s, ·) + a remainder. `policy` is the chance that each action is the largest."""

    policy: Floats
    remainder_mean: Floats
    remainder_variance: Floats


def beta_quantiles(skew: Floats, kurtosis: Floats) -> Floats:
    """The quantiles at NODES of standardised beta laws with this skew and excess kurtosis, or of the nearest."""
    skew = skew.clip(-6, 6)
    kurtosis = np.maximum(kurtosis, skew**2 - 1.8)
    size = 3 * (kurtosis - skew**2 + 2) / np.maximum(1.5 * skew**2 - kurtosis, 1e-12)
    size = np.minimum(size, NEARLY_NORMAL)
    asymmetry = (size + 2) * skew / np.sqrt(((size + 2) * skew) ** 2 + 16 * (size + 1))
    a, b = (size / 2 * (1 - asymmetry))[..., None], (size / 2 * (1 + asymmetry))[..., None]
    return (special.betaincinv(a, b, special.ndtr(NODES)) * (a + b) - a) / np.sqrt(a * b / (a + b + 1))


def matrix_power(matrices: Floats, exponent: float) -> Floats:
    """A power of each symmetric matrix, without their negative or negligible eigenvalues."""
    values, vectors = np.linalg.eigh(matrices)
    kept = values > 1e-12 * np.abs(values).max(-1, keepdims=True)
    return (vectors * (kept * np.where(kept, values, 1) ** exponent)[..., None, :]) @ vectors.swapaxes(-1, -2)


class Maxima:
    """Integrates over fixed quasi-random points, so that the same moments always give the same answer.

    An entry is a normal part, passed on by other entries, plus the noise of its own recent outcomes. That noise
    follows a beta law, and its scale varies with the values of the states that the outcomes lead to.
    """

    def __init__(self, available: NDArray[np.bool_]) -> None:
        self.available, n_actions = available, available.shape[1]
        half = special.ndtri(stats.qmc.Sobol(3 * n_actions, rng=0).random(POINTS // 2)).T
        own, self.normals = np.split(np.concatenate([half, -half], axis=1), [n_actions])
        # Where each point's own noise falls among NODES, for interpolating a table of quantiles.
        place = np.interp(own, NODES, np.arange(len(NODES)))
        self.below = np.minimum(place.astype(int), len(NODES) - 2)
        self.fraction = place - self.below

    def __call__(self, mean: Floats, covariance: Floats, cumulants: Floats) -> Greedy:
        """The maximum in each state.

        Args:
            mean: Of the entries, as (state, action).
            covariance: For each state, of its entries followed by the relative changes in the scale of their noise.
            cumulants: The second to fourth of each entry's own noise, as (order, state, action).
        """
        n_actions = mean.shape[1]
        rows, entries = np.arange(n_actions), slice(n_actions)
        size = np.sqrt(cumulants[0]) + 1e-60
        quantiles = size[..., None] * beta_quantiles(cumulants[1] / size**3, cumulants[2] / size**4)
        passed_on = covariance.copy()
        passed_on[:, rows, rows] -= cumulants[0] * (1 + covariance.diagonal(0, 1, 2)[:, n_actions:])
        roots, exact_roots = matrix_power(passed_on, 0.5), matrix_power(covariance[:, entries, entries], 0.5)
        policy, remainder_mean, remainder_variance = np.zeros(mean.shape), np.zeros(len(mean)), np.zeros(len(mean))
        for state, (table, allowed) in enumerate(zip(quantiles, self.available, strict=True)):
            normal, scale_change = np.split(roots[state] @ self.normals, 2)
            noise = table[rows[:, None], self.below] + np.diff(table)[rows[:, None], self.below] * self.fraction
            draws = normal + (1 + scale_change) * noise
            draws -= draws.mean(1, keepdims=True)
            # Whiten the points and colour them again, so that their covariance is exact.
            draws = exact_roots[state] @ matrix_power(draws @ draws.T / POINTS, -0.5) @ draws
            draws = ((mean[state] - mean[state, allowed].max())[:, None] + draws)[allowed]
            largest = draws.max(0)
            on_top = draws == largest
            policy[state, allowed] = (on_top / on_top.sum(0)).mean(1)
            remainder = largest - policy[state, allowed] @ draws
            remainder_mean[state], remainder_variance[state] = remainder.mean(), remainder.var()
        return Greedy(policy, remainder_mean, remainder_variance)
