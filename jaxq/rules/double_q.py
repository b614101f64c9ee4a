"""Double Q-learning."""

import chex
import jax
import jax.numpy as jnp
from jax import Array

from ..core.indexing import add_at, take
from ..core.rule import Rule, built_in
from ..core.transition import Transition


def init(q0: Array) -> tuple[Array, Array]:
    return q0, jnp.stack([q0, q0])


def coin(t: Transition) -> Array:
    """Which of the two tables learns from this transition."""
    return jax.random.bits(t.key, dtype=jnp.uint32).astype(jnp.int32) & 1


def update(state: tuple[Array, Array], t: Transition, alpha: Array) -> tuple[Array, Array]:
    mean, tables = state
    chex.assert_rank([tables, t.reward], [3, 0])
    chosen = coin(t)
    greedy = take(tables, (chosen, t.next_state)).argmax()
    entry = chosen, t.state, t.action
    target = t.reward + t.discount * take(tables, (1 - chosen, t.next_state, greedy))
    change = alpha * (target - take(tables, entry))
    return add_at(mean, entry[1:], change / 2), add_at(tables, entry, change)


DOUBLE_Q = built_in(
    Rule(init, update, name="double Q-learning", converges_to="q*", has_trace=False, tables=2, table_of=coin),
    "double_q",
)


def double_q() -> Rule:
    """Double Q-learning (van Hasselt, 2010). A coin picks one of two tables, and the other values its greedy action.

    The state is (the mean of the two tables, both tables), and that mean is the estimate. Stepsizes by visits count
    for each table apart.

    >>> import jaxq
    >>> jaxq.simulate(jaxq.envs.gridworld_1x3(), 0.1, steps=100, rule=jaxq.rules.double_q()).last.shape
    (1, 1, 3, 2)
    """
    return DOUBLE_Q
