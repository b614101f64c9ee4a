"""The Log type: transitions in the order in which they were recorded."""

import json
import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from ..common.machine import aligned_copy, require_memory
from ..common.messages import Message, as_column, counted, some
from ..common.writing import atomic_path, write_csv
from . import checks
from .mdp import MDP, assemble
from .outcomes import Outcomes, state_mask

ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Log:
    """Recorded transitions, one a row. Get one from `jaxq.read_log` or `jaxq.trajectory`.

    `state`, `action` and `next_state` are positions in the labels `states` and `actions`. A terminated row does not
    bootstrap. A truncated row does: its episode was only cut short. `available` masks the (state, action) pairs that
    can be taken, and None means all.

    `unit` numbers each row's patient, customer or machine from 0. Rows of one unit may depend on each other, and
    None means that no rows do. `weight` is how many transitions each row stands for, and None means one. If any is
    not a whole number, they are sampling weights: they only say how much each row matters beside the others.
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
    unit: NDArray[np.int64] | None = None
    weight: NDArray[np.float64] | None = None

    def __post_init__(self) -> None:
        # Native code indexes with these arrays, so they are private, read-only copies.
        states, actions = checks.labels(self.states, "state"), checks.labels(self.actions, "action")
        checks.table_size(len(states), len(actions))
        columns = {
            "state": checks.within(self.state, len(states), "state"),
            "action": checks.within(self.action, len(actions), "action"),
            "reward": checks.numbers(self.reward, "reward"),
            "next_state": checks.within(self.next_state, len(states), "next_state"),
            "terminated": checks.flags(self.terminated, "terminated"),
            "truncated": checks.flags(self.truncated, "truncated"),
        }
        if self.unit is not None:
            columns["unit"] = checks.units(self.unit)
        if self.weight is not None:
            columns["weight"] = checks.weights(self.weight)
        checks.same_length(columns)
        if self.available is not None:
            columns["available"] = checks.mask(self.available, (len(states), len(actions)), "available")
        types = dict.fromkeys(("state", "action", "next_state", "unit"), np.int64)
        fields = {name: checks.read_only(aligned_copy(column, types.get(name))) for name, column in columns.items()}
        checks.set_fields(self, **fields, states=states, actions=actions)
        if not len(self):
            raise ValueError("A log needs at least one row.")
        if not np.isfinite(self.reward).all():
            checks.rewards(self.reward, self.pair, states, actions)
        if self.available is not None:
            checks.every_state_acts(self.available, states)
            ruled_out = np.flatnonzero((self.visits.values > 0) & ~self.available)
            if len(ruled_out):
                pair = checks.pair_name(ruled_out[0], states, actions)
                raise ValueError(f"The log visits {pair}, which available rules out.")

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
    def has_sampling_weights(self) -> bool:
        """Whether `weight` only says how much each row matters, and not how often it occurred."""
        return self.weight is not None and bool((self.weight != np.round(self.weight)).any())

    @cached_property
    def visits(self) -> xr.DataArray:
        """The number of rows for each (state, action), each counted `weight` times."""
        counts = np.bincount(self.pair, self.weight, len(self.states) * len(self.actions)).reshape(self.shape)
        coords = {"state": self.states, "action": self.actions}
        return xr.DataArray(checks.read_only(counts), coords, ("state", "action"), name="visits")

    @property
    def breaks(self) -> NDArray[np.bool_]:
        """The rows that end no episode, and yet whose next state is not the state of their unit's following row."""
        rows, following = self._neighbours
        jumps = np.zeros(len(self), bool)
        jumps[rows] = self.next_state[rows] != self.state[following]
        return jumps & ~self.terminated & ~self.truncated

    @cached_property
    def _neighbours(self) -> tuple[Any, Any]:
        """The rows that another of their unit follows, and those others."""
        return (slice(-1), slice(1, None)) if self.unit is None else neighbours(self.unit)

    def _firsts(self, stops: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """The rows that are their unit's first, or that follow one of the `stops`."""
        rows, following = self._neighbours
        firsts = np.ones(len(self), bool)
        firsts[following] = stops[rows]
        return firsts

    @cached_property
    def is_shuffled(self) -> bool:
        """Whether the log has episodes that end, but its rows do not follow them: they are counted, or most break."""
        goes_on = (~self.terminated & ~self.truncated)[self._neighbours[0]]
        counted = self.weight is not None and not self.has_sampling_weights and self.weight.max() > 1
        return bool(self.terminated.any() and (counted or self.breaks.sum() > goes_on.sum() / 2))

    @cached_property
    def starts(self) -> NDArray[np.float64] | None:
        """The share of each row that starts an episode, or None if the log does not show it.

        In order, a row starts one unless it carries on from the row before. Out of order, as many start in a state
        as there are more rows that leave it than lead to it.
        """
        if not self.is_shuffled:
            return self._firsts(self.terminated | self.truncated | self.breaks).astype(float)
        weight, left = np.ones(len(self)) if self.weight is None else self.weight, self.visits.values.sum(1)
        entered = np.bincount(self.next_state, weight * ~(self.terminated | self.truncated), len(left))
        share = 1 - entered[self.state] / left[self.state]
        return None if share.min() < -ROUNDING or share.max() < ROUNDING else np.where(share < ROUNDING, 0, share)

    @property
    def successor_only(self) -> NDArray[np.bool_]:
        """The states that some row bootstraps from but no row leaves, so that the log says nothing of their value."""
        entered = np.bincount(self.next_state[~self.terminated], minlength=len(self.states)) > 0
        return entered & ~self.visits.values.any(1)

    def describe(self) -> "LogSummary":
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
        if self.has_sampling_weights:
            visits = np.bincount(self.pair, minlength=visits.size).reshape(self.shape)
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
            episodes=int(self._firsts(self.terminated | self.truncated).sum()),
            terminated=int(self.terminated.sum()),
            truncated=int((self.truncated & ~self.terminated).sum()),
            breaks=int(self.breaks.sum()),
            successor_only=self.states[successor_only],
            seen_once=pairs((visits > 0) & (visits <= 1)),
            never_seen=pairs(missing),
            units=None if self.unit is None else int(self.unit.max()) + 1,
            transitions=None if self.weight is None else float(self.weight.sum()),
        )

    def to_dataframe(self) -> pd.DataFrame:
        """The rows under their labels, as `read_log` takes them.

        If some state's available actions are not just those that the log takes anywhere, the columns
        `actions_in_state` and `actions_in_next_state` list them, as JSON. Weights are in the column `count`.
        """
        labels = {"state": self.states, "action": self.actions, "next_state": self.states}
        names = ("state", "action", "reward", "next_state", "terminated", "truncated")
        columns = {name: getattr(self, name) for name in names}
        columns |= {name: labels[name].to_numpy()[columns[name]] for name in labels}
        optional = {"unit": self.unit, "count": self.weight}
        columns |= {name: column for name, column in optional.items() if column is not None}
        return pd.DataFrame(columns | self._action_lists())

    def _action_lists(self) -> dict[str, pd.Categorical]:
        """The columns of available actions, or none if the rows alone imply them."""
        taken = self.visits.values > 0
        if self.available is None:
            return {}
        available, seen = self.available, taken.any(1) | (np.bincount(self.next_state, minlength=len(self.states)) > 0)
        if (available[seen] == taken.any(0)).all() and (available == taken)[taken.any(1)].all():
            return {}
        masks, mask_of_state = np.unique(available, axis=0, return_inverse=True)
        lists = [json.dumps(self.actions[mask].tolist(), ensure_ascii=False) for mask in masks]
        return {
            f"actions_in_{name}": pd.Categorical.from_codes(mask_of_state[getattr(self, name)], lists)
            for name in ("state", "next_state")
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `to_dataframe` as CSV, or as Parquet if the name ends in .parquet."""
        if Path(path).suffix.lower() not in (".parquet", ".pq"):
            return write_csv(self.to_dataframe(), path)
        with atomic_path(path) as temporary:
            return self.to_dataframe().to_parquet(temporary, index=False)

    def to_mdp(self, gamma: float, *, terminal: Any = None, unknown_value: float | None = None) -> MDP:
        """The empirical MDP: each distinct (next state, reward, terminated) of a pair, with its observed share.

        Pairs never seen are unavailable. Episodes start where the log's own do or, if it does not show that, in the
        state of any row. The log says nothing of what a state is worth if it is seen only as a successor, so one of the
        two options must.

        Args:
            gamma: The discount.
            terminal: The states that end an episode on arrival.
            unknown_value: What any other state is worth that is seen only as a successor. A move to one ends the
                episode, and pays γ times this more.

        >>> import jaxq, pandas as pd
        >>> log = jaxq.read_log(pd.DataFrame({"s": 0, "a": 0, "r": [0, 2, 2, 2], "sp": 0}))
        >>> log.to_mdp(gamma=0.9).probability
        array([0.25, 0.75])
        """
        ends = state_mask(terminal, self.states)
        unknown, paid = self.successor_only & ~ends, self.reward
        if unknown.any():
            if unknown_value is None:
                raise ValueError(
                    f"State {some(self.states[unknown])} is seen only as a successor, so the log does not show what it "
                    "is worth. If episodes end there, name it in terminal=. If not, pass its value as unknown_value=."
                )
            later = checks.discount(gamma) * checks.numbers(unknown_value, "unknown_value").item()
            paid = paid + np.where(unknown[self.next_state] & ~self.terminated, later, 0)
        rows = {"pair": self.pair, "successor": self.next_state, "reward": paid, "terminated": self.terminated}
        weight = np.ones(len(self)) if self.weight is None else self.weight
        counts = pd.DataFrame(rows | {"weight": weight}, copy=False).groupby(list(rows)).weight.sum()
        pair, successor, reward, terminated = (counts.index.get_level_values(name).to_numpy() for name in rows)
        share = counts.to_numpy() / self.visits.values.ravel()[pair]
        starts = (replace(self, terminated=self.terminated | ends[self.next_state]) if ends.any() else self).starts
        first = np.bincount(self.state, weight if starts is None else weight * starts, len(self.states))
        return assemble(
            Outcomes(
                pair, share, successor, reward=reward, terminated=terminated, states=self.states, actions=self.actions
            ),
            gamma,
            start=first / first.sum(),
            terminal=ends | ~self.visits.values.any(1),
            name=self.name,
        )


def neighbours(series: NDArray[np.integer]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The rows that another of their series follows, and those others."""
    order = np.argsort(series, kind="stable")
    same = series[order[:-1]] == series[order[1:]]
    return order[:-1][same], order[1:][same]


def as_effective_rows(weight: NDArray[np.float64]) -> NDArray[np.float64]:
    """Sampling weights, scaled to add up to Kish's effective number of rows. They are whole only if all are 1."""
    relative = weight / weight.max()
    return relative * relative.sum() / (relative @ relative)


def rows_of(log: Log, rows: NDArray[np.intp]) -> Log:
    names = ("state", "action", "reward", "next_state", "terminated", "truncated", "unit", "weight")
    return replace(log, **{name: getattr(log, name)[rows] for name in names if getattr(log, name) is not None})


def unweighted(log: Log) -> Log:
    """The log with each row repeated as often as its weight says, for what takes one transition at a time.

    The copies of a row are spread evenly among the others, since a learner forgets all but the last of a long stretch.
    """
    if log.weight is None:
        return log
    remedy = Message(
        "To replay each row once, pass {} or {} when reading it.", as_column("weight", None), as_column("count", None)
    )
    if log.has_sampling_weights:
        raise ValueError(f"The weights of {log.name} are not whole numbers, so its rows cannot be repeated. " + remedy)
    require_memory(150 * log.weight.sum(), f"Repeating the rows of {log.name} by their weights", remedy)
    counts = log.weight.astype(np.int64)
    rows = np.repeat(np.arange(len(log)), counts)
    copy = np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
    return rows_of(replace(log, weight=None), rows[np.argsort((copy + 0.5) / counts[rows], kind="stable")])


@dataclass(frozen=True, eq=False)
class LogSummary:
    """Counts of a log, and the labels of the states and pairs that it has too little data on."""

    name: str
    rows: int
    states: int
    actions: int
    episodes: int  # an unfinished last one included
    terminated: int
    truncated: int
    breaks: int
    successor_only: pd.Index
    seen_once: pd.MultiIndex
    never_seen: pd.MultiIndex  # leaves out unavailable pairs, and states that only end episodes
    units: int | None = None
    transitions: float | None = None  # the sum of the weights

    def __repr__(self) -> str:
        lines = [
            f"{self.name}: {counted(self.rows, 'row')}, {counted(self.states, 'state')}, "
            f"{counted(self.actions, 'action')}, {counted(self.episodes, 'episode')} "
            f"({self.terminated:,} terminated, {self.truncated:,} truncated), {counted(self.breaks, 'break')}"
        ]
        if self.units is not None:
            lines.append(f"  from {counted(self.units, 'unit')}")
        if self.transitions is not None:
            lines.append(f"  weighted to stand for {self.transitions:,.0f} transitions")
        if len(self.successor_only):
            count = counted(len(self.successor_only), "state")
            lines.append(f"  {count} seen only as a successor: {some(self.successor_only)}")
        for pairs, how_often in ((self.seen_once, "seen once"), (self.never_seen, "never seen")):
            if len(pairs):
                names = some(f"({state}, {action})" for state, action in pairs[:10])
                lines.append(f"  {counted(len(pairs), 'pair')} {how_often}: {names}")
        return "\n".join(lines)

    def to_dict(self) -> dict[str, object]:
        """The same in plain numbers and lists, as JSON takes them."""
        return {name: value.tolist() if isinstance(value, pd.Index) else value for name, value in vars(self).items()}
