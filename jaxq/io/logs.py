"""Reading a log of transitions from a table."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..common.messages import Message, as_column, some, warn
from ..problems.log import Log, as_effective_rows, rows_of
from ..problems.outcomes import refuse_unpaid, state_mask
from . import labels, numbers, panels
from .available import LISTED, ActionLists
from .columns import Roles
from .resets import without_resets
from .sources import Source, read_table, warn_of_unused_columns, warn_unused
from .steps import cut_by_episode, steps_of_rows, units_of

REQUIRED = ("state", "action", "reward")
OPTIONAL = ("cost", "terminated", "truncated", "done", "episode", "unit", "time", "count", "weight", *LISTED)
ADVICE = {"reward": Message("If it is to be minimised, use {}.", as_column("cost"))}


def read_log(
    source: Source,
    columns: Mapping[Any, Any] | None = None,
    *,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
    terminal: Any = None,
    panel: bool = False,
    autoreset: bool | None = None,
    gaps: str | None = None,
    lookalikes: str | None = None,
) -> Log:
    """Read transitions, one a row, from a CSV, Parquet, Feather or xlsx file, a Parquet folder or a DataFrame.

    A row that is `done` counts as terminated unless it is also `truncated`. The last row of an `episode` counts as
    truncated unless it is terminated. Every action that a row takes is available in every state, unless the columns
    `actions_in_state` and `actions_in_next_state` list the available ones as JSON, such as `["wait", "act"]`.
    A warning names any column that is not used.

    Args:
        source: A path or a DataFrame, of up to 50 million rows and 2 GiB.
        columns: {role: the column's name}, where the name is not a usual one. The roles are state, action, reward or
            cost, and next_state, and optionally terminated, truncated, done, episode, unit, count or weight,
            actions_in_state and actions_in_next_state. A state, action, unit or episode can be a list of columns.
            None says that no column has the role. A cost is read as a negative reward. A count or a weight must be
            named here, unless `Log.save` wrote the file. With no next_state, each row must be a whole episode.
        decimal: "." or ",", where the numbers leave it open.
        encoding: Of a CSV file.
        terminal: The states that end an episode on arrival. Rows that leave them are left out.
        panel: Take each next state from the next row of the same unit and episode, in the order of the role time if
            a column has it. A unit's last row gives no move, unless it is terminated. If it only records where
            the episode ended, its reward goes to the move that arrived there.
        autoreset: Whether the row after each ending is a reset, as from `gymnasium.make_vec`, and so is left out.
            By default the rows decide, and a warning says if they are.
        gaps: Where a panel skips a time, "cut" takes no move across the gap, and "move" takes it as one move.
        lookalikes: For labels that differ only in case or spaces, "merge" gives them the commonest spelling, and
            "keep" leaves them apart.

    >>> import jaxq, pandas as pd
    >>> rows = pd.DataFrame({"Room": ["hall", "den"], "a": "go", "r": [0, 1], "Next": ["den", "hall"]})
    >>> jaxq.read_log(rows, columns={"state": "Room"}).states.tolist()
    ['den', 'hall']
    """
    roles = Roles.of(REQUIRED, OPTIONAL if panel else ("next_state", *OPTIONAL), columns, **ADVICE)
    if not panel:  # only a panel has a use for its times
        roles = replace(roles, given={**roles.given, "time": None})
    table = read_table(source, roles, encoding=encoding, lookalikes=lookalikes)
    mark = numbers.decimal_mark(table, decimal)
    if panel:
        warn_unused("a panel", autoreset=autoreset)
        table, states, steps, reward = panels.moves(table, mark, terminal=terminal, gaps=gaps)
    else:
        warn_unused("a log that is not a panel", gaps=gaps)
        (states, steps), reward = steps_of_rows(table, mark), None
    weight = numbers.weights(table, decimal)
    warn_of_unused_columns(table, roles)
    if weight is not None:
        if not (kept := weight > 0).any():
            raise ValueError(f"Every row of {table.name} has weight 0. A log needs at least one that counts.")
        table, steps, weight = table.take(kept), steps.take(kept), weight[kept]
        reward = None if reward is None else reward[kept]
    reward = numbers.rewards(table, mark) if reward is None else reward
    table.refuse_any(numbers.paying(table), ~np.isfinite(reward), "Rewards must be finite.")
    unit = units_of(table, steps, mark)
    steps = steps if panel else cut_by_episode(table, steps, unit)
    lists = ActionLists(table, mark, steps.terminated)
    actions, (action,), positions = labels.filled(table, "action", mark, lists.actions)
    log = Log(
        **steps._asdict(),
        action=action,
        reward=reward,
        states=states,
        actions=actions,
        available=lists.mask(labels.Moves(steps.state, action, steps.next_state, states, actions, positions)),
        name=table.name if table.name != "DataFrame" else "Log",
        unit=unit,
        weight=weight,
    )
    log = log if panel else ending_at(terminal, without_resets(log, autoreset))
    if log.weight is not None and "weight" in table.cells:
        return replace(log, weight=as_effective_rows(log.weight))
    return log


def ending_at(terminal: Any, log: Log) -> Log:
    """The log with the rows that enter these states terminated, and without the rows that leave them."""
    if terminal is None:
        return log
    is_terminal = state_mask(labels.as_read(terminal, log.states), log.states)
    log, leaves = replace(log, terminated=log.terminated | is_terminal[log.next_state]), is_terminal[log.state]
    if not leaves.any():
        return log
    refuse_unpaid(log.reward, leaves, log.state, log.states)
    warn(
        f"{log.name} has rows that leave terminal state {some(log.states[np.unique(log.state[leaves])])}. The episode "
        "ends on arrival, so they are left out."
    )
    return rows_of(log, np.flatnonzero(~leaves))
