"""SARSA."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from ..core.indexing import add_at, take
from ..core.rule import Limit, Rule, Traits, built_in, unchanged
from ..core.transition import Transition
from ..problems.mdp import MDP
from ..problems.solve import solve


def update(q: Array, t: Transition, alpha: Array) -> Array:
    pair = t.state, t.action
    # After a termination the next action belongs to another episode, and can be unavailable at the next state.
    following = jnp.where(t.discount > 0, take(q, (t.next_state, t.next_action)), 0)
    return add_at(q, pair, alpha * (t.reward - take(q, pair) + t.discount * following))


def behaviour_action_values(mdp: MDP, behaviour: Any) -> Any:
    return solve(mdp, behaviour).q


SARSA = built_in(Rule(unchanged, update, name="SARSA"), Traits(Limit(behaviour_action_values), constructor="sarsa"))


def sarsa() -> Rule:
    """SARSA (Rummery and Niranjan, 1994): q(s, a) += α·(r + γ·q(s′, a′) − q(s, a)).

    a′ is the action that the behaviour takes next, which it chooses before this update. Under a fixed behaviour the
    rule learns that policy's action values.

    >>> import jaxq
    >>> jaxq.rules.sarsa()
    Rule: SARSA
    """
    return SARSA
