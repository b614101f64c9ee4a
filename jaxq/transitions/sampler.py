"""An MDP and a behaviour policy as arrays, and the pure functions that walk them."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int, Key, UInt32
from numpy.typing import NDArray

from ..problems.behaviour import behaviour_table
from ..problems.mdp import MDP
from .alias import AliasTables, alias_tables, whole_masses
from .philox import Stream, block_bits, first_state_bits, step_bits

RESTART = 0  # in place of a cursor: draw the next state from the start distribution


class Transition(NamedTuple):
    """What a rule sees of one step: `state`, `action`, `reward`, `next_state`, `discount`, `next_available`, `key`.

    States and actions are positions, not labels. `discount` is γ, or 0 where the episode ends. `next_available` masks
    the next state's actions. `key` is for a rule's own randomness, and depends on the seed, the run and the step.
    """

    state: Int[Array, ""]
    action: Int[Array, ""]
    reward: Float[Array, ""]
    next_state: Int[Array, ""]
    discount: Float[Array, ""]
    next_available: Bool[Array, " action"]
    key: Key[Array, ""]


class Outcomes(NamedTuple):
    """The transitions that can be read: one for each slot of a sampler, or for each row of a log."""

    state: Any
    action: Any
    reward: Any
    next_state: Any
    terminated: Any
    gamma: Any
    available: Any


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Sampler:
    """A pytree from which one 32-bit draw gives the action and its outcome.

    A row of `slots` or `starts` is (threshold, alias, the next cursor if kept, the next cursor if not).
    """

    slots: Any
    starts: Any
    cursors: Any  # of each state
    outcomes: Outcomes
    origin: Any  # the MDP's outcome that each slot stands for
    restarts: bool = field(metadata={"static": True})  # whether any outcome needs a draw from `starts`


def sampler(mdp: MDP, behaviour: Any = None) -> Sampler:
    """The arrays that `init` and `step` walk: `mdp` under a behaviour policy, uniform by default.

    >>> import jaxq
    >>> jaxq.sampler(jaxq.envs.gridworld_1x3()).outcomes.available.shape
    (3, 2)
    """
    mass = outcome_masses(mdp, behaviour)
    possible = np.flatnonzero(mass)
    state, action = np.divmod(mdp.pair, mdp.n_actions)
    tables = alias_tables(state[possible], mass[possible])
    origin = possible[tables.item]

    first = np.flatnonzero(mdp.restart)
    one_group = np.zeros_like(first)
    start_tables = alias_tables(one_group, whole_masses(one_group, mdp.restart[first]))
    terminated = mdp.terminated[origin]
    after_end = tables.cursor[first[0]] if len(first) == 1 else RESTART
    outcomes = Outcomes(
        state[origin].astype(np.int32),
        action[origin].astype(np.int32),
        mdp.reward[origin],
        mdp.successor[origin].astype(np.int32),
        terminated,
        np.float64(mdp.gamma),
        mdp.available,
    )
    return Sampler(
        slot_rows(tables, np.where(terminated, after_end, tables.cursor[outcomes.next_state])),
        slot_rows(start_tables, tables.cursor[first[start_tables.item]]),
        tables.cursor,
        outcomes,
        origin.astype(np.int32),
        restarts=bool(terminated.any()) and len(first) > 1,
    )


def outcome_masses(mdp: MDP, behaviour: Any) -> NDArray[np.int64]:
    """The chance of each outcome, given its state, in units of 2⁻³²."""
    chance = behaviour_table(mdp, behaviour).ravel()[mdp.pair] * mdp.probability
    return whole_masses(mdp.pair // mdp.n_actions, chance)


def slot_rows(tables: AliasTables, next_cursor: NDArray[np.uint32]) -> NDArray[np.uint32]:
    return np.stack([tables.threshold, tables.alias, next_cursor, next_cursor[tables.alias]], axis=1)


def take(array: Any, index: Any) -> Array:
    """`array[index]` for indices that are known to be valid, without the cost of wrapping or clamping them."""
    return jnp.asarray(array).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def add_at(array: Array, index: Any, change: ArrayLike) -> Array:
    return array.at[index].add(change, mode="promise_in_bounds", wrap_negative_indices=False)


def draw(slots: Any, cursor: ArrayLike, bits: ArrayLike) -> tuple[UInt32[Array, ""], UInt32[Array, ""]]:
    """The slot that `bits` choose from the distribution at `cursor`, and the cursor that it leads to."""
    cursor = jnp.asarray(cursor, jnp.uint32)
    slot = (cursor >> 5) + (bits >> (cursor & 31))
    threshold, alias, kept_cursor, alias_cursor = take(slots, slot)
    keep = bits < threshold
    return jnp.where(keep, slot, alias), jnp.where(keep, kept_cursor, alias_cursor)


def draw_start(starts: Any, bits: ArrayLike) -> UInt32[Array, ""]:
    return draw(starts, 33 - len(starts).bit_length(), bits)[1]


def state_at(source: Sampler, cursor: Array) -> Int[Array, ""]:
    return take(source.outcomes.state, cursor >> 5)


def first_state(source: Sampler, key: ArrayLike, run: ArrayLike) -> Int[Array, ""]:
    return state_at(source, draw_start(source.starts, block_bits(key, run, Stream.FIRST_STATE, 0)[0]))


def first_states(source: Sampler, seed: int, runs: NDArray[np.uint32]) -> NDArray[np.int32]:
    """`first_state` for many runs, in NumPy."""
    bits = first_state_bits(seed, runs)
    threshold, _, kept_cursor, alias_cursor = source.starts[bits >> 33 - len(source.starts).bit_length()].T
    return source.outcomes.state[np.where(bits < threshold, kept_cursor, alias_cursor) >> 5]


def walk(
    source: Sampler, key: ArrayLike, run: ArrayLike, state: ArrayLike, first: ArrayLike, count: int
) -> tuple[UInt32[Array, " count"], Int[Array, ""]]:
    """The slot drawn at each of `count` steps from step `first`, and the state that they lead to."""

    def move(cursor: Array, draws: tuple[Array, Array | None]) -> tuple[Array, Array]:
        bits, restart = draws
        after = draw(source.slots, cursor, bits)[1]
        return after if restart is None else jnp.where(after == RESTART, restart, after), cursor

    bits, restarts = step_bits(key, run, Stream.TRANSITION, first, count), None
    if source.restarts:
        restarts = jax.vmap(draw_start, (None, 0))(source.starts, step_bits(key, run, Stream.RESTART, first, count))
    # Only the cursors must be found one after another. Drawing again from them, all at once, is cheaper.
    end, cursors = jax.lax.scan(move, take(source.cursors, state), (bits, restarts))
    return jax.vmap(draw, (None, 0, 0))(source.slots, cursors, bits)[0], state_at(source, end)


def transition(outcomes: Outcomes, index: ArrayLike, key: ArrayLike, run: ArrayLike, step: ArrayLike) -> Transition:
    next_state = take(outcomes.next_state, index)
    return Transition(
        take(outcomes.state, index),
        take(outcomes.action, index),
        take(outcomes.reward, index),
        next_state,
        jnp.where(take(outcomes.terminated, index), 0, outcomes.gamma),
        take(outcomes.available, next_state),
        jax.random.wrap_key_data(block_bits(key, run, Stream.RULE, step)[:2], impl="threefry2x32"),
    )
