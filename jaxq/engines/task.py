"""What an engine is given."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.exploration import Exploration
from ..core.recorder import Recorder
from ..core.rule import Rule
from ..core.source import Source
from ..core.step import Memories
from ..stepsizes.table import Stepsizes


class Carry(NamedTuple):
    """All that some runs carry from one step to the next."""

    position: Any  # (run,): the source's
    visits: Any  # (run, …), or (run, column, …) beside a `walker`; None if nothing depends on them
    learner: Any  # the rule's state, with each leaf along (run, column, …)
    memories: Memories  # the recorders', likewise
    walker: Any = None  # (run, column), where each column has a trajectory of its own


class Settings(NamedTuple):
    """What stays fixed for each column."""

    visit_offset: Any  # its stepsize is divided by (visits + offset) ** exponent
    visit_exponent: Any
    variant: Any
    params: tuple[Any, ...]  # the rule's, and then the behaviour's


@dataclass(frozen=True, eq=False)
class Task:
    """A *column* is one stepsize with one variant of the parameters. The columns of a run share its random bits."""

    source: Source | Exploration
    rule: Rule  # with traced functions, so that equal computations share a compiled program
    extras: tuple[str, ...]  # those of a transition that the rule reads
    recorders: dict[str, Recorder]  # one for each memory
    stepsizes: Stepsizes
    params: NDArray[np.float64]  # (variant, parameter): in each combination that is swept
    seed: int
    steps: int
    runs: int
    dtype: str
    start: Carry  # of one run, so without the axis "run"

    @property
    def columns(self) -> int:
        return len(self.stepsizes) * len(self.params)

    @property
    def walks_apart(self) -> bool:
        """Whether each column has a trajectory of its own."""
        return self.start.walker is not None

    def by_column(self, by_stepsize: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.repeat(by_stepsize, len(self.params), axis=-1)

    @property
    def settings(self) -> Settings:
        offset, exponent = self.by_column(self.stepsizes.visit_law)
        variant = np.arange(self.columns) % len(self.params)
        return Settings(offset, exponent, variant, tuple(self.params[variant].T))

    def recorders_at(self, step: int) -> dict[str, Recorder]:
        """Those that have work to do at this step."""
        return {name: recorder for name, recorder in self.recorders.items() if recorder.first_step <= step}
