"""A row that times two programs in turns, and gives the ratio of their speeds."""

import time
from dataclasses import dataclass
from functools import partial

import numpy as np

from .measuring import Budget, Cells, Program, in_turns, require_agreement
from .page import rounded
from .studies import ALPHAS, RUNS


@dataclass(frozen=True)
class Side:
    program: Program
    steps: int
    runs: int = RUNS
    updates: int = len(ALPHAS)  # in each step of a run


@dataclass(frozen=True)
class Race:
    case: str
    ours: Side
    peer: str
    theirs: Side
    check: tuple[int, int] | None = (2048, 2000)  # runs and steps at which they must agree, if they do the same work
    by_processor_time: bool = False  # where the peer does not use every core

    def __call__(self, budget: Budget) -> list[Cells]:
        sides = self.ours, self.theirs
        if self.check:
            require_agreement(*(side.program(*self.check) for side in sides))
        ours, theirs = (partial(side.program, side.runs, budget.of(side.steps)) for side in sides)
        times = in_turns(ours, theirs, budget.pairs, time.process_time if self.by_processor_time else budget.clock)
        rates = np.array([side.runs * budget.of(side.steps) * side.updates for side in sides]) / times / 1e6
        ratios = rates[:, 0] / rates[:, 1]
        return [
            {
                "Case": self.case,
                "Speed": np.median(rates[:, 0]),
                "Against": self.peer,
                "Its speed": np.median(rates[:, 1]),
                "Ratio": np.median(ratios),
                "Range": f"{rounded(ratios.min())} to {rounded(ratios.max())}",
            }
        ]
