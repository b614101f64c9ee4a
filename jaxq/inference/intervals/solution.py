"""What an interval can be for: q*, v*, or the difference of two actions in one state."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..empirical.mdp import Model
from ..empirical.reliability import Codes, Reason, first_reason
from ..empirical.transitions import Sample

DIMS = {"q": ("state", "action"), "v": ("state",), "difference": ("state", "action", "other_action")}


class Contrasts(NamedTuple):
    """Each is one of a model's pairs, less another if `minus` is given. `place` is its flat position in the table.

    With `of_pairs`, each is a pair's q. Otherwise it speaks of a state, and depends on all the actions there.
    """

    place: NDArray[np.intp]
    plus: NDArray[np.intp]
    minus: NDArray[np.intp] | None = None
    of_pairs: bool = False

    def of(self, values: Any, rows: slice = slice(None)) -> Any:
        """The contrasts in `rows`, taken of values whose first axis is the pair."""
        plus = values[self.plus[rows]]
        return plus if self.minus is None else plus - values[self.minus[rows]]

    def total(self, values: NDArray[Any]) -> NDArray[Any]:
        """The sum of the values of each contrast's pairs."""
        return values[self.plus] if self.minus is None else values[self.plus] + values[self.minus]

    def within_reach(self, values: NDArray[Any]) -> NDArray[Any]:
        """Each contrast's entry of an array from `Reach.largest`."""
        return values[0 if self.of_pairs else 1, self.plus]


def leads(model: Model) -> Contrasts:
    """How far its state's greedy action is ahead of each pair."""
    pairs = np.arange(len(model.pairs))
    return Contrasts(pairs, model.greedy[model.state], pairs)


def contrasts(model: Model, of: str) -> Contrasts:
    if of == "q":
        return Contrasts(model.pairs, np.arange(len(model.pairs)), of_pairs=True)
    if of == "v":
        return Contrasts(model.states, model.greedy)
    seen = model.sample.visits > 0
    number, n_actions = (np.cumsum(seen) - 1).reshape(seen.shape), seen.shape[1]
    both = seen[:, :, None] & seen[:, None] & ~np.eye(n_actions, dtype=bool)
    state, action, other = np.nonzero(both)
    return Contrasts(np.flatnonzero(both), number[state, action], number[state, other])


def shortages(sample: Sample, of: str) -> Codes:
    """Why an entry of the table has too little data for any interval."""
    short = sample.shortages()
    if of == "q":
        return short
    if of == "v":
        untried = (short == Reason.NEVER_SEEN).any(1)
        return first_reason({Reason.UNEXPLORED: untried}, short.max(1))
    return first_reason({Reason.SAME_ACTION: np.eye(short.shape[1], dtype=bool)}, short[:, :, None], short[:, None])
