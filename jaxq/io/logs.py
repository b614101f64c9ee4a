"""Reading a log of transitions from a table."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..common.messages import some
from ..problems.log import Log, rows_of
from ..problems.outcomes import state_mask
from . import cells, labels, numbers, panels
from .available import LISTED, ActionLists
from .columns import Roles
from .resets import without_resets
from .sources import Source, read_table, warn_unused
from .tables import Table

REQUIRED = ("state", "action", "reward")
OPTIONAL = ("cost", "terminated", "truncated", "done", "episode", "unit", "time", "count", "weight", *LISTED)
ADVICE = {
    "reward": 'If it is to be minimised, use columns={"cost": "its name"}.',
    "next_state": "If it is the state of the unit's next row, pass panel=True.",
}

Flags = NDArray[np.bool_]


class Steps(NamedTuple):
    """For each row of a table: where it starts, where it leads, and whether its episode ends there."""

    state: labels.Codes
    next_state: labels.Codes
    terminated: Flags
    truncated: Flags
    is_move: Flags


def read_log(
    source: Source,
    columns: Mapping[Any, Any] | None = None,
    *,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
    terminal: Any = None,
    panel: bool = False,
    autoreset: bool | None = None,
) -> Log:
    """Read transitions, one a row, from a CSV, Parquet, Feather or xlsx file, or from a DataFrame.

    A row that is `done` counts as terminated unless it is also `truncated`. The last row of an `episode` counts as
    truncated unless it is terminated. Every action that a row takes is available in every state, unless the columns
    `actions_in_state` and `actions_in_next_state` list the available ones as JSON, such as `["wait", "act"]`.
    A warning names any column that is not used.

    Args:
        source: A path or a DataFrame, of up to 50 million rows and 2 GiB.
        columns: {role: the column's name}, where the name is not a usual one. The roles are state, action, reward or
            cost, and next_state, and optionally terminated, truncated, done, episode, unit, count or weight,
            actions_in_state and actions_in_next_state. A state, action, unit or episode can be a list of columns.
            None says that no column has the role. A cost is read as a negative reward.
        decimal: "." or ",", where the numbers leave it open.
        encoding: Of a CSV file.
        terminal: The states that end an episode on arrival. Rows that leave them are left out.
        panel: Take each next state from the next row of the same unit and episode, in the order of the role time if
            a column has it. A unit's last row gives no move, unless it is terminated.
        autoreset: Whether the row after each ending is a reset, as from `gymnasium.make_vec`, and so is left out.
            By default the rows decide, and a warning says if they are.

    >>> import jaxq, pandas as pd
    >>> rows = pd.DataFrame({"Room": ["hall", "den"], "a": "go", "r": [0, 1], "Next": ["den", "hall"]})
    >>> jaxq.read_log(rows, columns={"state": "Room"}).states.tolist()
    ['den', 'hall']
    """
    roles = Roles.of(REQUIRED if panel else (*REQUIRED, "next_state"), OPTIONAL, columns, **ADVICE)
    if not panel:  # only a panel has a use for its times
        roles = replace(roles, given={**roles.given, "time": None})
    table = read_table(source, roles, encoding=encoding, decimal=decimal)
    mark = numbers.decimal_mark(table, decimal)
    table, states, steps = steps_of_panel(table, mark, terminal) if panel else steps_of_rows(table, mark)
    weight = weights(table, steps.is_move, decimal)
    kept = steps.is_move if weight is None else weight > 0
    if not kept.any():
        raise ValueError(f"{table.name} has no row that makes a move: each is its unit's last, or has weight 0.")
    if not kept.all():
        table, steps = table.take(kept), Steps._make(column[kept] for column in steps)
    reward = numbers.rewards(table, mark)
    table.refuse_any("cost" if "cost" in table.cells else "reward", np.isinf(reward), "Rewards must be finite.")
    lists = ActionLists(table, mark, steps.terminated)
    actions, (action,), positions = labels.filled(table, "action", mark, lists.actions)
    log = Log(
        state=steps.state,
        action=action,
        reward=reward,
        next_state=steps.next_state,
        terminated=steps.terminated,
        truncated=steps.truncated,
        states=states,
        actions=actions,
        available=lists.mask(labels.Moves(steps.state, action, steps.next_state, states, actions, positions)),
        name=table.name if table.name != "DataFrame" else "Log",
        unit=table.optional("unit", partial(units, decimal=mark)),
        weight=None if weight is None else weight[kept],
    )
    warn_unused("a panel", autoreset=autoreset if panel else None)
    return log if panel else ending_at(terminal, without_resets(log, autoreset))


def ending_at(terminal: Any, log: Log) -> Log:
    """The log with the rows that enter these states terminated, and without the rows that leave them."""
    if terminal is None:
        return log
    is_terminal = state_mask(labels.as_read(terminal, log.states), log.states)
    log, leaves = replace(log, terminated=log.terminated | is_terminal[log.next_state]), is_terminal[log.state]
    if not leaves.any():
        return log
    warnings.warn(
        f"{log.name} has rows that leave terminal state {some(log.states[np.unique(log.state[leaves])])}. The episode "
        "ends on arrival, so they are left out, and their rewards are never paid.",
        stacklevel=3,
    )
    return rows_of(log, np.flatnonzero(~leaves))


def endings(table: Table, may_be_missing: Flags | None = None) -> tuple[Flags, Flags]:
    """Which rows the table marks as terminated, and which as truncated."""
    read, never = partial(cells.flags, may_be_missing=may_be_missing), np.zeros(len(table.cells), bool)
    terminated, truncated, done = (table.optional(role, read) for role in ("terminated", "truncated", "done"))
    truncated, done = (never if flags is None else flags for flags in (truncated, done))
    if terminated is None:
        terminated = done & ~truncated
    return terminated, truncated | (done & ~terminated)


def steps_of_rows(table: Table, decimal: str) -> tuple[Table, pd.Index, Steps]:
    terminated, truncated = endings(table)
    states, state, next_state = labels.states_and_successors(table, decimal, terminated)
    for part in table.parts("episode"):
        episode = cells.distinct(table, part)[0]
        truncated = truncated | (np.append((episode[1:] != episode[:-1]) & (episode[1:] >= 0), False) & ~terminated)
    return table, states, Steps(state, next_state, terminated, truncated, is_move=np.ones(len(state), bool))


def steps_of_panel(table: Table, decimal: str, terminal: Any) -> tuple[Table, pd.Index, Steps]:
    table, followed = panels.in_order(table, decimal)
    terminated, truncated = endings(table, may_be_missing=~followed)
    states, (state,), _ = labels.filled(table, "state", decimal)
    # A row can just record where an episode ended, with nothing more done or paid.
    arrival = state_mask(labels.as_read(terminal, states), states)[state]
    arrival |= terminated & (cells.distinct(table, "action")[0] < 0)
    leads_on = followed & ~truncated & (~terminated | np.roll(arrival, -1))
    terminated = terminated | (leads_on & np.roll(arrival, -1))
    is_move = (leads_on | terminated) & ~arrival
    next_state = np.where(leads_on, np.roll(state, -1), state)
    return table, states, Steps(state, next_state, terminated, ~terminated & ~np.roll(is_move, -1), is_move)


def units(table: Table, role: str, decimal: str) -> labels.Codes:
    names, (unit,), _ = labels.filled(table, role, decimal)
    if len(names) == 1 and role in table.guessed:
        raise ValueError(f"every row holds {names[0]}.")
    return unit


def weights(table: Table, is_move: Flags, decimal: str | None) -> NDArray[np.float64] | None:
    """How many transitions each row stands for, if a column says. Rows that make no move stand for none."""

    def read(table: Table, role: str) -> NDArray[np.float64]:
        values = numbers.numbers(table, role, numbers.decimal_mark(table, decimal, (*numbers.AMOUNTS, role)))
        table.refuse_any(role, (values < 0) | np.isinf(values), f"A {role} must be finite, and at least 0.")
        return values

    role = "count" if "count" in table.cells else "weight"
    if role not in table.cells or (found := table.take(is_move).optional(role, read)) is None:
        return None
    if role == "weight" and role in table.guessed:
        warnings.warn(
            f"Each row of {table.name} counts in proportion to its {table.headings[role]!r}. If that is a measurement, "
            'pass columns={"weight": None}.',
            stacklevel=3,
        )
    if role == "weight" and (found != np.round(found)).any():
        # Such weights are only relative, so they are made to add up to Kish's effective number of rows.
        found = found / found.max()
        found = found * found.sum() / (found**2).sum()
    weight = np.zeros(len(is_move))
    weight[is_move] = found
    return weight
