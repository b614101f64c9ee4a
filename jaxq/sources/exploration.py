"""The source whose actions are chosen step by step: because they depend on the learner, or episodes have a time limit.

Each learner then has a trajectory of its own. All learners of a run still share the random bits of each step.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, NoReturn, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Int, PyTree
from numpy.typing import NDArray

from ..common.messages import counted
from ..core.alias import draw_slot, first_cursor, one_table, slot_rows
from ..core.behaviour import Agent, Situation, draw_action, values_of
from ..core.indexing import rarely, take
from ..core.outcome_tables import OutcomeTables
from ..core.packing import estimate_of
from ..core.part import Arguments, Stored
from ..core.philox import Clock, Stream, block_bits
from ..core.rows import RowsInOrder
from ..core.rule import Rule
from ..core.sampler import Bounds
from ..core.transition import Extras, Transition
from ..theory.visits import Visits
from .finite import Outcomes
from .model import Model, ModelSampler

MAX_TIME_LIMIT = 2**31 - 1


class Walker(NamedTuple):
    """Where one learner stands. All zeros is the start of an episode, whose first state is yet to be drawn."""

    state: Int[Array, ""]
    action: Int[Array, ""]  # the one that it has chosen already, if its rule reads `next_action`
    age: Int[Array, ""]  # the episode's steps so far; without a time limit, it stops at 1


FIRST_WALKER = Walker(*(np.zeros((), np.int64) for _ in Walker._fields))  # type: ignore[arg-type]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ExplorationSampler(ModelSampler):
    tables: OutcomeTables  # one for each pair, whose rows are those of `outcomes`
    starts: NDArray[np.uint32]  # the alias table of the start distribution, with states in place of cursors
    only_start: int | None = field(metadata={"static": True})  # the first state of every episode, if there is one
    all_available: bool = field(metadata={"static": True})  # then a step need not apply the mask
    time_limit: np.int64 | None
    features: NDArray[np.float64] | None = None  # of a rule that has them
    values: Callable[[PyTree, PyTree], Array] | None = field(default=None, metadata={"static": True})  # the rule's

    first_walker = FIRST_WALKER
    walks_apart = True

    def observe(
        self, row: Array, clock: Clock, *, walker: Walker, agent: Agent, extras: Extras
    ) -> tuple[Transition, Walker]:
        """If the behaviour gives no valid action, the reward is NaN, so the run counts as diverged."""
        action_bits, outcome_bits, start_bits, next_action_bits = block_bits(clock, Stream.EXPLORATION)
        begins, looks_ahead = walker.age == 0, "next_action" in extras
        state = rarely(begins, self.draw_start(start_bits), walker.state)
        chosen = self.choose(state, agent, action_bits)
        if looks_ahead:
            chosen = rarely(begins, chosen, walker.action)
        action = self.usable(state, chosen)
        valid = action == chosen

        drawn = self.tables.draw_row(state * self.sizes["action"] + action, outcome_bits)
        t = self.outcomes.seen(drawn, clock, ("ended",))
        age = 1 if self.time_limit is None else walker.age + 1
        terminated = t.ended
        ended = terminated if self.time_limit is None else terminated | (age >= self.time_limit)
        t = replace(t, state=state.astype(jnp.int32), action=action.astype(jnp.int32), ended=ended)
        following = walker.action
        if looks_ahead:
            chosen = self.choose(t.next_state, agent._replace(step=agent.step + 1), next_action_bits)
            following = self.usable(t.next_state, chosen)
            valid &= (following == chosen) | terminated
            t = replace(t, next_action=following.astype(jnp.int32))
        t = replace(t, reward=jnp.where(valid, t.reward, jnp.nan))
        return t, Walker(t.next_state.astype(int), following, jnp.where(ended, 0, age).astype(int))

    def draw_start(self, bits: Array) -> Int[Array, ""]:
        if self.only_start is not None:
            return jnp.asarray(self.only_start, int)
        state = draw_slot(self.starts, first_cursor(self.starts), bits)[1]
        return jnp.minimum(state, self.sizes["state"] - 1).astype(int)  # a bound that only the compiler needs

    def choose(self, state: Array, agent: Agent, bits: Array) -> Int[Array, ""]:
        if agent.draw is not None:
            return agent.draw(self.situation(state, agent), bits)
        assert self.behaviour is not None
        return draw_action(take(self.behaviour, state), bits)

    def situation(self, state: Array, agent: Agent) -> Situation:
        estimate, available = estimate_of(agent.learner), take(self.outcomes.available, state)
        values = None
        if self.values:
            values = self.values(estimate, state.astype(jnp.int32))
        elif self.features is not None:
            values = jnp.broadcast_to(take(self.features, state) @ estimate, available.shape)
        if values is not None and not self.all_available:
            values = jnp.where(available, values, -jnp.inf)
        return Situation(
            state.astype(jnp.int32), values, available, take(agent.visits, state), agent.step, agent.learner
        )

    def usable(self, state: Array, action: Array) -> Int[Array, ""]:
        """The action if it is available, and otherwise one that is."""
        available = take(self.outcomes.available, state)
        nearest = jnp.minimum(action, len(available) - 1)
        return jnp.where(take(available, nearest), nearest, available.argmax())

    def for_rule(self, rule: Rule) -> Self:
        return replace(super().for_rule(rule), features=rule.features, values=values_of(rule))

    def require_episodes(self) -> None:
        if self.time_limit is None:
            super().require_episodes()

    def bounds(self) -> list[Bounds]:
        return [
            *super().bounds(),
            *self.tables.bounds(),
            Bounds(FIRST_WALKER.state, 0, self.sizes["state"] - 1),
            Bounds(FIRST_WALKER.action, 0, self.sizes["action"] - 1),
        ]


@dataclass(frozen=True, eq=False)
class Exploration(Model):
    explores: bool  # whether a Behaviour chooses; if not, the fixed one does
    time_limit: int | None

    sampling = "trajectory"

    @property
    def why_not_fixed_chain(self) -> str:  # type: ignore[override]
        return "has a behaviour that explores" if self.explores else "cuts its episodes at a time limit"

    @cached_property
    def sampler(self) -> ExplorationSampler:
        mdp, starts = self.mdp, one_table(self.mdp.restart)
        tables, items = OutcomeTables.of(self.by_pair, mdp.available.ravel())
        return ExplorationSampler(
            rows=RowsInOrder(),
            outcomes=Outcomes.of(mdp, items),
            behaviour=None if self.explores else self.policy,
            live=~mdp.terminal,
            tables=tables,
            starts=slot_rows(starts, starts.item.astype(np.uint32)),
            only_start=int(starts.item[0]) if np.count_nonzero(mdp.restart) == 1 else None,
            all_available=bool(mdp.available.all()),
            time_limit=None if self.time_limit is None else np.int64(self.time_limit),
        )

    @property
    def draws(self) -> object:
        return super().draws, self.time_limit

    def long_run(self, rule: Rule, exponent: float) -> Visits:
        return Visits(self.mdp, self.policy, self.time_limit, exponent=exponent)

    def trajectory(self, seed: int, run: int, steps: int) -> NoReturn:
        raise ValueError(
            "With a behaviour that explores or a time limit, transitions are not drawn apart from the learner. To keep "
            "them, scan over jaxq.step, with the same behaviour and time_limit in jaxq.sampler."
        )

    def summary(self) -> list[str]:
        return [f"time limit: {counted(self.time_limit, 'step')}"] if self.time_limit else []

    def arguments(self, changes: Arguments) -> Arguments:
        return super().arguments(changes) | {"time_limit": self.time_limit}

    def identity(self, steps: int) -> dict[str, str]:
        return super().identity(steps) | {"time_limit": str(self.time_limit)}

    def stored(self) -> Stored:
        return super().stored() | Stored({"time_limit": self.time_limit})
