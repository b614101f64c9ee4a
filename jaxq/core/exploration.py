"""The source whose actions are chosen step by step: because they depend on the learner, or episodes have a time limit.

Each learner then has a trajectory of its own. All learners of a run still share the random bits of each step.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Int

from ..problems.behaviour import behaviour_table
from ..problems.mdp import MDP
from .alias import alias_tables, draw_slot, slot_rows, whole_masses
from .behaviour import Behaviour, Situation
from .indexing import rarely, take
from .philox import Clock, Stream, block_bits
from .rule import estimate_of
from .source import Memoryless, Outcomes
from .sweep import pair_tables
from .transition import Transition

MAX_TIME_LIMIT = 2**31 - 1


class Walker(NamedTuple):
    """Where one learner stands. All zeros is the start of an episode, whose first state is yet to be drawn."""

    state: Int[Array, ""]
    action: Int[Array, ""]  # the one that it has chosen already, if its rule reads `next_action`
    age: Int[Array, ""]  # the episode's steps so far; without a time limit, it stops at 1


FIRST_WALKER = Walker(*np.zeros(3, np.int64))


class Agent(NamedTuple):
    """What a choice of action can depend on, besides the state."""

    learner: Any
    visits: Any  # (state, action)
    step: Any
    params: Sequence[Any]  # the behaviour's


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Exploration(Memoryless):
    thresholds: Any  # those of an alias table for each pair
    first_slots: Any  # (state, action): where each table begins in `thresholds`
    shifts: Any  # (state, action): the bits of a draw that do not choose among its slots
    outcomes: Outcomes  # two rows for each slot: its alias's outcome, and its own
    starts: Any  # the alias table of the start distribution, with states in place of cursors
    only_start: int | None = field(metadata={"static": True})  # the first state of every episode, if there is one
    all_available: bool = field(metadata={"static": True})  # then a step need not apply the mask
    time_limit: Any  # or None
    features: Any  # of a rule that has them
    draw_action: Callable[..., Any] = field(metadata={"static": True})  # a Behaviour's `draw`

    @staticmethod
    def of(mdp: MDP, draw_action: Callable[..., Any], *, time_limit: int | None, features: Any = None) -> "Exploration":
        pairs, cursors = pair_tables(mdp), np.zeros(mdp.shape, np.uint32)
        cursors[mdp.available] = pairs.cursor
        first_slots, shifts = cursors >> 5, np.where(mdp.available, cursors & 31, 31)
        # With room for the widest table after the last, the compiler can tell that every draw stays inside.
        spare = 0, int(first_slots.max()) + 2 ** (32 - int(shifts.min())) - len(pairs.item)
        items = np.pad(np.stack([pairs.item[pairs.alias], pairs.item], axis=1), (spare, (0, 0)), mode="edge")
        first = np.flatnonzero(mdp.restart)
        one_group = np.zeros_like(first)
        starts = alias_tables(one_group, whole_masses(one_group, mdp.restart[first]))
        return Exploration(
            thresholds=np.pad(pairs.threshold, spare),
            first_slots=first_slots,
            shifts=shifts,
            outcomes=Outcomes.of(mdp, items.ravel()),
            starts=slot_rows(starts, first[starts.item].astype(np.uint32)),
            only_start=int(first[0]) if len(first) == 1 else None,
            all_available=bool(mdp.available.all()),
            time_limit=None if time_limit is None else np.int64(time_limit),
            features=features,
            draw_action=draw_action,
        )

    def act(self, walker: Walker, agent: Agent, clock: Clock, extras: tuple[str, ...]) -> tuple[Transition, Walker]:
        """Take one step. If the behaviour gives no valid action, the reward is NaN, so the run counts as diverged."""
        action_bits, outcome_bits, start_bits, next_action_bits = block_bits(clock, Stream.EXPLORATION)
        begins, looks_ahead = walker.age == 0, "next_action" in extras
        state = rarely(begins, self.draw_start(start_bits), walker.state)
        chosen = self.choose(state, agent, action_bits)
        if looks_ahead:
            chosen = rarely(begins, chosen, walker.action)
        action = self.usable(state, chosen)
        valid = action == chosen

        t = self.outcomes.seen(self.draw_row(state, action, outcome_bits), clock, ("ended",))
        age = 1 if self.time_limit is None else walker.age + 1
        terminated = t.ended
        ended = terminated if self.time_limit is None else terminated | (age >= self.time_limit)
        t = t._replace(state=state.astype(jnp.int32), action=action.astype(jnp.int32), ended=ended)
        following = walker.action
        if looks_ahead:
            chosen = self.choose(t.next_state, agent._replace(step=agent.step + 1), next_action_bits)
            following = self.usable(t.next_state, chosen)
            valid &= (following == chosen) | terminated
            t = t._replace(next_action=following.astype(jnp.int32))
        t = t._replace(reward=jnp.where(valid, t.reward, jnp.nan))
        return t, Walker(t.next_state.astype(int), following, jnp.where(ended, 0, age).astype(int))

    def draw_row(self, state: Array, action: Array, bits: Array) -> Int[Array, ""]:
        slot = (take(self.first_slots, (state, action)) + (bits >> take(self.shifts, (state, action)))).astype(int)
        return 2 * slot + (bits < take(self.thresholds, slot))

    def draw_start(self, bits: Array) -> Int[Array, ""]:
        if self.only_start is not None:
            return jnp.asarray(self.only_start, int)
        state = draw_slot(self.starts, 33 - len(self.starts).bit_length(), bits)[1]
        return jnp.minimum(state, len(self.shifts) - 1).astype(int)  # a bound that only the compiler needs

    def choose(self, state: Array, agent: Agent, bits: Array) -> Int[Array, ""]:
        here = situation(
            state, agent, available=self.outcomes.available, features=self.features, mask=not self.all_available
        )
        return self.draw_action(here, bits, *agent.params)

    def usable(self, state: Array, action: Array) -> Int[Array, ""]:
        """The action if it is available, and otherwise one that is."""
        available = take(self.outcomes.available, state)
        nearest = jnp.minimum(action, len(available) - 1)
        return jnp.where(take(available, nearest), nearest, available.argmax())


def situation(state: Array, agent: Agent, *, available: Any, features: Any, mask: bool = True) -> Situation:
    estimate, available = estimate_of(agent.learner), take(available, state)
    values: Array | None
    if features is not None:
        values = jnp.broadcast_to(take(features, state) @ estimate, available.shape)
    else:
        values = take(estimate, state) if estimate.ndim == 2 else None
    if mask and values is not None:
        values = jnp.where(available, values, -jnp.inf)
    return Situation(state.astype(jnp.int32), values, available, take(agent.visits, state), agent.step, agent.learner)


def as_behaviour(given: Any) -> Behaviour | None:
    """None for a fixed behaviour, which is a table of probabilities."""
    return given if isinstance(given, Behaviour) else Behaviour(given) if callable(given) else None


def following(mdp: MDP, behaviour: Any) -> Behaviour:
    """A fixed behaviour, as one that is asked at every step."""
    table = behaviour_table(mdp, behaviour)
    return Behaviour(lambda here: take(table, here.state))
