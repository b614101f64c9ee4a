"""Speedy Q-learning."""

import chex
import jax.numpy as jnp
from jax import Array

from ..common.machine import require_memory
from ..core.indexing import add_at, take
from ..core.rule import Rule, built_in
from ..core.transition import Transition

BLOCK = 16  # the most entries that the fused engine writes at once without copying their whole array

State = tuple[Array, Array]  # q, and for each pair the `state_values` at its last visit


def state_values(q: Array) -> Array:
    """max q(s, ·) for every state, in rows of at most BLOCK."""
    width = min(len(q), BLOCK)
    return jnp.pad(q.max(1), (0, -len(q) % width)).reshape(-1, width)


def init(q0: Array) -> State:
    require_memory(8 * q0.size * len(q0), "Speedy Q-learning", "Use a smaller problem, or q_learning.")
    return q0, jnp.tile(state_values(q0), (*q0.shape, 1, 1))


def update(state: State, t: Transition, alpha: Array) -> State:
    q, earlier = state
    chex.assert_rank([q, t.reward], [2, 0])
    pair = t.state, t.action
    old = t.reward + t.discount * take(earlier, (*pair, *divmod(t.next_state, earlier.shape[-1])))
    new = t.reward + t.discount * take(q, t.next_state).max()
    for block, values in enumerate(state_values(q)):
        earlier = earlier.at[*pair, block].set(values)
    return add_at(q, pair, alpha * (old - take(q, pair)) + (1 - alpha) * (new - old)), earlier


SPEEDY_Q = built_in(Rule(init, update, name="speedy Q-learning", converges_to="q*", has_trace=False), "speedy_q")


def speedy_q() -> Rule:
    """Speedy Q-learning (Azar et al., 2011): q(s, a) += α·(T q⁻ − q(s, a)) + (1 − α)·(T q − T q⁻).

    T q is r + γ·max q(s′, ·), and q⁻ is the table as it was at this pair's previous visit. With
    `sampling="synchronous"` that is the previous iterate, as in the paper. The paper's stepsize is
    `jaxq.stepsizes.by_visits()`. Each pair remembers a value for every state, so a step costs as much as the table.

    >>> import jaxq
    >>> mdp, rule = jaxq.envs.gridworld_1x3(), jaxq.rules.speedy_q()
    >>> jaxq.simulate(mdp, jaxq.stepsizes.by_visits(), 100, rule=rule, sampling="synchronous").last.shape
    (1, 1, 3, 2)
    """
    return SPEEDY_Q
