"""The error of a policy's value, or of a difference of two, from its influence function summed by cluster."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from ..empirical.clustered import Floats, Rows, ratio, shares
from .policy_values import ROUNDING, PolicyModel

UNSEEN_OUTCOMES = 2.0  # as Agresti and Coull add two successes to a binomial count
FEWEST_CLUSTERS = 10
FEWEST_DEGREES = 8
FEW_VISITS = 20
LARGE_SHARE = 0.01
OVERWEIGHT = 3
MOST_ENDLESS = 0.05  # a smaller chance of never ending is taken for a gap in the data

ENDLESS = "with gamma = 1 the policy has no finite value in this log"
LEAVES = "the policy leaves the data"
FEW_CLUSTERS = "too few independent units or episodes"
RARE = "rests on rare pairs or rare outcomes"
CONSTANT = "the data never varied"


class Bounds(NamedTuple):
    """An estimate, its interval, and the reason not to trust them, if there is one."""

    estimate: float
    lower: float
    upper: float
    reason: str


@dataclass(frozen=True, eq=False)
class Influence:
    """An estimate, with what its error depends on."""

    rows: Rows
    estimate: float
    error: Floats  # what each row adds to it
    flow: Floats  # the estimate's derivative in the target of one of the row's transitions
    target: Floats  # of each row
    unseen_pairs: Floats  # the discounted visits to each (state, action) that has no row
    unknown_states: Floats  # and to each state whose future the rows do not show
    endless: float  # the chance of never ending
    limits: tuple[float, float]  # what the rewards allow

    @staticmethod
    def of_value(model: PolicyModel) -> "Influence":
        """The policy's value from the starts."""
        rows, occupancy = model.rows, model.occupancy
        estimate, known = float(rows.start @ model.v), occupancy * ~model.unknown
        error = known[rows.state] * model.v_error
        if rows.fixed_start is None:
            # Where rows share a start between them, their squares must add up to that of one.
            error += rows.weight * np.sqrt(rows.first) / (rows.weight @ rows.first) * (model.v[rows.state] - estimate)
        return Influence(
            rows=rows,
            estimate=estimate,
            error=error,
            flow=ratio(known[:, None] * model.taken, rows.visits).flat[rows.pair],
            target=model.target,
            unseen_pairs=known[:, None] * (model.policy - model.chosen),
            unknown_states=occupancy * model.unknown,
            endless=float(occupancy @ model.endless),
            limits=value_limits(rows, model.gamma),
        )

    def __sub__(self, other: "Influence") -> "Influence":
        """The difference of two estimates from the same rows, in which the error that they share cancels."""
        return Influence(
            rows=self.rows,
            estimate=self.estimate - other.estimate,
            error=self.error - other.error,
            flow=self.flow - other.flow,
            target=self.target,
            unseen_pairs=self.unseen_pairs - other.unseen_pairs,
            unknown_states=self.unknown_states - other.unknown_states,
            endless=max(self.endless, other.endless),
            limits=(self.limits[0] - other.limits[1], self.limits[1] - other.limits[0]),
        )

    def bounds(self, level: float) -> Bounds:
        if self.endless > MOST_ENDLESS:
            return Bounds(np.nan, np.nan, np.nan, ENDLESS)
        n_clusters = self.rows.copies.sum()
        if n_clusters < 2:
            return Bounds(self.estimate, np.nan, np.nan, FEW_CLUSTERS)
        farthest, typical = self.scatter_of_targets()
        sampling, degrees = self.sampling_variance(farthest)
        # Each place outside the data could be as far off as any target seen, or all could be off by a typical amount.
        outside = np.abs(np.append(self.unseen_pairs, self.unknown_states))
        separately, together = farthest * np.linalg.norm(outside), typical * outside.sum()
        if outside.any() and max(separately, together) ** 2 >= sampling:
            return Bounds(np.nan, np.nan, np.nan, LEAVES)
        doubts = {
            FEW_CLUSTERS: n_clusters < FEWEST_CLUSTERS,
            CONSTANT: sampling == 0,
            RARE: degrees < FEWEST_DEGREES or self.leans_on_a_rare_pair(),
        }
        reason = next((text for text, holds in doubts.items() if holds), "")
        if sampling == 0:
            return Bounds(self.estimate, np.nan, np.nan, reason)
        margin = special.stdtrit(degrees, (1 + level) / 2) * np.sqrt(sampling + separately**2)
        least, most = min(self.limits[0], self.estimate), max(self.limits[1], self.estimate)  # in case of rounding
        lower, upper = np.clip([self.estimate - margin, self.estimate + margin], least, most)
        return Bounds(self.estimate, float(lower), float(upper), reason)

    def leans_on_a_rare_pair(self) -> bool:
        """Whether a pair with few visits has a large share in the estimate, and far more than it has in the log.

        Such a pair is at the edge of what the log explored, and what lies beyond it can change everything.
        """
        visits, share = self.rows.visits.ravel(), shares(self.rows.by_pair(np.abs(self.flow)).ravel())
        return bool(((visits < FEW_VISITS) & (share > np.maximum(LARGE_SHARE, OVERWEIGHT * shares(visits)))).any())

    def scatter_of_targets(self) -> tuple[float, float]:
        """How far targets lie from their mean, at most and typically, in the states that the estimate depends on."""
        matters = (self.rows.by_state(np.abs(self.flow)) > 0)[self.rows.state]
        targets, weights = self.target[matters], self.rows.weight[matters]
        if not matters.any() or np.ptp(targets) <= ROUNDING * np.abs(targets).max():
            return 0.0, 0.0
        distances = np.abs(targets - np.average(targets, weights=weights))
        return float(distances.max()), float(np.sqrt(np.average(distances**2, weights=weights)))

    def sampling_variance(self, farthest: float) -> tuple[float, float]:
        """The clustered variance and its degrees of freedom, which are few where a few clusters make most of it.

        It allows for outcomes that are too rare to have been seen, so that steady data do not give a width of zero.
        """
        copies, weight = self.rows.copies, self.rows.weight
        n_clusters = copies.sum()
        if farthest == 0:
            return 0.0, n_clusters - 1
        typical_flow = weight @ self.flow**2 / (weight @ np.abs(self.flow))
        # Scaled down, since fourth powers could overflow.
        squares = (np.bincount(self.rows.cluster, self.error) / copies / farthest) ** 2
        variance = copies @ squares * n_clusters / (n_clusters - 1) + UNSEEN_OUTCOMES * typical_flow**2
        unsteadiness = copies @ (squares - copies @ squares / n_clusters) ** 2
        degrees = 2 * variance**2 / max(unsteadiness, 2 * variance**2 / (n_clusters - 1))  # Satterthwaite's
        return float(variance * farthest**2), float(degrees)


def value_limits(rows: Rows, gamma: float) -> tuple[float, float]:
    """No return lies outside these if no reward lies outside those seen."""
    steps, endings = rows.reward[~rows.terminated], rows.reward[rows.terminated]
    if len(steps):
        for_ever = [0.0 if r == 0 else r / (1 - gamma) if gamma < 1 else r * np.inf for r in (steps.min(), steps.max())]
        endings = np.append(endings, for_ever)
    return float(endings.min()), float(endings.max())
