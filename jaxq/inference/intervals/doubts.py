"""The rules that say when an interval is not reliable. The experiment `reliability` measures what each withholds."""

import numpy as np
from numpy.typing import NDArray

from ..empirical.mdp import ROUNDING, Floats
from ..empirical.reliability import Codes, Reason, first_reason
from ..empirical.transitions import Sample
from .errors import Errors
from .solution import Contrasts

NEGLIGIBLE = 0.25  # in standard errors
RARE_SHARE = 0.25  # the allowance for unseen outcomes, beside the observed variance
BARELY_SEEN = 10  # with fewer visits, a pair may lead somewhere that the data never went
FEW_VISITS = 40  # with fewer, the mean of a skewed target is too far from normal
FEW_UNITS = 8


def plug_in_doubts(errors: Errors, wanted: Contrasts, error: Floats) -> Codes:
    """Why each plug-in interval, with the standard error `error`, is not reliable."""
    model = errors.model
    rare = wanted.total(model.visits < BARELY_SEEN) | nears_barely_seen(errors, wanted, error)
    if model.sample.reward_range is None:  # with a stated range, the allowance covers any tail
        # A few visits that look well behaved are no exception: they are the ones that missed the tail.
        rare |= errors.average(wanted, FEW_VISITS / model.visits) > 1.001
    few_units = errors.units is not None and errors.average(wanted, FEW_UNITS / errors.units.effective) > 1.001
    return first_reason(
        {
            Reason.UNEXPLORED: unexplored(errors, wanted, error),
            Reason.RARE: rare,
            Reason.FEW_UNITS: few_units,
            Reason.DEPENDENT: errors.inflation > 1,
        }
    )


def doubts(errors: Errors, wanted: Contrasts, error: Floats) -> Codes:
    """The same for the methods whose widths allow nothing for unseen outcomes, so that their rules are stricter."""
    observed = errors.observed(wanted)
    constant = np.sqrt(observed) <= np.finfo(float).eps * errors.model.magnitude[wanted.plus]
    rare = error**2 > (1 + RARE_SHARE) * observed
    stricter = first_reason({Reason.RARE: rare, Reason.CONSTANT: constant})
    found = first_reason({}, stricter, plug_in_doubts(errors, wanted, error))
    return np.where(constant & (found == Reason.RARE), np.int8(Reason.CONSTANT), found)


def near_ties(errors: Errors, wanted: Contrasts, of: str, error: Floats) -> Codes:
    """Where ties could shift a contrast materially, for the methods that do not allow for them."""
    return first_reason({Reason.NEAR_TIE: errors.tie_effect(wanted, of)[0] > NEGLIGIBLE * error})


def unexplored(errors: Errors, wanted: Contrasts, error: Floats) -> NDArray[np.bool_]:
    """Whether the greedy policy spends enough steps where something was never tried for that to matter."""
    to_unknown, untried = errors.model.unknown
    steps = wanted.total(errors.carried(to_unknown) + errors.occupancy @ untried)
    return steps * wanted.within_reach(errors.ranges.stake) > NEGLIGIBLE * error


def leads_outside(errors: Errors, wanted: Contrasts, error: Floats) -> NDArray[np.bool_]:
    """Whether the value of a state that was never left could move a contrast by more than its standard error."""
    model = errors.model
    if not model.lost.any():
        return np.zeros(len(error), bool)
    steps, ranges = wanted.total(errors.carried(model.unknown[0])), errors.ranges
    return (steps > ROUNDING) & (steps * wanted.within_reach(ranges.high.target - ranges.low.target) >= error)


def nears_barely_seen(errors: Errors, wanted: Contrasts, error: Floats) -> NDArray[np.bool_]:
    """Whether some policy, greedy or not, is likely enough to get to a state with a barely seen action.

    The best reward may lie just beyond such a state, and then the greedy policy is wrong however well it is known.
    """
    model = errors.model
    goals = np.any(barely_seen(model.sample), axis=1) | (model.sample.visits.sum(1) == 0)
    chance = model.chance_to_reach(goals)
    if not wanted.of_pairs and wanted.minus is None:  # a state's value depends on all its actions
        chance = np.where(goals[model.states], 1, np.maximum.reduceat(chance, model.first))[model.state]
    return wanted.total(chance) * wanted.within_reach(errors.ranges.stake) > NEGLIGIBLE * error


def barely_seen(sample: Sample) -> NDArray[np.bool_]:
    """The available pairs with too few visits, as (state, action)."""
    return sample.available & (sample.visits < BARELY_SEEN)
