"""The transitions of a log or of a run, which are all that an interval is made from."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...problems.log import Log, as_effective_rows, neighbours
from ...problems.mdp import MDP

LONG_EPISODE = 1 / 20  # as a share of the rows; longer episodes would leave too few clusters
COLUMNS = ("pair", "successor", "reward", "terminated", "weight", "starts", "unit", "episode")

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Transitions:
    """Rows of (pair, reward, successor), each with a positive weight.

    Attributes:
        weight: The number of independent transitions that a row stands for or, if `weighted`, its sampling weight.
        starts: The share of each row that starts an episode.
        unit: The number of each row's unit, if the log has units.
        episode: The number of each row's episode, unless the log has units or counts.
        reward_range: The least and the most that any reward can be, if the user gave them.
        in_order: Whether the rows are in the order in which they were recorded.
    """

    pair: Integers
    successor: Integers
    reward: Floats
    terminated: Flags
    weight: Floats
    starts: Floats
    available: Flags
    states: pd.Index
    gamma: float
    unit: Integers | None = None
    episode: Integers | None = None
    reward_range: tuple[float, float] | None = None
    in_order: bool = False
    weighted: bool = False

    @staticmethod
    def of_log(log: Log, gamma: float) -> "Transitions":
        weight = np.ones(len(log)) if log.weight is None else log.weight
        counted = (weight > 1).any() and not log.has_sampling_weights
        first = first_rows(log)
        return Transitions(
            pair=log.pair,
            successor=log.next_state,
            reward=log.reward,
            terminated=log.terminated,
            weight=as_effective_rows(weight) if log.has_sampling_weights else weight,
            available=np.ones(log.shape, dtype=bool) if log.available is None else log.available,
            states=log.states,
            gamma=gamma,
            starts=first.astype(float) if log.starts is None else log.starts,
            unit=log.unit,
            episode=np.cumsum(first) - 1 if log.unit is None and not counted else None,
            in_order=True,
            weighted=log.has_sampling_weights,
        )

    @staticmethod
    def of_counts(mdp: MDP, counts: NDArray) -> "Transitions":
        """A row for each of the MDP's outcomes that occurred."""
        seen = np.flatnonzero(counts)
        return Transitions(
            pair=mdp.pair[seen],
            successor=mdp.successor[seen],
            reward=mdp.reward[seen],
            terminated=mdp.terminated[seen],
            weight=counts[seen].astype(float),
            starts=np.zeros(len(seen)),
            available=mdp.available,
            states=mdp.states,
            gamma=mdp.gamma,
        )

    def only(self, kept: Flags | slice) -> "Transitions":
        """The rows that are `kept`."""
        columns = {name: getattr(self, name) for name in COLUMNS}
        return replace(self, **{name: column[kept] for name, column in columns.items() if column is not None})

    def merged(self) -> "Transitions":
        """One row for each distinct outcome, with no order, units or episodes."""
        names = ["pair", "successor", "reward", "terminated"]
        columns = {name: getattr(self, name) for name in [*names, "starts"]} | {"weight": self.count}
        distinct = pd.DataFrame(columns, copy=False).groupby(names, as_index=False).sum()
        merged = {name: column.to_numpy() for name, column in distinct.items()}
        return replace(self, **merged, unit=None, episode=None, in_order=False, weighted=False)

    @cached_property
    def state(self) -> Integers:
        return self.pair // self.available.shape[1]

    def counts_within(self, group: Integers) -> Floats:
        """How many transitions each row counts as. Sampling weights add up to each group's effective number of rows."""
        if not self.weighted:
            return self.weight
        relative = self.weight / pd.Series(self.weight).groupby(group).transform("max").to_numpy()  # equal ones are 1
        return relative * np.bincount(group, relative)[group] / np.bincount(group, relative**2)[group]

    @cached_property
    def count(self) -> Floats:
        """How many visits to its pair each row counts as."""
        return self.counts_within(self.pair)

    @cached_property
    def visits(self) -> Floats:
        """The number of visits, as (state, action)."""
        return sums(self.pair, self.count, self.available.size).reshape(self.available.shape)

    @cached_property
    def logged_policy(self) -> Floats:
        """How often each action was taken in each state, with zeros in a state that no row leaves."""
        return shares(sums(self.pair, self.weight, self.available.size).reshape(self.available.shape))

    @cached_property
    def in_long_episode(self) -> Flags:
        """The rows of episodes that are too large a share of the log to serve as clusters."""
        if self.episode is None:
            return np.zeros(len(self.pair), bool)
        return np.bincount(self.episode)[self.episode] > max(1, LONG_EPISODE * len(self.pair))

    def by_state(self, values: Floats | Flags | float) -> Floats:
        """The weighted sum of the rows' values in each state."""
        return sums(self.state, self.weight * values, len(self.states))


def first_rows(log: Log) -> Flags:
    """The rows that do not carry on from the row before them in their unit."""
    before, after = neighbours(np.zeros(len(log), int) if log.unit is None else log.unit)
    first = np.ones(len(log), bool)
    first[after] = (log.terminated | log.truncated | log.breaks)[before]
    return first


def sums(places: Integers, values: Floats, length: int = 0) -> Floats:
    """The sum of the values at each place."""
    return np.asarray(np.bincount(places, values, length), dtype=np.float64)


def ratio(above: Floats, below: Floats) -> Floats:
    """above / below, and 0 where nothing is below."""
    return above / np.where(below > 0, below, np.inf)


def shares(counts: Floats) -> Floats:
    """Each entry's share of the sum along the last axis, and 0 where that is 0."""
    return ratio(counts, counts.sum(-1, keepdims=True))
