"""Zap Q-learning.

The estimated drift Â is held as diag(share)·M, where each row of M is an average of e(s, a) − γ·e(s′, a*) over the
visits to its pair. The inverse of M stays below 1/(1 − γ), while that of Â would overflow at a pair that is never seen.
"""

import chex
import jax.numpy as jnp
from jax import Array

from ..common.machine import require_memory
from ..core.indexing import add_at, take
from ..core.params import Range
from ..core.rule import Rule, built_in
from ..core.transition import Transition

State = tuple[Array, Array, Array]  # q; each pair's share of the recent visits; the inverse of M


def init(q0: Array) -> State:
    require_memory(8 * q0.size**2, "The gain matrix of Zap Q-learning", "Use a smaller problem, or q_learning.")
    return q0, jnp.ones(q0.size), jnp.eye(q0.size)


def update(state: State, t: Transition, alpha: Array, rho: Array) -> State:
    q, shares, inverse = state
    chex.assert_rank([q, t.reward], [2, 0])
    row, n_actions = take(q, t.next_state), q.shape[1]
    pair, greedy = t.state * n_actions + t.action, t.next_state * n_actions + row.argmax().astype(t.state.dtype)
    error = t.reward - take(q, (t.state, t.action)) + t.discount * row.max()

    beta = (t.step + 2) ** -rho
    shares = add_at((1 - beta) * shares, pair, beta)
    share = take(shares, pair)
    # This pair's row of M moves towards the new sample by `weight`. Sherman and Morrison's formula follows that.
    weight = beta / share
    change = take(inverse, pair) - t.discount * take(inverse, greedy) - (jnp.arange(q.size) == pair)
    column = take(inverse.T, pair) / (1 + weight * take(change, pair))
    inverse -= weight * jnp.outer(column, change)
    return q + alpha * error / share * column.reshape(q.shape), shares, inverse


def zap_q(rho: float = 0.85) -> Rule:
    """Zap Q-learning (Devraj and Meyn, 2017): q += α·Â⁻¹·e(s, a)·δ, where δ is Q-learning's TD error.

    Â estimates the drift matrix. It starts as the identity, and step k makes Â += β·(e(s, a)·uᵀ − Â), where
    u = e(s, a) − γ·e(s′, a*), a* is greedy and β = (k + 2)^−ρ. With α = 1/(k + 1), which is
    `jaxq.stepsizes.polynomial(1)`, the last iterate has the optimal covariance. `rho` can be swept, and the theory
    needs it between ½ and 1. A step costs the square of the table's size.

    >>> import jaxq
    >>> jaxq.rules.zap_q().params
    {'rho': 0.85}
    """
    rule = Rule(
        init,
        update,
        name="Zap Q-learning",
        converges_to="q*",
        params={"rho": rho},
        ranges={"rho": Range(0)},
        sequential=True,
        has_trace=False,
    )
    return built_in(rule, "zap_q")
