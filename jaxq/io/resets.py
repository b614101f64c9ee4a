"""Rows that record a reset, not a move.

After an episode ends, the next `step` of a Gymnasium vector environment ignores the action, pays 0 and returns the
first state of a new episode. A loop that logs every step thus writes a false move from the last state to the first.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..common.messages import Message, Option, Worded, counted, warn
from ..problems.log import Log, rows_of

MOST_ENVIRONMENTS = 4096
FEWEST_ENDINGS, ENDINGS_TRIED = 3, 30
SHARE = 0.9  # of endings that a reset must follow: where the logs of two environments are joined, one does not


def without_resets(log: Log, known: bool | None) -> Log:
    """The log without its resets. If they are not `known` to be there, only strong evidence removes them."""
    if known is False:
        return log
    ended = log.terminated | log.truncated
    endings = np.flatnonzero(ended)
    for lag in lags(log, ended, endings) if len(endings) >= (1 if known else FEWEST_ENDINGS) else ():
        before = endings[endings + lag < len(log)]
        resets = before[could_reset(log, ended, before, before + lag)] + lag
        if len(resets) >= SHARE * len(before) and (known or are_no_moves(log, resets, lag)):
            if not known:
                warn(
                    f"{log.name} has {counted(len(resets), 'row')} after endings that are resets, as Gymnasium's "
                    "vector environments log them, so they are left out. "
                    + Message("Pass {} if they are real moves.", Worded("autoreset=False", "--no-autoreset"))
                )
            order = np.argsort(np.arange(len(log)) % lag, kind="stable")  # one environment after another
            return rows_of(log, order[~np.isin(order, resets)])
    if known and len(endings):
        raise ValueError(
            Option("autoreset")
            + f" is True, but in {log.name} the row after an ending does not start from its next state and pay 0. "
            + Message("Leave {} out.", Option("autoreset"))
        )
    return log


def could_reset(log: Log, ended: NDArray[np.bool_], ending: NDArray, row: NDArray) -> NDArray[np.bool_]:
    return (log.state[row] == log.next_state[ending]) & (log.reward[row] == 0) & ~ended[row]


def lags(log: Log, ended: NDArray[np.bool_], endings: NDArray[np.intp]) -> list[int]:
    """The number of environments that take turns in the rows, if any makes nearly all of the first rows join up."""
    first, tried = endings[:ENDINGS_TRIED, None], np.arange(1, min(MOST_ENVIRONMENTS, len(log) // 2) + 1)
    inside = first + tried < len(log)
    fits = could_reset(log, ended, first, np.minimum(first + tried, len(log) - 1)) & inside
    for lag in tried[fits.sum(0) >= np.maximum(1, SHARE * inside.sum(0))]:
        rows = min(len(log) - lag, 1000)
        if (log.next_state[:rows] == log.state[lag : lag + rows]).mean() >= SHARE:
            return [int(lag)]
    return []


def are_no_moves(log: Log, suspects: NDArray[np.intp], lag: int) -> bool:
    """Whether these rows lead to where episodes start, rather than from there, and do what other rows never do."""
    starts = log.state[:lag]
    if np.isin(log.state[suspects], starts).sum() > np.isin(log.next_state[suspects], starts).sum():
        return False
    move = pd.factorize((log.pair * len(log.states) + log.next_state) * 2 + (log.reward == 0))[0]
    others = np.bincount(np.delete(move, suspects), minlength=move.max() + 1)
    # Good and Turing: a real move is new about as often as the other rows hold a move just once.
    expected = len(suspects) * (others == 1).sum() / others.sum()
    return bool((others[move[suspects]] == 0).sum() > max(expected + 3 * np.sqrt(expected), len(suspects) / 10, 2))
