"""`read_log`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..files import cells
from ..files.columns import Roles
from ..files.tables import Source, read_table
from .log import Log

REQUIRED = ("state", "action", "reward", "next_state")
OPTIONAL = ("terminated", "truncated", "done", "episode")


def read_log(
    source: Source, columns: Mapping[Any, Any] | None = None, *, decimal: str | None = None, encoding: str = "utf-8-sig"
) -> Log:
    """Read transitions, one a row, from a CSV file, a Parquet file or a DataFrame.

    A row that is `done` counts as terminated unless it is also `truncated`. The last row of an `episode` counts as
    truncated unless it is terminated.

    Args:
        source: A path or a DataFrame, of up to 50 million rows and 2 GiB.
        columns: {role: the column's name}, where the name is not a usual one. The roles are state, action, reward
            and next_state, and optionally terminated, truncated, done and episode.
        decimal: "." or ",", where the numbers leave it open.
        encoding: Of a CSV file.

    >>> import jaxq, pandas as pd
    >>> rows = pd.DataFrame({"Room": ["hall", "den"], "a": "go", "r": [0, 1], "Next": ["den", "hall"]})
    >>> jaxq.read_log(rows, columns={"state": "Room"}).states.tolist()
    ['den', 'hall']
    """
    table = read_table(source, Roles.of(REQUIRED, OPTIONAL, columns), encoding)
    numbers, mark = cells.numbers(table, decimal)
    for position in np.flatnonzero(np.isinf(numbers["reward"]))[:1]:
        table.refuse("reward", position, "Rewards must be finite.")
    terminated, truncated, ends = (cells.flags(table, role) for role in OPTIONAL[:3])
    if "terminated" not in table.cells:
        terminated = ends & ~truncated
    if "episode" in table.cells:
        episode = cells.distinct(table, "episode")[0]
        ends |= np.append((episode[1:] != episode[:-1]) & (episode[1:] >= 0), False)
    states, actions, (state, action, next_state) = cells.moves(table, mark, terminated)
    name = table.name if table.name != "DataFrame" else "Log"
    truncated |= ends & ~terminated
    return Log(state, action, numbers["reward"], next_state, terminated, truncated, states, actions, name=name)
