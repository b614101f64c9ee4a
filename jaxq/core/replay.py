"""The source that reads the rows of a log in order."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import pandas as pd
from jax.typing import ArrayLike
from numpy.typing import NDArray

from ..problems.log import Log, rows_of
from .indexing import take
from .philox import Clock
from .source import Memoryless, Outcomes
from .transition import Transition


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Replay(Memoryless):
    outcomes: Outcomes
    extras: dict[str, Any]  # a column for each that is read

    @staticmethod
    def of(log: Log, gamma: float, available: NDArray[np.bool_], extras: tuple[str, ...] = ()) -> "Replay":
        outcomes = Outcomes(
            state=log.state,
            action=log.action,
            reward=log.reward,
            next_state=log.next_state,
            terminated=log.terminated,
            gamma=np.float64(gamma),
            available=available,
        )
        columns = {"next_action": next_actions, "ended": episode_ends}
        return Replay(outcomes, {name: columns[name](log) for name in extras if name in columns})

    def transition(self, row: ArrayLike, clock: Clock, extras: tuple[str, ...] = ()) -> Transition:
        known = {name: take(column, row) for name, column in self.extras.items()}
        return self.outcomes.seen(row, clock, ())._replace(**known)


def episode_ends(log: Log) -> NDArray[np.bool_]:
    """An episode also ends where the next row starts from somewhere else, or belongs to another unit."""
    leaves = log.state[1:] != log.next_state[:-1]
    if log.unit is not None:
        leaves |= np.diff(log.unit) != 0
    return log.terminated | log.truncated | np.append(leaves, False)


def unit_by_unit(log: Log) -> Log:
    """The same rows, with those of each unit together. Units come in the order in which they first appear."""
    return rows_of(log, np.argsort(pd.factorize(log.unit)[0], kind="stable"))


def next_actions(log: Log) -> NDArray[np.int32]:
    """The action of the next row that starts from each row's next state, going round to the log's start if need be.

    Within an episode that is the very next row. A state that the log never leaves gives its first available action.
    """
    rows = np.arange(len(log))
    order = np.argsort(log.state, kind="stable")
    keys = log.state[order] * len(log) + order  # sorted by state, and then by row
    first, end = (np.searchsorted(keys, (log.next_state + more) * len(log)) for more in (0, 1))
    later = np.searchsorted(keys, log.next_state * len(log) + rows, side="right")
    found = log.action[order[np.minimum(np.where(later < end, later, first), len(log) - 1)]]
    never_left = 0 if log.available is None else log.available.argmax(1)[log.next_state]
    return np.where(first < end, found, never_left).astype(np.int32)
