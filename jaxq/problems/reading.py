"""`read_mdp`."""

import os
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..files import cells
from ..files.columns import Roles
from ..files.tables import MAX_BYTES, Source, checked_file, read_table, within_limit
from .checks import some
from .mdp import MDP
from .outcomes import Outcomes, assemble

REQUIRED = ("state", "action", "next_state", "probability", "reward")
ARRAYS = {
    "P": ("p", "t", "transitions", "transition", "tx_mat"),
    "R": ("r", "rewards", "reward", "r_mat"),
    "start": ("start", "initial_state_distrib", "d_0"),
    "gamma": ("gamma", "discount"),
    **{name: (name,) for name in ("terminal", "available", "states", "actions", "s_indices", "a_indices")},
}


def read_mdp(
    source: Source,
    gamma: float | None = None,
    columns: Mapping[Any, Any] | None = None,
    *,
    P: str | None = None,
    R: str | None = None,
    start: Any = None,
    terminal: Any = None,
    action_axis: int | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
) -> MDP:
    """Read an MDP from a table of outcomes (CSV, Parquet or a DataFrame) or from the arrays of an npz file.

    A table has the columns state, action, next_state, probability and reward, and optionally terminated. A pair with
    no row is unavailable. An npz file holds the arguments of `MDP.from_arrays`.

    Args:
        source: A path or a DataFrame.
        gamma: The discount. An npz file may hold it instead.
        columns, decimal, encoding: As in `read_log`.
        P, R: The names of these arrays in an npz file, where they are not usual ones.
        start, terminal, action_axis: As in `MDP.from_arrays`. The first two can also name an array.

    >>> import jaxq, pandas as pd
    >>> rows = pd.DataFrame({"s": ["new", "new", "worn"], "a": "run", "sp": ["new", "worn", "new"]})
    >>> jaxq.read_mdp(rows.assign(p=[0.9, 0.1, 1], r=[1, 1, -5]), gamma=0.9)
    MDP: 2 states, 1 action, 3 outcomes, γ = 0.9
    """
    if isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".npz":
        given = {"P": P, "R": R, "start": start, "terminal": terminal, "gamma": gamma} | dict(columns or {})
        return from_npz(checked_file(source), given, action_axis)
    table = read_table(source, Roles.of(REQUIRED, ("terminated", "done"), columns), encoding)
    if gamma is None:
        raise ValueError("A table does not hold the discount. Give gamma, such as 0.99.")
    numbers, mark = cells.numbers(table, decimal)
    terminated = cells.flags(table, "terminated" if "terminated" in table.cells else "done")
    states, actions, (state, action, successor) = cells.moves(table, mark, terminated)
    pair = state * len(actions) + action
    outcomes = Outcomes(pair, numbers["probability"], successor, numbers["reward"], terminated, states, actions)
    return assemble(
        outcomes, gamma, start=start, terminal=terminal, name=table.name if table.name != "DataFrame" else "MDP"
    )


def from_npz(path: Path, given: dict[str, Any], action_axis: int | None) -> MDP:
    if not zipfile.is_zipfile(path):
        raise ValueError(f"{path.name} is damaged, or is not an npz file. Write it again with numpy.savez.")
    arguments: dict[str, Any] = {}
    with np.load(path, allow_pickle=False) as stored:
        within_limit(sum(member.file_size for member in stored.zip.infolist()), MAX_BYTES, "unpacked bytes", path.name)
        for role, usual in ARRAYS.items():
            value = given.get(role)
            names = [name for name in stored if (name.lower() in usual if value is None else name == str(value)[:200])]
            if len(names) > 1 or (not names and role in ("P", "R")):
                raise ValueError(f'{path.name} holds {some(stored, 12)}. Say which is {role}, with {role}="its name".')
            try:
                arguments[role] = stored[names[0]] if names else value
            except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
                raise ValueError(
                    f"The array {names[0]} of {path.name} is damaged, or holds pickled objects, which jaxq never "
                    "loads. Save it again as an array of numbers or text."
                ) from error
    if arguments["gamma"] is None:
        raise ValueError(f"{path.name} does not hold the discount. Give gamma, such as 0.99.")
    return MDP.from_arrays(**arguments, action_axis=action_axis, name=path.name)
