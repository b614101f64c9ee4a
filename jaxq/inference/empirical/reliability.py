"""The rules for a standard error and for whether an interval is reliable, which every interval from rows shares.

The experiments `reliability` and `decisions` measure what the rules withhold, and how often the rest covers.
"""

from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from .transitions import Flags, Floats, Transitions, ratio
from .values import ROUNDING

NEGLIGIBLE = 0.25  # in standard errors
RARE_SHARE = 0.25  # the allowance for unseen outcomes, beside the observed variance
BARELY_SEEN = 10  # with fewer visits, a pair may lead somewhere that the data never went
FEW_VISITS = 40  # with fewer, the mean of a skewed target is too far from normal
FEW_UNITS = 8
SEPARATE_PAIRS = 10  # where more share the variance, they are pooled
POOLING_POWER = 4
SLACK = 1.001  # so that rounding does not put a count below its threshold


class Reason(IntEnum):
    """Why an interval is not reliable. Where several hold, the first is given."""

    UNAVAILABLE = 0
    TERMINAL = 1
    SAME_ACTION = 2
    SUCCESSOR_ONLY = 3
    NEVER_SEEN = 4
    DIVERGED = 5
    NO_PARTNER = 6
    UNBOUNDED = 7
    NO_FINITE_VALUE = 8
    TOO_LARGE = 9
    SEEN_ONCE = 10
    LEAVES_DATA = 11
    LEADS_OUTSIDE = 12
    UNEXPLORED = 13
    ENDLESS = 14
    RARE = 15
    CONSTANT = 16
    FEW_UNITS = 17
    DEPENDENT = 18
    NO_STARTS = 19
    TRANSIENT = 20
    SHORT_BATCHES = 21
    BIAS = 22
    NEAR_TIE = 23
    UNCHECKED = 24
    NONE = 25


TEXT = {
    Reason.UNAVAILABLE: "action not available",
    Reason.TERMINAL: "terminal state",
    Reason.SAME_ACTION: "an action against itself",
    Reason.SUCCESSOR_ONLY: "state seen only as a successor",
    Reason.NEVER_SEEN: "never seen",
    Reason.DIVERGED: "the run diverged",
    Reason.NO_PARTNER: "extrapolation needs a constant stepsize of at most 0.5",
    Reason.UNBOUNDED: "the empirical MDP has no finite value",
    Reason.NO_FINITE_VALUE: "with gamma = 1 the policy has no finite value in this log",
    Reason.TOO_LARGE: "too many pairs for this method",
    Reason.SEEN_ONCE: "seen once",
    Reason.LEAVES_DATA: "the policy leaves the data",
    Reason.LEADS_OUTSIDE: "depends on a state that no row leaves",
    Reason.UNEXPLORED: "depends on actions that were never tried",
    Reason.ENDLESS: "the greedy policy never ends",
    Reason.RARE: "rests on rare pairs or rare outcomes",
    Reason.CONSTANT: "the data never varied",
    Reason.FEW_UNITS: "rests on few units",
    Reason.DEPENDENT: "rows depend on each other",
    Reason.NO_STARTS: "the log does not show where episodes start",
    Reason.TRANSIENT: "the transient has not faded",
    Reason.SHORT_BATCHES: "batches too short",
    Reason.BIAS: "bias is large beside the width",
    Reason.NEAR_TIE: "near-tie between actions",
    Reason.UNCHECKED: "bias could not be checked",
    Reason.NONE: "",
}
Codes = NDArray[np.int8]


def checked_level(level: float) -> float:
    if np.ndim(level) or np.asarray(level).dtype.kind not in "if" or not 0 < level < 1:
        raise ValueError(f"level is {level!r}. Give a probability between 0 and 1, such as 0.95.")
    return float(level)


def first_reason(holds: Mapping[Reason, ArrayLike], *others: Codes) -> Codes:
    """The first reason that holds, or that is in `others`, for each entry of arrays that broadcast together."""
    codes = [np.where(where, reason, Reason.NONE).astype(np.int8) for reason, where in holds.items()]
    return np.minimum.reduce(np.broadcast_arrays(*codes, *others))


def has_bounds(reason: Codes) -> Flags:
    return reason > Reason.LEADS_OUTSIDE


def in_words(reason: Codes) -> NDArray[np.object_]:
    return np.array([TEXT[code] for code in Reason], dtype=object)[reason]


class Terms(NamedTuple):
    """The means whose errors, weighted and summed, are the error of an estimate. Most are the mean targets of pairs.

    Attributes:
        observed: The variance of each, as the rows show it.
        allowance: The variance that unseen outcomes would add.
        visits, units: The effective numbers of rows and of units that each rests on.
        all_units: The effective number of units in all the rows, or 1 if they have none.
        bounded: Whether the user gave the range of the rewards, so that the allowance covers any tail.
        dependent: Whether the rows depend on each other beyond their units.
    """

    observed: Floats
    allowance: Floats
    visits: Floats
    units: Floats
    all_units: float
    bounded: bool
    dependent: bool


class StandardError(NamedTuple):
    """The standard error of each estimate, its degrees of freedom, and any reason not to rely on it.

    An estimate is `unknown` if what the rows do not show could move it by as much as its sampling error.
    """

    size: Floats
    degrees: Floats
    reason: Codes
    unknown: Flags
    observed_variance: Floats

    def half_width(self, tail: Floats | float) -> Floats:
        """The error that is exceeded with the chance `tail`, by Student's t."""
        return -special.stdtrit(self.degrees, tail) * self.size


# Given a power k and arrays x along the terms, this gives Σ|weight|ᵏ·x, as (array, estimate).
WeightedSums = Callable[[int, Sequence[Floats]], Floats]


def standard_error(
    observed_variance: Floats, terms: Terms, weighted_sums: WeightedSums, *, steps_outside: Floats, span: Floats
) -> StandardError:
    """The standard errors of estimates whose variances, as the rows show them, are `observed_variance`.

    An estimate rests on the harmonic mean of its terms' visits and units, weighted by what each adds to its variance.
    The error allows for its discounted `steps_outside` the rows, each of which may be off by `span`.
    """
    noise = terms.observed + terms.allowance
    # The allowance makes up for few rows, so the degrees of freedom count only what is lost by having fewer units.
    lost = np.maximum(1 / np.maximum(terms.units - 1, 1) - 1 / np.maximum(terms.visits - 1, 1), 0)
    observed, allowance, *weighted = weighted_sums(
        2, [terms.observed, terms.allowance, noise / terms.visits, noise / terms.units, noise * lost]
    )
    per_visit, per_unit, per_degree = (ratio(each, observed + allowance) for each in weighted)
    sharing, pooling = (1, 1) if terms.bounded else pooling_of(terms, observed, allowance, weighted_sums)
    pool = np.clip(sharing, 1, pooling)  # the number of terms whose visits add up
    pool_of_units = np.clip(terms.all_units * per_unit, 1, pool)  # a pool has no more units than the log
    reasons: dict[Reason, ArrayLike] = {
        # A few visits that look well behaved are no exception: they are the ones that missed the tail.
        Reason.RARE: (FEW_VISITS * per_visit > SLACK * pool) & (not terms.bounded),
        Reason.FEW_UNITS: FEW_UNITS * per_unit > SLACK * pool_of_units,
        Reason.DEPENDENT: terms.dependent,
    }
    sampling, bias = np.sqrt(observed_variance + allowance / pooling), steps_outside * span
    return StandardError(
        size=np.hypot(sampling, bias),
        degrees=pool_of_units / np.maximum(per_degree, 1e-12),
        reason=first_reason(reasons),
        unknown=(steps_outside > ROUNDING) & (bias >= sampling),
        observed_variance=observed_variance,
    )


def pooling_of(terms: Terms, observed: Floats, allowance: Floats, weighted_sums: WeightedSums) -> tuple[Floats, Floats]:
    """The effective number of terms that share each estimate's variance, and the factor that divides its allowance.

    An estimate that is spread over many pairs is nearly normal even if each has few visits, and an outcome that one of
    them missed shows in others. So the factor grows quickly from 1 once more than SEPARATE_PAIRS share the variance. It
    stays small if few share the observed part, since pairs that never vary say nothing of the noise in the others.
    """
    noise = terms.observed + terms.allowance
    scale = noise.max() or 1.0  # fourth powers could overflow
    squares = weighted_sums(4, [(noise / scale) ** 2, (terms.observed / scale) ** 2])
    sharing, noisy = ratio((np.stack([observed + allowance, observed]) / scale) ** 2, squares)
    return sharing, np.maximum(np.minimum(sharing / SEPARATE_PAIRS, noisy), 1) ** POOLING_POWER


def matters(effect: Floats, error: Floats) -> Flags:
    """Whether something that could move an estimate by `effect` makes its interval unreliable."""
    return effect > NEGLIGIBLE * error


def barely_seen(rows: Transitions) -> Flags:
    """The available pairs with too few visits, as (state, action)."""
    return rows.available & (rows.visits < BARELY_SEEN)
