"""A panel has a row for each unit and time, and no next state. That is the state of the unit's next row."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.tseries.api import guess_datetime_format

from ..common.messages import Message, Option, as_column, counted, warn
from ..problems.outcomes import state_mask
from . import cells, labels, numbers
from .steps import Flags, Steps, endings
from .tables import Table

LONG_STEP, USUAL_STEP = 1.5, 0.15  # beside the median; months differ in length by a tenth
MATERIAL = 0.5  # in standard errors
HOW_TO_WRITE_TIMES = "Write times as numbers, or as dates with the year first, such as 2024-01-31."

Floats = NDArray[np.float64]


def moves(table: Table, decimal: str, *, terminal: Any, gaps: str | None) -> tuple[Table, pd.Index, Steps, Floats]:
    """The rows that make a move, by unit, episode and time, with the states, and each move's step and reward."""
    if gaps not in (None, "cut", "move"):
        raise ValueError(Option("gaps") + f' is {gaps!r}. Give "cut" or "move".')
    table, followed, time = in_order(table, decimal)
    terminated, truncated = endings(table, may_be_missing=~followed)
    states, (state,), _ = labels.filled(table, "state", decimal)
    action = actions(table, decimal, may_be_missing=~followed | terminated | truncated)
    # A row can just record where an episode ended, or where it was last seen, with nothing more done.
    arrival = state_mask(labels.as_read(terminal, states), states)[state] | (terminated & (action < 0))
    last_seen = (action < 0) & ~arrival & (~followed | truncated | np.roll(truncated & followed, 1))
    leads_on = followed & ~arrival & ~last_seen & (~terminated | np.roll(arrival, -1))
    if "time" in table.cells:
        leads_on &= ~cut_at_gaps(table, time, leads_on & ~terminated, truncated=truncated, gaps=gaps)
    terminated = (terminated | (leads_on & np.roll(arrival, -1))) & ~arrival
    next_state = np.where(leads_on, np.roll(state, -1), state)
    pair = pd.factorize(state.astype(np.int64) * (int(action.max()) + 2) + action)[0]
    refuse_restarts(
        table, pair, next_state, leads_on & truncated & np.roll(leads_on | terminated, -1), leads_on & ~truncated
    )

    is_move = leads_on | terminated
    unfinished = ~is_move & ~arrival & ~last_seen
    is_move &= ~one_sided(table, pair, terminated & ~leads_on, unfinished, is_move, at_the_end(time, followed))
    if not is_move.any():
        raise ValueError(f"{table.name} has no row that makes a move: each is its unit's last, and not terminated.")
    reward = rewards(table, decimal, is_move, arrived=arrival & np.roll(leads_on, 1), idle=arrival | last_seen)
    steps = Steps(state, next_state, terminated, ~terminated & (truncated | ~np.roll(is_move, -1)))
    return table.take(is_move), states, steps.take(is_move), reward[is_move]


def in_order(table: Table, decimal: str) -> tuple[Table, Flags, NDArray]:
    """The rows by unit, episode and time, whether each is followed by another of its unit and episode, and when.

    Without a column of times, each series of rows counts its own from 0.
    """
    series = np.zeros(len(table.cells), np.intp)
    for role in ("unit", "episode"):
        if role in table.cells:
            names, (codes,), _ = labels.filled(table, role, decimal)
            series = series * len(names) + codes
    time = times(table, decimal) if "time" in table.cells else pd.Series(series).groupby(series).cumcount().to_numpy()
    order = np.lexsort((time, series))
    table, followed, time = table.take(order), np.append(np.diff(series[order]) == 0, False), time[order]
    remedy = Message("Another row has the same unit and time. Remove one, or name the unit with {}.", as_column("unit"))
    table.refuse_any("time", followed & (time == np.roll(time, -1)), remedy)
    return table, followed, time


def actions(table: Table, decimal: str, may_be_missing: Flags) -> labels.Codes:
    """A number for each row's action, or -1 for none. NA is none, unless a row that must have an action holds it."""
    names, (action,), _ = labels.labelled(table, ["action"], decimal)
    marks = [place for place, name in enumerate(names) if str(name).casefold() in cells.MISSING_ACTION]
    return np.where(np.isin(action, np.setdiff1d(marks, action[~may_be_missing]) if marks else []), -1, action)


def cut_at_gaps(table: Table, time: NDArray, leads_on: Flags, *, truncated: Flags, gaps: str | None) -> Flags:
    """The rows that give no move, because a time is skipped after them. Only the user can say so."""
    step = np.append(np.diff(time), 0)
    usual = np.median(step[leads_on]) if leads_on.any() else 0
    long = leads_on & (step > LONG_STEP * usual)
    if gaps is None and (unexplained := long & ~truncated).any():
        if np.mean(np.abs(step[leads_on] - usual) <= USUAL_STEP * usual) > 0.5:
            table.refuse_any(
                "time",
                unexplained,
                "The next row of its unit comes later than usual. "
                + Message("If rows are missing between, pass {}. ", Option("gaps", "cut"))
                + Message("If it is one move however long it took, pass {}.", Option("gaps", "move")),
            )
        warn(
            f"In {table.name}, {counted(unexplained.sum(), 'step')} in {table.headings['time']!r} took longer than "
            f"usual, the first after row {table.cells.index[unexplained.argmax()]}. The times keep to no fixed "
            "period, so each step is one move, and is discounted once."
        )
    return long & (truncated if gaps is None else gaps == "cut")


def refuse_restarts(table: Table, pair: NDArray[np.intp], next_state: labels.Codes, cut: Flags, others: Flags) -> None:
    """Refuse truncated rows whose next rows start anew. That shows in where they lead, beside their pairs' `others`."""
    visits = np.bincount(pair, others)
    if not (cut := cut & (visits > 0)[pair]).any():
        return
    move = pd.factorize(pair * (int(next_state.max()) + 1) + next_state)[0]
    made = np.bincount(move, others)[move]
    # Good and Turing: a real move is new about as often as the pair's other rows hold a move just once.
    new = cut & (made == 0)
    expected = ((1 + np.bincount(pair, others & (made == 1))) / (1 + visits))[pair[cut]].sum()
    # Where every move is common, restarts still crowd into the states that episodes start from.
    like_cut = others * (np.bincount(pair, cut) / np.maximum(visits, 1))[pair]
    arrivals, usual, variance = (np.bincount(next_state, each) for each in (cut, like_cut, cut + like_cut**2))
    crowded = cut & (arrivals > usual + 4.5 * np.sqrt(variance))[next_state]
    table.refuse_any(
        next(role for role in ("truncated", "done") if role in table.cells),
        new if new.sum() > expected + 3 * np.sqrt(expected) else crowded,
        "The next row of its unit seems to start a new episode, so it is not where this one led. Add a column named "
        "episode that numbers them.",
    )


def at_the_end(time: NDArray, followed: Flags) -> Flags:
    """The rows that none could follow: those of the last time, and the last of the longest series."""
    lasts = np.flatnonzero(~followed)
    lengths, is_last = np.diff(lasts, prepend=-1), time == time.max()
    is_last[lasts[lengths == lengths.max()]] = True
    return is_last


def one_sided(
    table: Table, pair: NDArray[np.intp], ended: Flags, unfinished: Flags, is_move: Flags, is_last: Flags
) -> Flags:
    """The endings at the panel's last time that must be left out, lest they make endings look more frequent.

    A row of that time that goes on has no next state, and gives no move. Its pair would keep only the rows that ended.
    """
    lost = np.bincount(pair, unfinished & is_last)
    surplus = ended & is_last & (lost > 0)[pair]
    if not surplus.any():
        return surplus
    kept = np.bincount(pair, is_move)
    share = np.bincount(pair, ended) / np.maximum(kept + lost, 1)
    if share @ lost <= MATERIAL * np.sqrt((kept + lost) @ (share * (1 - share))):
        return np.zeros_like(surplus)
    warn(
        f"At the last time of {table.name}, only the rows that end an episode show what followed. To keep just those "
        f"would make endings look too frequent, so {counted(surplus.sum(), 'such row')} give no move either."
    )
    return surplus


def rewards(table: Table, decimal: str, is_move: Flags, *, arrived: Flags, idle: Flags) -> Floats:
    """Each row's reward. That of a row where an episode `arrived` at its end goes to the move before it."""
    role, reward = numbers.paying(table), np.zeros(len(is_move))
    pays = is_move.copy()
    pays[idle] = ~labels.is_missing(table.take(idle), role)
    reward[pays] = numbers.rewards(table.take(pays), decimal)
    table.refuse_any(
        role,
        idle & ~arrived & (reward != 0),
        "The row makes no move, and no move ends its episode there, so that reward would be lost. "
        + Message("If episodes end in its state, name it in {}. ", Option("terminal", ...))
        + "If not, move the reward to the row of the action that earned it.",
    )
    return reward + np.roll(reward * arrived, -1)


def times(table: Table, decimal: str) -> NDArray:
    codes, values = cells.distinct(table, "time")
    table.refuse_any("time", codes < 0, labels.FILL_IN)
    text = pd.Series([str(value.value if isinstance(value, pd.Timedelta) else value) for value in values], dtype=object)
    found = pd.to_numeric(text.str.replace(decimal, "."), errors="coerce")
    if found.isna()[codes[0]]:
        readings = [dates(text, form) for form in date_formats(text[codes[0]])] or [found]
        found, *others = sorted(readings, key=lambda reading: reading.isna().sum())
        for other in others:
            differs = (other.rank() != found.rank()) & (other.count() == found.count()) & found.notna()
            remedy = f"The day or the month could come first, and the order depends on it. {HOW_TO_WRITE_TIMES}"
            table.refuse_any("time", differs.to_numpy()[codes], remedy)
    table.refuse_any("time", found.isna().to_numpy()[codes], HOW_TO_WRITE_TIMES)
    return found.to_numpy()[codes]


def date_formats(example: str) -> list[str]:
    if re.match(r"\d{4}", example):
        return ["ISO8601"]
    with warnings.catch_warnings(action="ignore"):  # pandas warns when the day cannot be where it was told
        return [form for first in (True, False) if (form := guess_datetime_format(example, dayfirst=first))]


def dates(text: pd.Series, form: str) -> pd.Series:
    """Seconds from the first, or NaN for text that is not in this form."""
    found = pd.to_datetime(text, format=form, errors="coerce", utc=True)
    return (found - found.min()).dt.total_seconds()
