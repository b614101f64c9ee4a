"""The Study type."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..logs.log import Log
from ..problems.behaviour import reachable_pairs
from ..problems.mdp import MDP
from ..rules.rule import TABLE, Rule
from ..stepsizes.table import Stepsizes
from ..transitions.sampler import Outcomes, Sampler, outcome_masses, sampler

RECORDS = ("last", "tail_average", "partial_sum")
SUP_ERROR = "sup_error"


@dataclass(frozen=True, eq=False)
class Study:
    """Everything that decides a result's numbers. `studies.arguments` builds one from what users give."""

    source: MDP | Log
    gamma: float
    stepsizes: Stepsizes
    steps: int
    runs: NDArray[np.uint32]
    seed: int
    burn_in: int
    q0: NDArray[np.float64]
    behaviour: NDArray[np.float64] | None
    rule: Rule
    at: tuple[int, ...]
    record: tuple[str, ...]
    test_function: str | Callable[[Any], Any] | None
    target: NDArray[np.float64] | None  # of SUP_ERROR
    reduce: bool
    dtype: str

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one estimate."""
        return self.rule.shape(self.source.shape)

    @property
    def coords(self) -> dict[str, pd.Index]:
        return estimate_coords(self.source, self.rule)

    @property
    def available(self) -> NDArray[np.bool_]:
        return np.ones(self.source.shape, bool) if self.source.available is None else self.source.available

    @cached_property
    def sampler(self) -> Sampler | None:
        return sampler(self.source, self.behaviour) if isinstance(self.source, MDP) else None

    @cached_property
    def outcomes(self) -> Outcomes:
        if isinstance(log := self.source, Log):
            state, action, next_state = (column.astype(np.int32) for column in (log.state, log.action, log.next_state))
            return Outcomes(
                state, action, log.reward, next_state, log.terminated, np.float64(self.gamma), self.available
            )
        assert self.sampler is not None
        return self.sampler.outcomes

    @cached_property
    def visitable(self) -> NDArray[np.bool_]:
        """The pairs that the behaviour policy can reach, or that the log holds."""
        if isinstance(self.source, Log):
            return self.source.visits.values > 0
        return reachable_pairs(self.source, outcome_masses(self.source, self.behaviour) > 0)

    @property
    def learned(self) -> NDArray[np.bool_]:
        """The entries of an estimate that results show. The others hold NaN."""
        if self.rule.features is not None:
            return np.ones(self.shape, bool)
        return self.visitable if self.rule.dims == TABLE else np.asarray(self.visitable.any(1))

    @cached_property
    def sums_from_start(self) -> bool:
        """Whether anything recorded needs the iterates before the burn-in."""
        early_window = "tail_average" in self.record and any(step // 2 < self.burn_in for step in self.at)
        return "partial_sum" in self.record or early_window

    @property
    def averages(self) -> bool:
        return "tail_average" in self.record or "partial_sum" in self.record

    def origin(self, step: int) -> int | None:
        """Where the running average that `step` feeds began, or None if there is none."""
        if step >= self.burn_in:
            return self.burn_in if self.averages else None
        return 0 if self.sums_from_start else None


def estimate_coords(source: MDP | Log, rule: Rule) -> dict[str, pd.Index]:
    if rule.features is not None:
        return {"feature": pd.RangeIndex(rule.features.shape[2])}
    return dict(zip(rule.dims, (source.states, source.actions), strict=False))
