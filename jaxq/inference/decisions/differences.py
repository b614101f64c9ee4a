"""Intervals for the difference between two actions of a state, when a given policy is followed afterwards."""

import numpy as np
from scipy import special

from ..empirical.clustered import Floats, Integers, ratio, sums
from .policy_values import ROUNDING, PolicyModel

GROUPS = 100  # each costs one solve
TOLERANCE = 1e-6


def differences(model: PolicyModel, pairs: Integers, others: Integers, level: float) -> tuple[Floats, Floats]:
    """q(pair) − q(other) and the half-width of its interval. They are NaN where the rows are too few."""
    rows = model.rows
    clusters = np.minimum(rows.clusters_of_pair.flat[pairs], rows.clusters_of_pair.flat[others])
    estimate, rounding = model.q.flat[pairs] - model.q.flat[others], ROUNDING * np.abs(model.q.flat[pairs])
    estimate = np.select([clusters == 0, np.abs(estimate) <= rounding], [np.nan, 0], estimate)
    if not len(pairs):
        return estimate, estimate
    # A few rows can agree by chance. So the error is at least what one more would cause, at the edge of those seen.
    lowest, highest = np.full((2, rows.shape[0]), [[np.inf], [-np.inf]])
    np.minimum.at(lowest, rows.state, model.target)
    np.maximum.at(highest, rows.state, model.target)
    radius = np.maximum(highest - lowest, 0)[pairs // rows.shape[1]] / 2
    least = ratio(radius, rows.visits.flat[pairs]) ** 2 + ratio(radius, rows.visits.flat[others]) ** 2
    error = np.sqrt(np.maximum(clustered_variance(model, pairs, others), least))
    degrees = np.where((clusters >= 2) & (error > rounding), clusters - 1, np.nan)
    return estimate, special.stdtrit(np.minimum(degrees, GROUPS), (1 + level) / 2) * error


def clustered_variance(model: PolicyModel, pairs: Integers, others: Integers) -> Floats:
    """The sum over clusters of the square of what each adds to the error, directly and through later values.

    A solve for each cluster would be too slow, so they are pooled in groups. Random signs keep the sum unbiased.
    """
    rows = model.rows
    signs = np.random.default_rng(0).choice([-1.0, 1.0], len(rows.copies))
    scale, group = (signs / np.sqrt(rows.copies))[rows.cluster], rows.cluster % GROUPS
    leads_to = model.gamma * (rows.moves[pairs] - rows.moves[others])
    variance = np.zeros(len(pairs))
    for members in np.split(np.argsort(group), np.cumsum(np.bincount(group))[:-1]):
        in_q = sums(rows.pair[members], scale[members] * model.q_error[members], rows.visits.size)
        in_v = sums(rows.state[members], scale[members] * model.v_error[members], rows.shape[0])
        variance += (in_q[pairs] - in_q[others] + leads_to @ model.accumulated(in_v, TOLERANCE)) ** 2
    return variance
