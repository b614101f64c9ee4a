"""What an interval can be for: q*, v*, or the difference of two actions in one state."""

from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..empirical.reliability import Codes, Reason, first_reason
from ..empirical.transitions import Flags, Integers, Transitions
from ..empirical.values import OptimalValues

DIMS = {"q": ("state", "action"), "v": ("state",), "difference": ("state", "action", "other_action")}

Table = TypeVar("Table", NDArray, sparse.csr_array)


class Contrasts(NamedTuple):
    """Each is the q of a pair, less that of another if `minus` is given. `place` is its flat position in the table.

    With `of_pairs`, each is about its pair alone. Otherwise it is about a state, and depends on all the actions there.
    """

    place: Integers
    plus: Integers
    minus: Integers | None = None
    of_pairs: bool = False

    def of(self, values: Table, rows: slice = slice(None)) -> Table:
        """The contrasts in `rows`, taken of values whose first axis is the pair."""
        plus = values[self.plus[rows]]
        return plus if self.minus is None else plus - values[self.minus[rows]]

    def total(self, values: NDArray) -> NDArray:
        """The sum of the values of each contrast's pairs."""
        return values[self.plus] if self.minus is None else values[self.plus] + values[self.minus]

    def within_reach(self, values: NDArray) -> NDArray:
        """Each contrast's entry of an array from `Graph.largest_reachable`."""
        return values[0 if self.of_pairs else 1, self.plus]


def leads(solution: OptimalValues) -> Contrasts:
    """How far its state's greedy action is ahead of each pair."""
    pairs = np.arange(len(solution.q))
    return Contrasts(pairs, solution.greedy[solution.mdp.state], pairs)


def contrasts(solution: OptimalValues, of: str) -> Contrasts:
    """The entries of the table `of` for which there are rows."""
    mdp = solution.mdp
    if of == "q":
        return Contrasts(mdp.pairs, np.arange(len(mdp.pairs)), of_pairs=True)
    if of == "v":
        return Contrasts(mdp.states, solution.greedy)
    seen = mdp.rows.visits > 0
    number, n_actions = (np.cumsum(seen) - 1).reshape(seen.shape), seen.shape[1]
    both = seen[:, :, None] & seen[:, None] & ~np.eye(n_actions, dtype=bool)
    state, action, other = np.nonzero(both)
    return Contrasts(np.flatnonzero(both), number[state, action], number[state, other])


def shortages(rows: Transitions, of: str) -> Codes:
    """Why an entry of the table has too little data for any interval."""

    def among(states: Integers) -> Flags:
        return np.bincount(states, minlength=len(rows.states))[:, None] > 0

    never_left, entered = ~rows.visits.any(1, keepdims=True), among(rows.successor[~rows.terminated])
    short = first_reason(
        {
            Reason.UNAVAILABLE: ~rows.available,
            Reason.TERMINAL: never_left & ~entered & among(rows.successor[rows.terminated]),
            Reason.SUCCESSOR_ONLY: never_left & entered,
            Reason.NEVER_SEEN: rows.visits == 0,
            Reason.SEEN_ONCE: rows.visits < 2,
        }
    )
    if of == "q":
        return short
    if of == "v":
        untried = (short == Reason.NEVER_SEEN).any(1)
        return first_reason({Reason.UNEXPLORED: untried}, short.max(1))
    return first_reason({Reason.SAME_ACTION: np.eye(short.shape[1], dtype=bool)}, short[:, :, None], short[:, None])
