"""What one trajectory saw: outcomes, and how often."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...problems.log import Log
from ...problems.mdp import MDP
from .reliability import Codes, Reason, first_reason


@dataclass(frozen=True, eq=False)
class Sample:
    """Outcomes with positive counts, in any order, which may repeat. Intervals know nothing else of the problem.

    `unit` numbers the unit of each outcome, `reward_range` is the least and most that any reward can be, and
    `in_order` says that the outcomes are rows, as they were recorded. With `weighted`, the counts are sampling weights,
    which add up to each pair's effective number of rows.
    """

    pair: NDArray[np.int64]
    successor: NDArray[np.int64]
    reward: NDArray[np.float64]
    terminated: NDArray[np.bool_]
    count: NDArray[np.float64]
    available: NDArray[np.bool_]
    states: pd.Index
    gamma: float
    unit: NDArray[np.int64] | None = None
    reward_range: tuple[float, float] | None = None
    in_order: bool = False
    weighted: bool = False

    @staticmethod
    def of_log(log: Log, gamma: float, rows: slice = slice(None)) -> "Sample":
        pair = log.pair[rows]
        count = np.ones(len(pair)) if log.weight is None else log.weight[rows]
        if log.has_sampling_weights:
            count = count / pd.Series(count).groupby(pair).transform("max").to_numpy()  # equal ones become just 1
            count = count * np.bincount(pair, count)[pair] / np.bincount(pair, count**2)[pair]
        return Sample(
            pair=pair,
            successor=log.next_state[rows],
            reward=log.reward[rows],
            terminated=log.terminated[rows],
            count=count,
            available=np.ones(log.shape, dtype=bool) if log.available is None else log.available,
            states=log.states,
            gamma=gamma,
            unit=None if log.unit is None else log.unit[rows],
            in_order=True,
            weighted=log.has_sampling_weights,
        )

    @staticmethod
    def of_counts(mdp: MDP, counts: NDArray) -> "Sample":
        seen = np.flatnonzero(counts)
        return Sample(
            pair=mdp.pair[seen],
            successor=mdp.successor[seen],
            reward=mdp.reward[seen],
            terminated=mdp.terminated[seen],
            count=counts[seen].astype(float),
            available=mdp.available,
            states=mdp.states,
            gamma=mdp.gamma,
        )

    @cached_property
    def visits(self) -> NDArray[np.float64]:
        """The number of visits, as (state, action)."""
        return np.bincount(self.pair, self.count, self.available.size).reshape(self.available.shape).astype(float)

    def only(self, kept: NDArray[np.bool_]) -> "Sample":
        """The sample of the outcomes that are `kept`."""
        names = ["pair", "successor", "reward", "terminated", "count", *([] if self.unit is None else ["unit"])]
        return replace(self, **{name: getattr(self, name)[kept] for name in names})

    def merged(self) -> "Sample":
        """The same sample with each distinct outcome once, and no units."""
        names = ["pair", "successor", "reward", "terminated"]
        rows = pd.DataFrame({name: getattr(self, name) for name in [*names, "count"]}, copy=False)
        distinct = rows.groupby(names, as_index=False).sum()
        return replace(
            self, **{name: column.to_numpy() for name, column in distinct.items()}, unit=None, in_order=False
        )

    def shortages(self) -> Codes:
        """Why a (state, action) has too little data for any interval."""

        def among(states: NDArray[np.int64]) -> NDArray[np.bool_]:
            return np.bincount(states, minlength=len(self.states))[:, None] > 0

        never_left = ~self.visits.any(1, keepdims=True)
        entered = among(self.successor[~self.terminated])
        return first_reason(
            {
                Reason.UNAVAILABLE: ~self.available,
                Reason.TERMINAL: never_left & ~entered & among(self.successor[self.terminated]),
                Reason.SUCCESSOR_ONLY: never_left & entered,
                Reason.NEVER_SEEN: self.visits == 0,
                Reason.SEEN_ONCE: self.visits < 2,
            }
        )
