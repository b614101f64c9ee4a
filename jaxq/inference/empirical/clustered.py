"""A log's rows in clusters that are independent of each other, and the model that they estimate."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from ...problems import checks
from ...problems.log import Log, as_effective_rows
from ...problems.outcomes import start_distribution

LONG_EPISODE = 1 / 20  # as a share of the log; longer ones would leave too few clusters
PIECE = 1 / 400  # the share of the log in each piece of a long episode
GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # an odd multiplier that mixes bits well

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]


class Cells(NamedTuple):
    """The distinct (cluster, pair) combinations, and the one that each row is in."""

    cluster: Integers
    pair: Integers
    of_row: Integers


@dataclass(frozen=True, eq=False)
class Rows:
    """Transitions, each in a `cluster`: a unit or, where the log has none, an episode or a piece of a long one.

    Without units, weights that are whole numbers are counts of independent transitions. Each row is then a cluster of
    its own, with so many `copies`. Every other cluster has one copy.
    """

    state: Integers
    pair: Integers
    reward: Floats
    successor: Integers
    terminated: Flags
    weight: Floats
    first: Floats  # the share of the row that starts an episode
    cluster: Integers
    copies: Floats  # for each cluster
    shape: tuple[int, int]
    fixed_start: Floats | None  # None where the starts are a sample, with an error of their own

    @staticmethod
    def of(log: Log, start: Any = None) -> "Rows":
        order = np.arange(len(log)) if log.unit is None else np.argsort(log.unit, kind="stable")
        state, successor = log.state[order], log.next_state[order]
        weight = np.ones(len(log)) if log.weight is None else log.weight[order]
        weight = as_effective_rows(weight) if log.has_sampling_weights else weight
        first = np.append(True, (log.terminated | log.truncated)[order][:-1] | (successor[:-1] != state[1:]))
        fixed_start = None if start is None else checks.distribution(start_distribution(start, log.states), log.states)
        starts = first.astype(float) if log.starts is None else log.starts[order]
        if log.unit is not None:
            cluster = log.unit[order]
            copies = np.ones(cluster[-1] + 1)
        elif (weight > 1).any() and not log.has_sampling_weights:
            cluster, copies = order, weight
        else:
            cuts = cuts_in_long_episodes(first)
            cluster = np.cumsum(first | cuts) - 1
            copies = np.ones(cluster[-1] + 1)
            if fixed_start is None and cuts.any():  # most pieces hold no start
                fixed_start = shares(sums(state, weight * starts, len(log.states)))
        return Rows(
            state=state,
            pair=log.pair[order],
            reward=log.reward[order],
            successor=successor,
            terminated=log.terminated[order],
            weight=weight,
            first=starts,
            cluster=cluster,
            copies=copies,
            shape=log.shape,
            fixed_start=fixed_start,
        )

    def halves(self) -> tuple["Rows", "Rows"]:
        """Two independent halves of at least two clusters. The split is random, and the same at every call."""
        rng = np.random.default_rng(0)
        # One copy of each cluster is dealt out evenly, so that neither half is empty.
        dealt = rng.permutation(len(self.copies)) % 2
        kept = (dealt + rng.binomial(self.copies.astype(np.int64) - 1, 0.5)).astype(np.float64)
        return self.part(kept), self.part(self.copies - kept)

    def part(self, copies: Floats) -> "Rows":
        """The rows of so many copies of each cluster."""
        kept = (copies > 0)[self.cluster]
        columns = ("state", "pair", "reward", "successor", "terminated", "first")
        return replace(
            self,
            **{name: getattr(self, name)[kept] for name in columns},
            weight=(self.weight * (copies / self.copies)[self.cluster])[kept],
            cluster=(np.cumsum(copies > 0) - 1)[self.cluster[kept]],
            copies=copies[copies > 0],
            fixed_start=self.fixed_start if self.first[kept].any() else self.start,
        )

    def by_pair(self, values: Floats | Flags | float) -> Floats:
        """The weighted sum of the rows' values, as (state, action)."""
        return sums(self.pair, self.weight * values, self.shape[0] * self.shape[1]).reshape(self.shape)

    def by_state(self, values: Floats | Flags | float) -> Floats:
        return sums(self.state, self.weight * values, self.shape[0])

    @cached_property
    def start(self) -> Floats:
        return shares(self.by_state(self.first)) if self.fixed_start is None else self.fixed_start

    @cached_property
    def visits(self) -> Floats:
        return self.by_pair(1.0)

    @cached_property
    def state_visits(self) -> Floats:
        return self.visits.sum(1)

    @cached_property
    def logged_policy(self) -> Floats:
        """How often each action was taken in each state, with zeros in a state that no row leaves."""
        return shares(self.visits)

    @cached_property
    def mean_reward(self) -> Floats:
        return ratio(self.by_pair(self.reward), self.visits)

    @cached_property
    def moves(self) -> sparse.csr_array:
        """(pair, state): the share of the pair's rows that go on to the state."""
        goes_on = ~self.terminated
        share = self.weight / self.visits.ravel()[self.pair]
        places = self.pair[goes_on], self.successor[goes_on]
        return sparse.csr_array((share[goes_on], places), (self.visits.size, self.shape[0]))

    @cached_property
    def cells(self) -> Cells:
        of_row, distinct = pd.factorize(self.cluster * self.visits.size + self.pair)
        return Cells(distinct // self.visits.size, distinct % self.visits.size, of_row)

    @cached_property
    def clusters_of_pair(self) -> Floats:
        """In how many clusters each (state, action) occurs."""
        return sums(self.cells.pair, self.copies[self.cells.cluster], self.visits.size).reshape(self.shape)

    @cached_property
    def leverage(self) -> Floats:
        """For each row, the share of its pair's visits that one copy of its cluster holds."""
        in_cell = np.bincount(self.cells.of_row, self.weight)[self.cells.of_row]
        return in_cell / self.copies[self.cluster] / self.visits.ravel()[self.pair]


def numbered_by_content(log: Log) -> Integers:
    """Each row's unit, numbered by its path and, where paths tie, by its rewards. Labels and order play no part."""
    assert log.unit is not None
    unit, place = log.unit, pd.Series(log.unit).groupby(log.unit).cumcount().to_numpy()

    def by_unit(outcome: NDArray) -> NDArray[np.uint64]:
        pair = digests(log.pair, outcome)[log.pair]
        state = digests(np.append(log.state, log.next_state), np.append(pair, outcome.astype(np.uint64)))
        return digests(unit, state[log.state], pair, outcome, state[log.next_state], place)

    rank = np.unique(log.reward, return_inverse=True)[1]  # so that the rewards' scale does not matter
    return np.argsort(np.lexsort((by_unit(rank), by_unit(log.terminated))))[unit]


def digests(places: Integers, *columns: NDArray) -> NDArray[np.uint64]:
    """For each place, a hash of its rows that ignores their order."""
    totals, rows = np.zeros(places.max() + 1, np.uint64), np.ones(len(places), np.uint64)
    for column in columns:
        rows = rows * GOLDEN + column.astype(np.uint64)
    np.add.at(totals, places, pd.util.hash_array(rows))
    return totals


def cuts_in_long_episodes(first: Flags) -> Flags:
    """The rows at which a new piece begins. The TD errors of a Markov process are uncorrelated, so any cut is sound."""
    episode, n_rows = np.cumsum(first) - 1, len(first)
    step = np.arange(n_rows) - np.flatnonzero(first)[episode]
    long = np.bincount(episode)[episode] > LONG_EPISODE * n_rows
    return long & ~first & (step % max(int(PIECE * n_rows), 1) == 0)


def sums(places: Integers, values: Floats, length: int) -> Floats:
    """The sum of the values at each place."""
    return np.asarray(np.bincount(places, values, length), dtype=np.float64)


def ratio(above: Floats, below: Floats) -> Floats:
    """above / below, and 0 where nothing is below."""
    return above / np.where(below > 0, below, np.inf)


def shares(counts: Floats) -> Floats:
    """Each entry's share of the sum along the last axis, and 0 where that is 0."""
    return ratio(counts, counts.sum(-1, keepdims=True))
