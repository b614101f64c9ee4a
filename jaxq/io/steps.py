"""Where each row of a log leads, whether its episode ends there, and whose row it is."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..common.messages import Message, Option, as_column, some
from ..problems.log import neighbours
from . import cells, labels
from .tables import Table

CHAINED = 0.9  # the share of rows that must carry on from each other, to show which of them belong together
STRAY_BREAKS = 10

Flags = NDArray[np.bool_]


class Steps(NamedTuple):
    """For each row of a table: where it starts, where it leads, and whether its episode ends there."""

    state: labels.Codes
    next_state: labels.Codes
    terminated: Flags
    truncated: Flags

    def take(self, rows: Flags) -> "Steps":
        return self if rows.all() else Steps._make(column[rows] for column in self)

    def chained(self, rows: NDArray[np.intp] | slice, following: NDArray[np.intp] | slice) -> Flags:
        """For those of the `rows` that end no episode, whether the `following` one starts where they lead."""
        return (self.next_state[rows] == self.state[following])[~(self.terminated | self.truncated)[rows]]


def endings(table: Table, may_be_missing: Flags | None = None) -> tuple[Flags, Flags]:
    """Which rows the table marks as terminated, and which as truncated."""
    read, never = partial(cells.optional_flags, table, may_be_missing=may_be_missing), np.zeros(len(table.cells), bool)
    terminated, truncated, done = map(read, ("terminated", "truncated", "done"))
    truncated, done = (never if flags is None else flags for flags in (truncated, done))
    if terminated is None:
        terminated = done & ~truncated
    return terminated, truncated | (done & ~terminated)


def steps_of_rows(table: Table, decimal: str) -> tuple[pd.Index, Steps]:
    if "next_state" in table.cells:
        terminated, truncated = endings(table)
        states, state, next_state = labels.states_and_successors(table, decimal, terminated)
        return states, Steps(state, next_state, terminated, truncated)
    terminated, truncated = endings(table, may_be_missing=np.ones(len(table.cells), bool))  # as in a panel's last rows
    if not has_one_step_episodes(table, terminated, truncated):
        unused = f", unless it is one of {some(map(repr, table.unused), 12)}" if table.unused else ""
        raise ValueError(
            f"{table.name} has no column for the next_state{unused}. "
            + Message("Name it with {}. ", as_column("next_state"))
            + Message("If it is the state of the unit's next row, pass {}. ", Option("panel", True))
            + Message("If each row is a whole episode, as in a bandit, pass {}.", as_column("next_state", None))
        )
    states, (state,), _ = labels.filled(table, "state", decimal)
    return states, Steps(state, state, np.ones_like(terminated), np.zeros_like(truncated))


def has_one_step_episodes(table: Table, terminated: Flags, truncated: Flags) -> bool:
    """Whether the table or the user says that nothing follows any row, so that it needs no next state."""
    if {"terminated", "done"} & set(table.cells) or truncated.any():
        if "next_state" in table.declined and not terminated.all():
            role = next(role for role in ("terminated", "done", "truncated") if role in table.cells)
            table.refuse_any(role, ~terminated, "A row that does not terminate needs a next state. Add that column.")
        return bool(terminated.all())
    # A column that has no role may be the next state, under an unusual name.
    numbered = "episode" in table.cells and not table.unused and len(np.unique(episodes(table))) == len(terminated)
    return numbered or "next_state" in table.declined


def episodes(table: Table) -> NDArray[np.intp]:
    """A number for each row's episode. A row whose cell is empty belongs to the episode of the row above."""
    joint = np.zeros(len(table.cells), np.intp)
    for part in table.parts("episode"):
        codes, values = cells.distinct(table, part)
        above = np.maximum.accumulate(np.where(codes >= 0, np.arange(len(codes)), 0))
        joint = pd.factorize(joint * (len(values) + 1) + codes[above] + 1)[0]
    return joint


def units_of(table: Table, steps: Steps, decimal: str) -> labels.Codes | None:
    """Each row's unit. Where no column has that role and episodes take turns in the rows, each is a unit."""
    unit = table.optional("unit", partial(named_units, steps=steps, decimal=decimal))
    if unit is None and "episode" in table.cells:
        rows, following = neighbours(episode := episodes(table))
        apart = following - rows > 1
        resumed = steps.chained(rows[apart], following[apart])
        if len(resumed) and resumed.mean() >= CHAINED:
            return episode
    return unit


def named_units(table: Table, role: str, steps: Steps, decimal: str) -> labels.Codes | None:
    if role in table.guessed and labels.is_missing(table, role).all():
        table.give_up(role, "it is empty.")
        return None
    (unit,) = labels.filled(table, role, decimal).columns
    if role in table.guessed and (reason := why_no_unit(table, steps, unit)):
        table.give_up(role, reason)
        return None
    return unit


def why_no_unit(table: Table, steps: Steps, unit: labels.Codes) -> str | None:
    """How the rows show that a column named unit holds something else, such as mg or ml, if they do."""
    if not unit.any():
        return f"every row holds {table.cells['unit'].iloc[0]}."
    in_file, in_units = (np.sum(~steps.chained(*pairs)) for pairs in ((slice(-1), slice(1, None)), neighbours(unit)))
    if in_units > 2 * in_file + STRAY_BREAKS and not table.saved:
        return "rows carry on from the row above, whatever it holds."
    return None


def cut_by_episode(table: Table, steps: Steps, unit: labels.Codes | None) -> Steps:
    """The last row of an episode is truncated, unless it is terminated or is the table's last."""
    if "episode" not in table.cells:
        return steps
    episode, last = episodes(table), np.arange(1, len(steps.state) + 1) < len(steps.state)
    rows, following = neighbours(np.zeros_like(episode) if unit is None else unit)
    last[rows] = episode[rows] != episode[following]
    return steps._replace(truncated=steps.truncated | (last & ~steps.terminated))
