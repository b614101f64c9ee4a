"""What `estimate` tells a user beside its tables."""

import numpy as np

from ...common.messages import counted, some
from ...problems.log import Log
from .doubts import BARELY_SEEN, barely_seen
from .errors import MAX_ENTRIES, Errors
from .solution import contrasts
from .table import Fit

STRAY_ROWS, STRAY_SHARE = 3, 0.01  # of the rows of the commonest action
UNKNOWN = "Its value is unknown, so an estimate is NaN if that could move it by a standard error."


def notes_on(log: Log, fit: Fit) -> list[str]:
    """What was left out or looks wrong, and why."""
    sample, notes = fit.sample, []
    if fit.model is not None and fit.errors is None:
        notes.append(
            f"Intervals are left out, and no state counts as decided: {len(fit.model.pairs):,} pairs times "
            f"{len(fit.model.states):,} states is past the limit of {MAX_ENTRIES:,}."
        )
    if excluded := np.count_nonzero(~sample.available.ravel()[log.pair]):
        notes.append(f"Left out, because available= rules out the action: {counted(excluded, 'row')}.")
    if len(emptied := log.states[log.visits.values.any(1) & ~sample.visits.any(1)]):
        notes.append(f"In state {some(emptied, 10)}, available= leaves no action that was tried. {UNKNOWN}")
    if len(unknown := log.states[log.successor_only]):
        notes.append(
            f"State {some(unknown, 10)} is seen only as a successor. {UNKNOWN} If episodes end there, name it in "
            "terminal=."
        )
    if len(risky := log.states[fit.trapped.any(1)]):
        notes.append(
            f"In state {some(risky, 10)} an action is worth −inf: the log shows it leading to a loop that costs for "
            "ever. Add rows that leave the loop, mark its end as terminated, or use gamma below 1."
        )
    taken = sample.visits.sum(0)
    if len(stray := log.actions[(taken > 0) & (taken <= min(STRAY_ROWS, STRAY_SHARE * taken.max()))]):
        notes.append(
            f"The action {some(map(repr, stray))} is in at most {STRAY_ROWS} rows, and counts as untried in other "
            "states. If it is a typing error, mend it, or list the real actions in available=."
        )
    elif (barely_seen(sample).any(1) & sample.visits.any(1)).sum() > sample.visits.any(1).sum() / 2:
        notes.append(
            f"Most states have an action with under {BARELY_SEEN} visits, and it could be the best. For the best among "
            "the actions that were well tried, list those in available=."
        )
    return notes


def optimism(errors: Errors, reliable: np.ndarray) -> list[str]:
    """A warning, if choosing among actions that the data cannot tell apart can add a standard error to a state's value.

    `reliable` says, for each of the sample's states, whether the interval for its value is.
    """
    model = errors.model
    values = contrasts(model, "v")
    is_exact = reliable[model.states] & (errors.observed(values) == 0)  # nothing varies, so no action was lucky
    inflated = (errors.tie_effect(values, "v")[0] > errors.standard_error(values)) & ~is_exact
    if not inflated.any():
        return []
    return [
        f"The greedy policy's value is optimistic in {counted(inflated.sum(), 'state')} "
        f"({some(model.sample.states[model.states[inflated]])}): the same rows chose its actions and valued them, so "
        "luck counts as merit. jaxq.recommend gives a policy that is valued on rows that did not choose it."
    ]
