"""What one trajectory saw: outcomes, and how often."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..logs.log import Log
from ..problems.mdp import MDP
from .reasons import Codes, Reason, first_reason


@dataclass(frozen=True, eq=False)
class Sample:
    """Outcomes with positive counts, in any order. They may repeat. Nothing else of a true model gets past here."""

    pair: NDArray[np.int64]
    successor: NDArray[np.int64]
    reward: NDArray[np.float64]
    terminated: NDArray[np.bool_]
    count: NDArray[np.int64]
    available: NDArray[np.bool_]
    states: pd.Index
    gamma: float

    @staticmethod
    def of_log(log: Log, gamma: float, rows: slice = slice(None)) -> "Sample":
        return Sample(
            log.pair[rows],
            log.next_state[rows],
            log.reward[rows],
            log.terminated[rows],
            np.ones(len(log.state[rows]), dtype=np.int64),
            np.ones(log.shape, dtype=bool) if log.available is None else log.available,
            log.states,
            gamma,
        )

    @staticmethod
    def of_counts(mdp: MDP, counts: NDArray) -> "Sample":
        seen = np.flatnonzero(counts)
        return Sample(
            mdp.pair[seen],
            mdp.successor[seen],
            mdp.reward[seen],
            mdp.terminated[seen],
            counts[seen].astype(np.int64),
            mdp.available,
            mdp.states,
            mdp.gamma,
        )

    @cached_property
    def visits(self) -> NDArray[np.float64]:
        """The number of visits, as (state, action)."""
        return np.bincount(self.pair, self.count, self.available.size).reshape(self.available.shape).astype(float)

    def merged(self) -> "Sample":
        """The same sample with each distinct outcome once."""
        names = ["pair", "successor", "reward", "terminated"]
        rows = pd.DataFrame({name: getattr(self, name) for name in [*names, "count"]}, copy=False)
        distinct = rows.groupby(names, as_index=False).sum()
        return replace(self, **{name: column.to_numpy() for name, column in distinct.items()})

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
                Reason.SEEN_ONCE: self.visits == 1,
            }
        )
