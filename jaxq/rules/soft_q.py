"""Soft Q-learning and expected SARSA, which put something gentler in the place of Q-learning's maximum."""

from collections.abc import Callable
from dataclasses import replace

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray
from scipy import special

from ..core.indexing import add_at, take
from ..core.params import Range
from ..core.rule import Rule, built_in, unchanged
from ..core.transition import Transition
from ..problems.behaviour import behaviour_table
from ..problems.mdp import MDP
from ..problems.solve import solve

MOST_IMPROVEMENTS = 200
SETTLED = 1e-11  # relative to the largest value

Floats = NDArray[np.float64]


def expected_update(q: Array, t: Transition, alpha: Array, epsilon: Array) -> Array:
    chex.assert_rank([q, t.reward], [2, 0])
    pair, row = (t.state, t.action), take(q, t.next_state)
    mean = jnp.where(t.next_available, row, 0).sum() / t.next_available.sum()
    value = (1 - epsilon) * row.max() + epsilon * mean
    return add_at(q, pair, alpha * (t.reward - take(q, pair) + t.discount * value))


def soft_update(q: Array, t: Transition, alpha: Array, tau: Array) -> Array:
    chex.assert_rank([q, t.reward], [2, 0])
    pair, value = (t.state, t.action), tau * jax.nn.logsumexp(take(q, t.next_state) / tau)
    return add_at(q, pair, alpha * (t.reward - take(q, pair) + t.discount * value))


def epsilon_greedy_values(mdp: MDP, behaviour: Floats, epsilon: float) -> Floats:
    """The action values of the best ε-greedy policy."""
    uniform = behaviour_table(mdp, None)

    def improve(q: Floats) -> tuple[Floats, Floats]:
        greedy = np.arange(mdp.n_actions) == q.argmax(1, keepdims=True)
        return (1 - epsilon) * greedy + epsilon * uniform, np.zeros(mdp.n_states)

    return policy_iteration(mdp, improve, f"expected SARSA at epsilon = {epsilon:g}")


def soft_values(mdp: MDP, behaviour: Floats, tau: float) -> Floats:
    """The action values of the best policy, when each state also pays τ times the entropy of its choice."""

    def improve(q: Floats) -> tuple[Floats, Floats]:
        policy = special.softmax(q / tau, axis=1)
        return policy, tau * special.entr(policy).sum(1)

    return policy_iteration(mdp, improve, f"soft Q-learning at tau = {tau:g}")


def policy_iteration(mdp: MDP, improve: Callable[[Floats], tuple[Floats, Floats]], name: str) -> Floats:
    """The q that `improve` cannot better. That gives a policy, and a bonus that is paid on arriving in each state."""
    unsettled = ValueError(f"The values of {name} have no finite limit on this problem. Use a smaller gamma.")
    q = solve(mdp, behaviour_table(mdp, None)).q.values
    for _ in range(MOST_IMPROVEMENTS):
        policy, bonus = improve(np.where(mdp.available, q, -np.inf))
        with_bonus = replace(mdp, reward=mdp.reward + mdp.gamma * bonus[mdp.successor] * ~mdp.terminated)
        try:
            before, q = q, solve(with_bonus, policy).q.values
        except ValueError as error:  # with γ = 1, a loop's bonus can outweigh its cost
            raise unsettled from error
        if np.nanmax(np.abs(q - before)) <= SETTLED * np.nanmax(np.abs(q)):
            return q
    raise unsettled


def expected_sarsa(epsilon: float = 0.1) -> Rule:
    """Expected SARSA (van Seijen et al., 2009): q(s, a) += α·(r + γ·Σ π(s′, a′)·q(s′, a′) − q(s, a)).

    π is ε-greedy in q, so the sum is (1 − ε)·max q(s′, ·) + ε·mean q(s′, ·), over the available actions. Whatever
    the behaviour, the rule learns the action values of the best ε-greedy policy. `epsilon` can be swept.

    >>> import jaxq
    >>> rule = jaxq.rules.expected_sarsa()
    >>> jaxq.simulate(jaxq.envs.gridworld_1x3(), 0.1, 100, rule=rule, params={"epsilon": [0, 0.1]}).last.dims
    ('run', 'stepsize', 'epsilon', 'state', 'action')
    """
    rule = Rule(
        unchanged,
        expected_update,
        name="expected SARSA",
        converges_to=epsilon_greedy_values,
        params={"epsilon": epsilon},
        ranges={"epsilon": Range(0, 1, closed=True)},
    )
    return built_in(rule, "expected_sarsa")


def soft_q(tau: float = 1.0) -> Rule:
    """Soft Q-learning (Haarnoja et al., 2017): q(s, a) += α·(r + γ·τ·log Σ exp(q(s′, ·)/τ) − q(s, a)).

    It learns the values of the problem in which each choice also pays τ times its entropy. They tend to q* as the
    temperature τ falls to 0. `tau` can be swept.

    >>> import jaxq
    >>> jaxq.rules.soft_q(tau=0.5).params
    {'tau': 0.5}
    """
    rule = Rule(
        unchanged,
        soft_update,
        name="soft Q-learning",
        converges_to=soft_values,
        params={"tau": tau},
        ranges={"tau": Range(0)},
    )
    return built_in(rule, "soft_q")
