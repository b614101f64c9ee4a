"""The source that follows one trajectory of an MDP, under a fixed behaviour policy."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import jax
import numpy as np
from jax import Array
from numpy.typing import ArrayLike, NDArray

from ..common.machine import require_memory
from ..core.alias import draw_slot, one_table, slot_rows
from ..core.behaviour import Agent
from ..core.indexing import take
from ..core.philox import Clock, Stream, step_bits
from ..core.rows import RESTART, MarkovRows
from ..core.sampler import RowTable
from ..core.transition import Extras, Transition
from ..engines.redrawing import drawn_noise, drawn_rows, row_counts
from ..problems.log import Log
from .finite import Outcomes
from .model import Model, ModelSampler

BYTES_PER_LOG_ROW = 100


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class WalkSampler(ModelSampler):
    """A row is an action and its outcome together."""

    rows: MarkovRows

    def observe(
        self, row: Array, clock: Clock, *, walker: None, agent: Agent, extras: Extras
    ) -> tuple[Transition, None]:
        t = self.outcomes.seen(row, clock, extras)
        return replace(t, next_action=self.next_action(t.next_state, clock)) if "next_action" in extras else t, None

    def next_action(self, next_state: Array, clock: Clock) -> Array:
        bits = step_bits(clock.later(1), Stream.TRANSITION, 1)[0]  # with which the next step draws its own action
        return take(self.outcomes.action, draw_slot(self.rows.slots, take(self.rows.cursors, next_state), bits)[0])

    @property
    def table(self) -> RowTable | None:
        return self.outcomes if self.outcomes.reward_sd is None else None


class Walk(Model):
    sampling = "trajectory"
    has_rows = True

    @cached_property
    def origin(self) -> NDArray[np.int64]:
        """The MDP's outcome that each row stands for."""
        return self.by_state.item

    @cached_property
    def sampler(self) -> WalkSampler:
        mdp, tables, starts = self.mdp, self.by_state, one_table(self.mdp.restart)
        outcomes, one_start = Outcomes.of(mdp, self.origin), np.count_nonzero(mdp.restart) == 1
        after_end = tables.cursor[starts.item[0]] if one_start else RESTART
        rows = MarkovRows(
            slots=slot_rows(tables, np.where(outcomes.terminated, after_end, tables.cursor[outcomes.next_state])),
            starts=slot_rows(starts, tables.cursor[starts.item]),
            cursors=tables.cursor,
            states=outcomes.state.view(np.int32),
            restarts=bool(outcomes.terminated.any()) and not one_start,
        )
        return WalkSampler(rows, outcomes, self.policy, ~mdp.terminal)

    def trajectory(self, seed: int, run: int, steps: int) -> Log:
        require_memory(BYTES_PER_LOG_ROW * steps, f"A log of {steps:,} rows", "Simulate fewer steps.")
        drawn = self.origin[np.concatenate(list(drawn_rows(self.sampler.rows, seed, run=run, steps=steps)))]
        noise = drawn_noise(seed, run=run, steps=steps) if self.mdp.reward_sd.any() else 0
        mdp = self.mdp
        state, action = np.divmod(mdp.pair[drawn], mdp.n_actions)
        return Log(
            state=state,
            action=action,
            reward=mdp.reward[drawn] + mdp.reward_sd[drawn] * noise,
            next_state=mdp.successor[drawn],
            terminated=mdp.terminated[drawn],
            truncated=np.zeros(len(drawn), bool),
            states=mdp.states,
            actions=mdp.actions,
            available=mdp.available,
            name=f"{mdp.name}, run {run}",
        )

    def counts(self, seed: int, runs: NDArray[np.uint32], steps: int) -> Iterator[NDArray[np.float64]]:
        """For each run, how often it draws each of the MDP's outcomes."""
        for counts in row_counts(self.sampler.rows, seed, runs=runs, steps=steps):
            yield np.bincount(self.origin, counts, len(self.mdp.pair)).astype(float)

    def outcome_counts(self, seed: int, runs: NDArray[np.uint32], steps: int) -> Iterator[NDArray[np.float64]] | None:
        return None if self.mdp.reward_sd.any() else self.counts(seed, runs, steps)  # counts leave the noise out

    def visits(self, seed: int, runs: NDArray[np.uint32], steps: int) -> Iterator[ArrayLike]:
        return (np.bincount(self.mdp.pair, own, self.mdp.available.size) for own in self.counts(seed, runs, steps))
