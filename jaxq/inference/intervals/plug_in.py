"""Normal intervals around the empirical MDP's solution, widened where actions may tie."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from ..empirical.mdp import Floats
from ..empirical.reliability import Codes, Reason, first_reason
from .doubts import leads_outside, plug_in_doubts
from .errors import MAX_ENTRIES, Errors
from .solution import Contrasts

BAND_DRAWS = 4000
ENDLESS = 1e9  # discounted steps


class Margins(NamedTuple):
    """An interval is `estimate` less `below`, to `estimate` plus `above`, for each contrast."""

    estimate: Floats
    below: Floats
    above: Floats
    reason: Codes


def plug_in(errors: Errors, wanted: Contrasts, of: str, *, level: float, simultaneous: bool) -> Margins:
    """Normal intervals from the limit covariance, widened where actions may tie."""
    error = errors.standard_error(wanted)
    normal = band_multiplier(errors, wanted, error, level) if simultaneous else special.ndtri((1 + level) / 2)
    shift, spread = errors.tie_effect(wanted, of)
    half = multiplier(errors, wanted, special.ndtr(-normal)) * error * spread
    # With γ = 1, the error of a policy that never ends adds up without limit.
    endless = (wanted.total(errors.carried(1.0 * (errors.noise > 0))) > ENDLESS) & (half > 0)
    half[endless] = np.inf
    # A maximum of noisy values is too high, so ties push q and v up. A difference can go either way.
    below, above = half + shift, half + shift * (of == "difference")
    reason = first_reason({Reason.ENDLESS: endless}, plug_in_doubts(errors, wanted, error))
    margins = within_range(Margins(wanted.of(errors.model.q), below, above, reason), errors, wanted)
    return withheld(margins, leads_outside(errors, wanted, error))


def withheld(margins: Margins, unknown: NDArray[np.bool_]) -> Margins:
    """The margins, with no estimate where it would rest on a state whose value is `unknown`."""
    reason = first_reason({Reason.LEADS_OUTSIDE: unknown}, margins.reason)
    return margins._replace(estimate=np.where(unknown, np.nan, margins.estimate), reason=reason)


def multiplier(errors: Errors, wanted: Contrasts, tail: Floats) -> Floats:
    """How many standard errors are exceeded with the chance `tail`: normal, or Student's where there are units.

    The allowance for unseen outcomes already makes up for few rows. So the degrees of freedom count only what is lost
    by having fewer units than rows.
    """
    if errors.units is None:
        return -special.ndtri(tail)
    lost = 1 / np.maximum(errors.units.effective - 1, 1) - 1 / np.maximum(errors.model.visits - 1, 1)
    return -special.stdtrit(1 / np.maximum(errors.average(wanted, np.maximum(lost, 0)), 1e-12), tail)


def band_multiplier(errors: Errors, wanted: Contrasts, error: Floats, level: float) -> float:
    """The quantile of the largest standardised error, or Bonferroni's bound where draws would not resolve it."""
    bound = -special.ndtri((1 - level) / 2 / max(1, len(error)))
    size = max(len(error), 0 if errors.units is None else errors.units.scores.nnz)
    if size * BAND_DRAWS > MAX_ENTRIES or (1 - level) * BAND_DRAWS < 20 or not len(error):
        return float(bound)
    targets = errors.draws(BAND_DRAWS)
    largest = (np.abs(errors.drawn(wanted, targets, errors.later(targets))) / (error[:, None] + 1e-300)).max(0)
    return float(np.clip(np.quantile(largest, level), special.ndtri((1 + level) / 2), bound))


def within_range(margins: Margins, errors: Errors, wanted: Contrasts) -> Margins:
    """The margins, cut to the values that the rewards allow."""
    low, high = (wanted.within_reach(side.value) for side in (errors.ranges.low, errors.ranges.high))
    if wanted.minus is not None:
        low, high = low - high, high - low
    estimate = np.clip(margins.estimate, low, high)  # rounding can take it outside
    below, above = np.minimum(margins.below, estimate - low), np.minimum(margins.above, high - estimate)
    return Margins(estimate, below, above, margins.reason)
