"""What an engine is given."""

from dataclasses import dataclass
from functools import cached_property

import jax
import numpy as np
from numpy.typing import NDArray

from ..core.step import Carry, Settings, Step
from ..stepsizes.table import Stepsizes


@dataclass(frozen=True, eq=False)
class Task:
    """A *column* is one stepsize with one *variant*, or combination of the parameters' values.

    In an engine, each array of a carry lies along (run, column, …). The exceptions are what the columns of a run share,
    which lie along (run, …): the position, and also the visits unless each column has a walker.
    """

    name: str  # of the rule, for messages
    step: Step
    first: Carry  # of one run in one column
    stepsizes: Stepsizes
    rule_params: NDArray[np.float64]  # (variant, parameter)
    behaviour_params: NDArray[np.float64]
    seed: int
    steps: int
    runs: int
    dtype: str
    is_q_learning: bool  # whether the rule is the built-in one

    @property
    def variants(self) -> int:
        return len(self.rule_params)

    @property
    def columns(self) -> int:
        return len(self.stepsizes) * self.variants

    @property
    def walks_apart(self) -> bool:
        """Whether each column has a trajectory of its own."""
        return self.first.walker is not None

    @cached_property
    def start(self) -> Carry:
        """The carry of one run in all its columns, as views that take no memory."""
        start = jax.tree.map(lambda leaf: np.broadcast_to(leaf, (self.columns, *np.shape(leaf))), self.first)
        return start._replace(position=self.first.position, visits=(start if self.walks_apart else self.first).visits)

    @cached_property
    def turns(self) -> list[int]:
        """The steps at which a recorder starts or restarts, from 0. No call to a kernel runs past one."""
        recorders = self.step.recorders.values()
        steps = (step for recorder in recorders for step in (recorder.first_step, recorder.restart_step))
        return sorted({0, *(int(step) for step in steps if step is not None)})  # type: ignore[arg-type]

    def turn_at(self, step: int) -> int:
        return max(turn for turn in self.turns if turn <= step)

    def by_column(self, by_stepsize: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.repeat(by_stepsize, self.variants, axis=-1)

    @property
    def settings(self) -> Settings:
        """With each number as an array along the columns."""
        offset, exponent = self.by_column(self.stepsizes.visit_law)
        variant = np.arange(self.columns) % self.variants
        return Settings(
            offset, exponent, variant, *(tuple(p[variant].T) for p in (self.rule_params, self.behaviour_params))
        )
