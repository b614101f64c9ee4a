"""One step of one run in one column. The scan engine maps and loops it, and the compiler translates it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from ..core.exploration import Exploration
from ..core.philox import Clock
from ..core.recorder import Recorder
from ..core.rule import update_for
from ..core.source import Source
from ..core.step import extras_needed, given_only, learn, observe
from ..core.sweep import Sweep
from ..core.transition import Transition
from .task import Carry, Settings, Task


class Parts(NamedTuple):
    """The arrays of the source and of the recorders, which all runs read."""

    source: Source | Exploration
    recorders: dict[str, Recorder]


@dataclass(frozen=True)
class ColumnStep:
    """The code of a step. Two are equal if they compute the same."""

    update: Callable[..., Any]
    table_of: Callable[[Transition], Array] | None
    extras: tuple[str, ...]  # those that the rule reads
    rule_params: int  # how many of the parameters are the rule's
    by_visits: bool  # whether any stepsize falls with them
    recording: tuple[str, ...]  # the memories that have work to do

    @staticmethod
    def of(task: Task, step: int) -> "ColumnStep":
        return ColumnStep(
            update=update_for(task.rule, batch=isinstance(task.source, Sweep)),
            table_of=task.rule.traits.table_of,
            extras=task.extras,
            rule_params=len(task.rule.params or ()),
            by_visits=bool(task.stepsizes.by_visits.any()),
            recording=tuple(task.recorders_at(step)),
        )

    def __call__(
        self, carry: Carry, alpha: Array, settings: Settings, *, parts: Parts, row: Array, clock: Clock, step: Array
    ) -> Carry:
        """Learn from the row that the source drew for this step."""
        recorders, step = {name: parts.recorders[name] for name in self.recording}, step.astype(jnp.float64)
        seen = observe(
            parts.source,
            row,
            clock,
            step=step,
            learner=carry.learner,
            walker=carry.walker,
            visits=carry.visits,
            table_of=self.table_of,
            behaviour_params=settings.params[self.rule_params :],
            extras=extras_needed(self.extras, recorders),
        )
        if self.by_visits:
            alpha = alpha * (seen.visit + settings.visit_offset) ** -settings.visit_exponent
        learner, memories = learn(
            given_only(self.extras, self.update, settings.params[: self.rule_params]),
            recorders,
            carry.learner,
            carry.memories,
            transition=seen.transition,
            alpha=alpha,
            step=step,
            variant=settings.variant,
        )
        return Carry(carry.position, seen.visits, learner, memories, seen.walker)
