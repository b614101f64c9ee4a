"""The source for synchronous sampling: at each step, every entry of a table gets an outcome of its own."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Key

from ..problems.behaviour import behaviour_table
from ..problems.mdp import MDP
from .alias import AliasTables, alias_tables, draw_slot, slot_rows, whole_masses
from .behaviour import draw_action
from .indexing import take
from .philox import Clock, Stream, step_key
from .rule import TABLE
from .source import Memoryless, Outcomes
from .transition import Transition
from .walk import Walk

TRAJECTORY, SYNCHRONOUS = "trajectory", "synchronous"


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Sweep(Memoryless):
    slots: Any  # an alias table for each entry
    cursors: Any  # where each entry's table lies in `slots`
    entries: Any  # their places in the flattened table, which leave out unavailable actions
    outcomes: Outcomes  # a row for each slot
    behaviour: Any  # (state, action) probabilities, for a rule that reads the next action
    size: int = field(metadata={"static": True})  # of the whole table

    @staticmethod
    def of_pairs(mdp: MDP, behaviour: Any = None) -> "Sweep":
        tables = pair_tables(mdp)
        return Sweep(
            slots=slot_rows(tables, np.zeros_like(tables.alias)),
            cursors=tables.cursor,
            entries=np.flatnonzero(mdp.available).astype(np.int32),
            outcomes=Outcomes.of(mdp, tables.item),
            behaviour=behaviour_table(mdp, behaviour),
            size=mdp.available.size,
        )

    @staticmethod
    def of_states(mdp: MDP, behaviour: Any) -> "Sweep":
        """For a table of state values. Each state draws its action from the behaviour policy."""
        walk = Walk.of(mdp, behaviour)
        entries = np.arange(mdp.n_states, dtype=np.int32)
        return Sweep(walk.slots, walk.cursors, entries, walk.outcomes, behaviour_table(mdp, behaviour), len(entries))

    def transition(self, row: ArrayLike, clock: Clock, extras: tuple[str, ...] = ()) -> Transition:
        return self.batch(step_key(clock, Stream.RULE), step_key(clock, Stream.RULE_IN_SWEEP), extras)

    def batch(self, key: Key[Array, ""], rule_key: Key[Array, ""], extras: tuple[str, ...] = ()) -> Transition:
        """A transition for each entry, along a first axis. `key` draws them, and `rule_key` is split among them."""
        bits = jax.random.bits(key, (self.size,), jnp.uint32)
        if len(self.entries) < self.size:
            bits = take(bits, self.entries)
        rows = jax.vmap(draw_slot, (None, 0, 0))(self.slots, self.cursors, bits)[0]
        noisy = self.outcomes.reward_sd is not None
        normals = jax.random.normal(jax.random.fold_in(key, 1), rows.shape) if noisy else None
        t = jax.vmap(self.outcomes.transition)(rows, jax.random.split(rule_key, len(rows)), normals)
        t = self.in_order(t)
        if "next_action" in extras:
            bits = jax.random.bits(jax.random.fold_in(key, 2), rows.shape, jnp.uint32)
            t = t._replace(
                next_action=jax.vmap(draw_action)(take(self.behaviour, t.next_state), bits).astype(jnp.int32)
            )
        return t._replace(ended=take(self.outcomes.terminated, rows)) if "ended" in extras else t

    def in_order(self, batch: Transition) -> Transition:
        """The same batch, with pairs that do not depend on the draws, so that compiled code need not wait for those."""
        n_states, n_actions = self.outcomes.available.shape
        if len(self.entries) < n_states * n_actions:
            return batch
        pair, width = jnp.arange(self.size, dtype=jnp.int32), np.int32(n_actions)
        return batch._replace(state=lax.div(pair, width), action=lax.rem(pair, width))


def pair_tables(mdp: MDP) -> AliasTables:
    """One for each available pair."""
    group = (np.cumsum(mdp.available) - 1)[mdp.pair]
    return alias_tables(group, whole_masses(group, mdp.probability))


def checked_sampling(sampling: Any) -> str:
    if sampling not in (TRAJECTORY, SYNCHRONOUS):
        raise ValueError(f'sampling is {sampling!r}. Give "{TRAJECTORY}" or "{SYNCHRONOUS}".')
    return sampling


def sweep_for(dims: tuple[str, ...], mdp: MDP, behaviour: Any) -> Sweep:
    """The sweep over a table with these dimensions."""
    return Sweep.of_pairs(mdp, behaviour) if dims == TABLE else Sweep.of_states(mdp, behaviour)
