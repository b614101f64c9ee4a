"""Why an interval should not be trusted."""

from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Reason(IntEnum):
    """Where several hold, the first is given."""

    UNAVAILABLE = 0
    TERMINAL = 1
    SAME_ACTION = 2
    SUCCESSOR_ONLY = 3
    NEVER_SEEN = 4
    DIVERGED = 5
    NO_PARTNER = 6
    UNBOUNDED = 7
    TOO_LARGE = 8
    SEEN_ONCE = 9
    LEADS_OUTSIDE = 10
    UNEXPLORED = 11
    ENDLESS = 12
    RARE = 13
    CONSTANT = 14
    FEW_UNITS = 15
    DEPENDENT = 16
    TRANSIENT = 17
    SHORT_BATCHES = 18
    BIAS = 19
    NEAR_TIE = 20
    UNCHECKED = 21
    NONE = 22


TEXT = {
    Reason.UNAVAILABLE: "action not available",
    Reason.TERMINAL: "terminal state",
    Reason.SAME_ACTION: "an action against itself",
    Reason.SUCCESSOR_ONLY: "state seen only as a successor",
    Reason.NEVER_SEEN: "never seen",
    Reason.DIVERGED: "the run diverged",
    Reason.NO_PARTNER: "extrapolation needs a constant stepsize of at most 0.5",
    Reason.UNBOUNDED: "the empirical MDP has no finite value",
    Reason.TOO_LARGE: "too many pairs for this method",
    Reason.SEEN_ONCE: "seen once",
    Reason.LEADS_OUTSIDE: "depends on a state that no row leaves",
    Reason.UNEXPLORED: "depends on actions that were never tried",
    Reason.ENDLESS: "the greedy policy never ends",
    Reason.RARE: "rests on rare pairs or rare outcomes",
    Reason.CONSTANT: "the data never varied",
    Reason.FEW_UNITS: "rests on few units",
    Reason.DEPENDENT: "rows depend on each other",
    Reason.TRANSIENT: "the transient has not faded",
    Reason.SHORT_BATCHES: "batches too short",
    Reason.BIAS: "bias is large beside the width",
    Reason.NEAR_TIE: "near-tie between actions",
    Reason.UNCHECKED: "bias could not be checked",
    Reason.NONE: "",
}
Codes = NDArray[np.int8]


def first_reason(holds: dict[Reason, ArrayLike], *others: Codes) -> Codes:
    """The first reason that holds, or that is in `others`, for each entry of arrays that broadcast together."""
    codes = [np.where(where, reason, Reason.NONE).astype(np.int8) for reason, where in holds.items()]
    return np.minimum.reduce(np.broadcast_arrays(*codes, *others))


def has_bounds(reason: Codes) -> NDArray[np.bool_]:
    return reason > Reason.LEADS_OUTSIDE


def in_words(reason: Codes) -> NDArray[np.object_]:
    return np.array([TEXT[code] for code in Reason], dtype=object)[reason]
