"""A log's rows in independent clusters, which `recommend` deals into two halves."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...problems.log import Log
from ..empirical.transitions import Floats, Integers, Transitions, sums

PIECE = 1 / 400  # the share of the log in each piece of a long episode
GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # an odd multiplier that mixes bits well


class Cells(NamedTuple):
    """The distinct (cluster, pair) combinations, and the one that each row is in."""

    cluster: Integers
    pair: Integers
    of_row: Integers


@dataclass(frozen=True, eq=False)
class Clusters:
    """Rows, and the cluster of each: a unit or, where the log has none, an episode or a piece of a long one.

    Without units, a row with a count is a cluster of its own, with so many `copies`. Every other cluster has one copy.
    """

    rows: Transitions
    of_row: Integers
    copies: Floats

    @staticmethod
    def of(rows: Transitions) -> "Clusters":
        if rows.unit is not None:
            return Clusters(rows, rows.unit, np.ones(rows.unit.max() + 1))
        if rows.episode is None:
            return Clusters(rows, np.arange(len(rows.pair)), rows.weight)
        # The TD errors of a Markov process are uncorrelated, so an episode can be cut anywhere.
        step = np.arange(len(rows.pair)) - np.searchsorted(rows.episode, rows.episode)
        cuts = (step == 0) | (rows.in_long_episode & (step % max(int(PIECE * len(step)), 1) == 0))
        return Clusters(rows, np.cumsum(cuts) - 1, np.ones(cuts.sum()))

    def halves(self) -> tuple["Clusters", "Clusters"]:
        """Two independent halves of at least two clusters. The split is random, and the same at every call."""
        rng = np.random.default_rng(0)
        # One copy of each cluster is dealt out evenly, so that neither half is empty.
        dealt = rng.permutation(len(self.copies)) % 2
        kept = (dealt + rng.binomial(self.copies.astype(np.int64) - 1, 0.5)).astype(np.float64)
        return self.part(kept), self.part(self.copies - kept)

    def part(self, copies: Floats) -> "Clusters":
        """So many copies of each cluster."""
        kept = (copies > 0)[self.of_row]
        rows = replace(self.rows, weight=self.rows.weight * (copies / self.copies)[self.of_row]).only(kept)
        return Clusters(rows, (np.cumsum(copies > 0) - 1)[self.of_row[kept]], copies[copies > 0])

    @cached_property
    def cells(self) -> Cells:
        n_pairs = self.rows.available.size
        of_row, distinct = pd.factorize(self.of_row * n_pairs + self.rows.pair)
        return Cells(distinct // n_pairs, distinct % n_pairs, of_row)

    @cached_property
    def per_pair(self) -> Floats:
        """In how many clusters each (state, action) occurs."""
        table = self.rows.available
        return sums(self.cells.pair, self.copies[self.cells.cluster], table.size).reshape(table.shape)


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
