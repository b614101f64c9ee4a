"""Choosing where to depart from the logged behaviour: policy iteration that believes only what the rows support.

It descends from the safe policy improvement of Laroche, Trichelair and Tachet des Combes (2019), which keeps the logged
behaviour on pairs seen fewer than N times. No one N suits every log, so here each action's advantage is shrunk by how
noisy it is, beside how much the log's actions differ at all (empirical Bayes).
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from ..empirical.mdp import EmpiricalMDP
from ..empirical.transitions import Flags, Floats, Integers, ratio
from ..empirical.values import PolicyValues
from .clusters import Clusters

AS_LOGGED = -1
FEWEST_VISITS, AMPLE_VISITS = 10, 100
VISITS_PER_ROOT = 1.3  # between those, an action needs this many times the square root of its state's visits
FEWEST_CLUSTERS = 3
FALSE_ALARM = 0.05  # for each of two tests of whether actions matter at all
LEAST_EVIDENCE = 0.5  # in standard errors
MOST_ROUNDS = 50
LEAST_NOISE = 1e-9  # relative to the targets, so that rounding error does not pass for an effect


class Prior(NamedTuple):
    """For each (state, action): how far to believe its advantage, and the evidence that a departure needs.

    `information` is the number of independent rows that its comparison with the logged behaviour is worth.
    """

    information: Floats
    belief: Floats
    threshold: Floats


def departures(clusters: Clusters) -> Integers:
    """The action to take in each state, or AS_LOGGED."""
    candidates = can_be_judged(clusters)
    choice = np.full(len(candidates), AS_LOGGED)
    if not candidates.any():
        return choice
    mdp = EmpiricalMDP(clusters.rows)
    values = PolicyValues(mdp, np.zeros(candidates.shape))
    prior = prior_of(values, clusters, candidates)
    tried: set[bytes] = set()
    while len(tried) < MOST_ROUNDS:
        tried.add(choice.tobytes())
        effect = effects(values)
        supported = candidates & (effect * np.sqrt(prior.information) > prior.threshold)
        choice = np.where(supported.any(1), np.where(supported, prior.belief * effect, 0).argmax(1), AS_LOGGED)
        if choice.tobytes() in tried:
            break
        # Taking an action only as often as it is believed keeps luck in one state from inflating the others' values.
        values = PolicyValues(mdp, prior.belief * as_policy(choice, candidates.shape))
    return choice


def can_be_judged(clusters: Clusters) -> Flags:
    """The pairs with enough rows that the other half of the log will be able to value them.

    All of a state's visits would rest on those rows, so a busy state needs more of them.
    """
    rows = clusters.rows
    needed = np.clip(VISITS_PER_ROOT * np.sqrt(rows.visits.sum(1)), FEWEST_VISITS, AMPLE_VISITS)[:, None]
    return (rows.visits >= needed) & (clusters.per_pair >= FEWEST_CLUSTERS) & (rows.logged_policy < 1)


def as_policy(choice: Integers, shape: tuple[int, ...]) -> Floats:
    """(state, action) probabilities, with zeros in a state that stays as logged."""
    return (choice[:, None] == np.arange(shape[1])).astype(np.float64)


def noise(values: PolicyValues) -> Floats:
    """The standard deviation of the targets in each state of the log."""
    rows, squares = values.mdp.rows, values.state_residual**2 + (LEAST_NOISE * values.target) ** 2
    return np.sqrt(ratio(rows.by_state(squares), rows.by_state(1) - 1))


def effects(values: PolicyValues) -> Floats:
    """Each action's advantage over the logged behaviour, in units of its state's noise."""
    advantage = values.q - values.logged_mean[values.mdp.state]
    return ratio(values.mdp.as_table(advantage), noise(values)[:, None])


def prior_of(logged: PolicyValues, clusters: Clusters, candidates: Flags) -> Prior:
    """Estimate the variance τ² of true effects, from how far the scores z exceed what noise alone would give.

    With information n, an effect is believed by nτ²/(1 + nτ²). If the log as a whole shows that actions matter, a
    departure needs z² > log(1 + nτ²), which asks more of a pair as its data grow. If not, it must stand out alone.
    """
    rows = clusters.rows
    information = ratio(rows.visits, 1 - rows.logged_policy) / design_effect(logged, clusters, candidates)
    informative = candidates & (rows.by_state(logged.state_residual != 0) > 0)[:, None]
    n, squares = information[informative], (effects(logged) ** 2 * information)[informative]
    if not len(n):
        return Prior(information, np.zeros(candidates.shape), np.full(candidates.shape, np.inf))
    # The plain mean sees large effects of rare actions, and the weighted one is the steadier where effects are small.
    signal = information * max(np.mean((squares - 1) / n), max(np.sum(squares - 1), 1) / n.sum())
    if actions_matter(squares.sum(), rows.logged_policy * informative):
        threshold = np.maximum(np.sqrt(np.log1p(signal)), LEAST_EVIDENCE)
    else:
        threshold = np.full(candidates.shape, -special.ndtri(FALSE_ALARM / len(n)))
    return Prior(information, signal / (1 + signal), threshold)


def actions_matter(total: float, shares: Floats) -> bool:
    """Whether a sum of z² is more than chance, given how often its actions were logged (0 for the others).

    Two actions of a state have scores with a squared correlation that is the product of their odds. The sum is then
    about a scaled χ², with the same mean and variance.
    """
    odds, count = shares / (1 - shares), np.count_nonzero(shares)
    scale = 1 + (odds.sum(1) ** 2 - (odds**2).sum(1)).sum() / count
    return bool(special.chdtrc(count / scale, total / scale) < FALSE_ALARM)


def design_effect(values: PolicyValues, clusters: Clusters, candidates: Flags) -> float:
    """By what factor dependence within clusters raises the variance of the advantages, on average.

    In one state, a cluster adds U(a) − b(a)·ΣU to the advantage of action a, where U(a) is the sum of its residuals
    under a, and b is the logged policy. So a unit's lasting effect cancels if it takes the actions as others do.
    """
    rows, cells, (n_states, n_actions) = clusters.rows, clusters.cells, candidates.shape
    residual = ratio(values.td_error, noise(values)[rows.state]) * candidates.flat[rows.pair]
    # Summed over actions, the squares of those terms are ΣU(a)·(U(a) + overlap(a)·ΣU).
    overlap = ((rows.logged_policy**2).sum(1, keepdims=True) - 2 * rows.logged_policy).ravel()
    in_pair = np.bincount(cells.of_row, rows.weight * residual)
    place = pd.factorize(cells.cluster * n_states + cells.pair // n_actions)[0]
    in_state = np.bincount(place, in_pair)[place]
    clustered = (in_pair * (in_pair + overlap[cells.pair] * in_state) / clusters.copies[cells.cluster]).sum()
    independent = rows.weight @ (residual**2 * (1 + overlap[rows.pair]))
    return float(clustered / independent) if clustered > independent > LEAST_NOISE else 1.0
