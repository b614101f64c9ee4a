"""What the methods of intervals share: their margins, and the reasons to distrust one for an optimal value.

An optimal value rests on every action, and not only on the greedy ones. So these reasons add to those of its standard
error, which are the same as for a given policy.
"""

from typing import NamedTuple

import numpy as np

from ..empirical.reliability import (
    BARELY_SEEN,
    RARE_SHARE,
    Codes,
    Reason,
    StandardError,
    barely_seen,
    first_reason,
    matters,
)
from ..empirical.transitions import Floats
from .contrasts import Contrasts
from .errors import Errors


class Margins(NamedTuple):
    """An interval is `estimate` less `below`, to `estimate` plus `above`, for each contrast."""

    estimate: Floats
    below: Floats
    above: Floats
    reason: Codes


def limited(margins: Margins, errors: Errors, wanted: Contrasts, error: StandardError) -> Margins:
    """The margins cut to what the rewards allow, with no estimate where it rests on a state that no row leaves."""
    noise = errors.noise
    low, high = wanted.within_reach(noise.low.value), wanted.within_reach(noise.high.value)
    if wanted.minus is not None:
        low, high = low - high, high - low
    estimate = np.clip(margins.estimate, low, high)  # rounding can take it outside
    return Margins(
        estimate=np.where(error.unknown, np.nan, estimate),
        below=np.minimum(margins.below, estimate - low),
        above=np.minimum(margins.above, high - estimate),
        reason=first_reason({Reason.LEADS_OUTSIDE: error.unknown}, margins.reason),
    )


def plug_in_reasons(errors: Errors, wanted: Contrasts, error: StandardError) -> Codes:
    """Why each plug-in interval is not reliable."""
    mdp, stake = errors.mdp, wanted.within_reach(errors.stake)
    steps_untried = wanted.total(errors.carried(mdp.chance_outside) + errors.occupancy @ mdp.has_untried_action)
    rare = wanted.total(mdp.visits < BARELY_SEEN) | matters(chance_of_barely_seen(errors, wanted) * stake, error.size)
    return first_reason(
        {Reason.UNEXPLORED: matters(steps_untried * stake, error.size), Reason.RARE: rare}, error.reason
    )


def strict_reasons(errors: Errors, wanted: Contrasts, error: StandardError) -> Codes:
    """Why an interval is not reliable if its width allows nothing for unseen outcomes."""
    observed = error.observed_variance
    constant = np.sqrt(observed) <= np.finfo(float).eps * errors.solution.magnitude[wanted.plus]
    stricter = {Reason.RARE: error.size**2 > (1 + RARE_SHARE) * observed, Reason.CONSTANT: constant}
    found = first_reason(stricter, plug_in_reasons(errors, wanted, error))
    return np.where(constant & (found == Reason.RARE), np.int8(Reason.CONSTANT), found)


def chance_of_barely_seen(errors: Errors, wanted: Contrasts) -> Floats:
    """The highest chance that any policy, greedy or not, has of getting to a state with a barely seen action.

    The best reward may lie just beyond such a state, and then the greedy policy is wrong however well it is known.
    """
    mdp = errors.mdp
    goals = np.any(barely_seen(mdp.rows), axis=1) | (mdp.rows.visits.sum(1) == 0)
    chance = mdp.chance_to_reach(goals)
    if not wanted.of_pairs and wanted.minus is None:  # a state's value depends on all its actions
        chance = np.where(goals[mdp.states], 1, np.maximum.reduceat(chance, mdp.first))[mdp.state]
    return wanted.total(chance)
