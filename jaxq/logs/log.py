"""The Log type: transitions in the order in which they were recorded."""

import os
import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from ..files.writing import atomic_path, write_csv
from ..problems import checks
from ..problems.mdp import MDP
from ..problems.outcomes import Outcomes, assemble
from .summary import LogSummary


@dataclass(frozen=True, eq=False)
class Log:
    """Recorded transitions, one a row. Get one from `jaxq.read_log` or `jaxq.trajectory`.

    `state`, `action` and `next_state` are positions in the labels `states` and `actions`. A terminated row does not
    bootstrap. A truncated row does: its episode was only cut short. `available` masks the (state, action) pairs that
    can be taken, and None means all.
    """

    state: NDArray[np.int64]
    action: NDArray[np.int64]
    reward: NDArray[np.float64]
    next_state: NDArray[np.int64]
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]
    states: pd.Index
    actions: pd.Index
    available: NDArray[np.bool_] | None = None
    name: str = "Log"

    def __post_init__(self) -> None:
        # Native code indexes with these arrays, so they are private, read-only copies.
        states, actions = checks.labels(self.states, "state"), checks.labels(self.actions, "action")
        checks.table_size(len(states), len(actions))
        columns = {
            "state": checks.codes(self.state, len(states), "state"),
            "action": checks.codes(self.action, len(actions), "action"),
            "reward": checks.numbers(self.reward, "reward"),
            "next_state": checks.codes(self.next_state, len(states), "next_state"),
            "terminated": checks.flags(self.terminated, "terminated"),
            "truncated": checks.flags(self.truncated, "truncated"),
        }
        checks.same_length(columns)
        if self.available is not None:
            columns["available"] = checks.mask(self.available, (len(states), len(actions)), "available")
        fields = {name: checks.read_only(np.array(column)) for name, column in columns.items()}
        checks.set_fields(self, **fields, states=states, actions=actions)
        if not len(self):
            raise ValueError("A log needs at least one row.")
        checks.rewards(self.reward, self.pair, states, actions)
        if self.available is not None:
            checks.every_state_acts(self.available, states)
            for pair in np.flatnonzero((self.visits.values > 0) & ~self.available)[:1]:
                raise ValueError(
                    f"The log visits {checks.pair_name(pair, states, actions)}, which available rules out."
                )

    def __len__(self) -> int:
        return len(self.state)

    def __repr__(self) -> str:
        return repr(self.describe())

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.states), len(self.actions)

    @property
    def pair(self) -> NDArray[np.int64]:
        """`state * n_actions + action` for each row."""
        return self.state * len(self.actions) + self.action

    @cached_property
    def visits(self) -> xr.DataArray:
        """The number of rows for each (state, action)."""
        counts = np.bincount(self.pair, minlength=len(self.states) * len(self.actions)).reshape(self.shape)
        coords = {"state": self.states, "action": self.actions}
        return xr.DataArray(checks.read_only(counts), coords, ("state", "action"), "visits")

    @property
    def breaks(self) -> NDArray[np.bool_]:
        """The rows that end no episode, and yet whose next state is not the following row's state."""
        jumps = np.append(self.next_state[:-1] != self.state[1:], False)
        return jumps & ~self.terminated & ~self.truncated

    @property
    def successor_only(self) -> NDArray[np.bool_]:
        """The states that some row bootstraps from but no row leaves, so that the log says nothing of their value."""
        entered = np.bincount(self.next_state[~self.terminated], minlength=len(self.states)) > 0
        return entered & ~self.visits.values.any(1)

    def describe(self) -> LogSummary:
        """Count the rows, episodes and breaks, and name the states and pairs with too little data.

        >>> import jaxq, pandas as pd
        >>> log = jaxq.read_log(pd.DataFrame({"s": [1, 2, 1], "a": "go", "r": 0.5, "sp": [2, 3, 2]}))
        >>> log.describe()
        Log: 3 rows, 3 states, 1 action, 1 episode (0 terminated, 0 truncated), 1 break
          1 state seen only as a successor: 3
          1 pair seen once: (2, go)
          1 pair never seen: (3, go)
        """
        visits, successor_only = self.visits.values, self.successor_only
        arrived = np.bincount(self.next_state, minlength=len(self.states)) > 0
        terminal = arrived & ~successor_only & ~visits.any(1)
        missing = (visits == 0) & ~terminal[:, None] & (True if self.available is None else self.available)

        def pairs(chosen: NDArray[np.bool_]) -> pd.MultiIndex:
            return pd.MultiIndex([self.states, self.actions], np.nonzero(chosen), names=["state", "action"])

        return LogSummary(
            name=self.name,
            rows=len(self),
            states=len(self.states),
            actions=len(self.actions),
            episodes=1 + int((self.terminated | self.truncated)[:-1].sum()),
            terminated=int(self.terminated.sum()),
            truncated=int((self.truncated & ~self.terminated).sum()),
            breaks=int(self.breaks.sum()),
            successor_only=self.states[successor_only],
            seen_once=pairs(visits == 1),
            never_seen=pairs(missing),
        )

    def to_dataframe(self) -> pd.DataFrame:
        """The rows under their labels, as `read_log` takes them."""
        labels = {"state": self.states, "action": self.actions, "next_state": self.states}
        names = ("state", "action", "reward", "next_state", "terminated", "truncated")
        columns = {name: getattr(self, name) for name in names}
        return pd.DataFrame(columns | {name: labels[name].to_numpy()[columns[name]] for name in labels})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the rows as CSV, or as Parquet if the name ends in .parquet."""
        if Path(path).suffix.lower() not in (".parquet", ".pq"):
            return write_csv(self.to_dataframe(), path)
        with atomic_path(path) as temporary:
            return self.to_dataframe().to_parquet(temporary, index=False)

    def to_mdp(self, gamma: float) -> MDP:
        """The empirical MDP: each distinct (next state, reward, terminated) of a pair, with its observed share.

        Pairs never seen are unavailable. Episodes start where the log's own stretches of rows do. A state that no
        row leaves becomes terminal, with value 0; if any row bootstraps from one, a warning names it.

        >>> import jaxq, pandas as pd
        >>> log = jaxq.read_log(pd.DataFrame({"s": 0, "a": 0, "r": [0, 2, 2, 2], "sp": 0}))
        >>> log.to_mdp(gamma=0.9).probability
        array([0.25, 0.75])
        """
        if len(unknown := self.states[self.successor_only]):
            warnings.warn(
                f"State {checks.some(unknown)} is seen only as a successor, so the empirical MDP ends there with "
                "value 0. Add rows that leave it, or mark the rows that reach it as terminated.",
                stacklevel=2,
            )
        rows = {"pair": self.pair, "successor": self.next_state, "reward": self.reward, "terminated": self.terminated}
        counts = pd.DataFrame(rows, copy=False).value_counts(sort=False)
        pair, successor, reward, terminated = (counts.index.get_level_values(name).to_numpy() for name in rows)
        share = counts.to_numpy() / self.visits.values.ravel()[pair]
        firsts = self.state[np.append(True, (self.terminated | self.truncated | self.breaks)[:-1])]
        return assemble(
            Outcomes(pair, share, successor, reward, terminated, self.states, self.actions),
            gamma,
            start=np.bincount(firsts, minlength=len(self.states)) / len(firsts),
            terminal=~self.visits.values.any(1),
            name=self.name,
        )
