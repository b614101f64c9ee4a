"""Reading an MDP from a table of outcomes or an npz file."""

import os
import zipfile
import zlib
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..common.messages import Message, Option, as_column, some, warn
from ..problems import checks
from ..problems.mdp import MDP, assemble
from ..problems.outcomes import Outcomes
from . import cells, labels, numbers
from .columns import Roles
from .sources import Source, checked_file, other_than_utf8, read_table, warn_of_unused_columns, warn_unused
from .tables import MAX_BYTES, within_limit

REQUIRED = ("state", "action", "next_state", "probability", "reward")
OPTIONAL = ("cost", "terminated", "done", "reward_sd")
ARRAYS = {  # each argument of MDP.from_arrays, with its usual names in an npz file
    "P": ("p", "t", "transitions", "transition", "tx_mat"),
    "R": ("r", "rewards", "reward", "r_mat"),
    "cost": ("cost", "costs"),  # in the place of R
    "start": ("start", "initial_state_distrib", "d_0", "isd"),
    "gamma": ("gamma", "discount"),
    "reward_sd": ("reward_sd", "reward_std"),
    **{
        name: (name,)
        for name in ("terminal", "available", "states", "actions", "s_indices", "a_indices", "action_axis")
    },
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
    lookalikes: str | None = None,
) -> MDP:
    """Read an MDP from a table of outcomes, in any form that `read_log` takes, or from the arrays of an npz file.

    A table has the columns state, action, next_state, probability, and reward or cost, and optionally terminated and
    reward_sd. A pair with no row is unavailable. An npz file holds the arguments of `MDP.from_arrays`, or cost in the
    place of R. A warning names any column, array or option that is not used.

    Args:
        source: A path or a DataFrame.
        gamma: The discount. An npz file may hold it instead.
        columns: As in `read_log`. For an npz file, {argument of `MDP.from_arrays`: the name of its array}.
        decimal, encoding, lookalikes: As in `read_log`.
        P, R: The names of these arrays in an npz file, where they are not usual ones.
        start, terminal, action_axis: As in `MDP.from_arrays`. The first two can also name an array.

    >>> import jaxq, pandas as pd
    >>> rows = pd.DataFrame({"s": ["new", "new", "worn"], "a": "run", "sp": ["new", "worn", "new"]})
    >>> jaxq.read_mdp(rows.assign(p=[0.9, 0.1, 1], r=[1, 1, -5]), gamma=0.9)
    MDP: 2 states, 1 action, 3 outcomes, γ = 0.9
    """
    if isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".npz":
        warn_unused("an npz file", decimal=decimal, encoding=other_than_utf8(encoding), lookalikes=lookalikes)
        given = {"P": P, "R": R, "start": start, "terminal": terminal, "gamma": gamma, "action_axis": action_axis}
        for role, name in Roles.of((), tuple(ARRAYS), columns).given.items():
            if given.get(role) is not None:
                raise ValueError(Option(role) + f" is given twice: directly, and as the array {name!r}. Leave one out.")
            given[role] = name
        return from_npz(checked_file(source), given)
    advice = {"reward": Message("If it is to be minimised, use {}.", as_column("cost"))}
    roles = Roles.of(REQUIRED, OPTIONAL, columns, **advice)
    table = read_table(source, roles, encoding=encoding, lookalikes=lookalikes)
    warn_of_unused_columns(table, roles)
    warn_unused("a table of outcomes", P=P, R=R, action_axis=action_axis)
    if gamma is None:
        raise ValueError(Message("A table does not hold the discount. Give {}, such as 0.99.", Option("gamma")))
    mark = numbers.decimal_mark(table, decimal)
    terminated = cells.optional_flags(table, "terminated")
    if terminated is None:
        terminated = cells.optional_flags(table, "done")
    elif "done" in table.cells:
        warn(f"The column {table.headings['done']!r} is not used: a model only terminates.")
    if terminated is None:
        terminated = np.zeros(len(table.cells), bool)
    states, state, successor = labels.states_and_successors(table, mark, terminated)
    actions, (action,), _ = labels.filled(table, "action", mark)
    noise = table.optional("reward_sd", partial(numbers.numbers, decimal=mark))
    outcomes = Outcomes(
        pair=state.astype(np.int64) * len(actions) + action,
        probability=numbers.numbers(table, "probability", mark),
        successor=successor.astype(np.int64),
        reward=numbers.rewards(table, mark),
        terminated=terminated,
        states=states,
        actions=actions,
        reward_sd=0.0 if noise is None else noise,
    )
    start, terminal = labels.as_read(start, states), labels.as_read(terminal, states)
    name = table.name if table.name != "DataFrame" else "MDP"
    return assemble(outcomes, gamma, start=start, terminal=terminal, name=name)


def from_npz(path: Path, given: dict[str, Any]) -> MDP:
    """`given` holds, for any role, the name of its array or else its value."""
    if not zipfile.is_zipfile(path):
        raise ValueError(f"{path.name} is damaged, or is not an npz file. Write it again with numpy.savez.")
    with np.load(path, allow_pickle=False) as stored:
        unpacked = sum(member.file_size for member in stored.zip.infolist())
        within_limit(unpacked, MAX_BYTES, unit="unpacked bytes", name=path.name)
        has_rewards = given["R"] is not None or any(name.lower() in ARRAYS["R"] for name in stored)
        has_costs = any(name.lower() in ARRAYS["cost"] for name in stored)
        pay = "cost" if "cost" in given or (has_costs and not has_rewards) else "R"
        roles = [role for role in ARRAYS if role == pay or role not in ("R", "cost")]
        names = {role: array_name(stored, role, given.get(role), source=path.name) for role in roles}
        arguments = {role: array(stored, name, path.name) if name else given.get(role) for role, name in names.items()}
        # An array that an argument overrides is no surprise.
        overridden = {name for role in roles if given.get(role) is not None for name in ARRAYS[role]}
        unused = [repr(name) for name in stored if name not in names.values() and name.lower() not in overridden]
    if unused:
        warn(
            f"{path.name} has arrays that are not used: {', '.join(unused)}. If one of them matters, give it a role "
            + Message("with {}. The roles are {}.", as_column("ROLE"), ", ".join(ARRAYS))
        )
    if pay == "cost":
        arguments["R"] = 0.0 - checks.numbers(arguments.pop("cost"), "cost")
    if arguments["gamma"] is None:
        raise ValueError(Message("{} does not hold the discount. Give {}, such as 0.99.", path.name, Option("gamma")))
    if arguments["s_indices"] is not None:
        warn_unused("arrays with a row for each pair", action_axis=arguments.pop("action_axis"))
    for role in ("start", "terminal"):
        arguments[role] = labels.as_read(arguments[role], arguments["states"])
    return MDP.from_arrays(**{role: given for role, given in arguments.items() if given is not None}, name=path.name)


def array_name(stored: Mapping[str, Any], role: str, given: Any, *, source: str) -> str | None:
    """The array that `given` names or, without it, the one with a usual name for the role. None if there is none."""
    if given is None:
        names = [name for name in stored if name.lower() in ARRAYS[role]]
    else:
        names = [given] if isinstance(given, str) and given in stored else []
    may_be_a_label = role in ("start", "terminal")
    needed = role in ("P", "R", "cost") or (isinstance(given, str) and not may_be_a_label)
    if len(names) > 1 or (needed and not names):
        raise ValueError(f"{source} holds {some(stored, 12)}. Say which is {role}, with " + as_column(role) + ".")
    return names[0] if names else None


def array(stored: Mapping[str, Any], name: str, source: str) -> Any:
    try:
        found = stored[name]
        return np.char.decode(found, "utf-8") if found.dtype.kind == "S" else found
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(
            f"The array {name} of {source} is damaged, or holds pickled objects, which jaxq never loads. Save it "
            "again as an array of numbers or text."
        ) from error
