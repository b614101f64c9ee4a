"""SARSA."""

import chex
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jax import Array
from numpy.typing import NDArray

from ..core.indexing import add_at, take
from ..core.rule import Rule, built_in, unchanged
from ..core.transition import Transition
from ..problems.mdp import MDP
from ..problems.solve import solve


def update(q: Array, t: Transition, alpha: Array) -> Array:
    chex.assert_rank([q, t.reward], [2, 0])
    pair = t.state, t.action
    # After a termination the next action belongs to another episode, and can be unavailable at the next state.
    following = jnp.where(t.discount > 0, take(q, (t.next_state, t.next_action)), 0)
    return add_at(q, pair, alpha * (t.reward - take(q, pair) + t.discount * following))


def behaviour_action_values(mdp: MDP, behaviour: NDArray[np.float64]) -> xr.DataArray:
    return solve(mdp, behaviour).q


SARSA = built_in(Rule(unchanged, update, name="SARSA", converges_to=behaviour_action_values), "sarsa")


def sarsa() -> Rule:
    """SARSA (Rummery and Niranjan, 1994): q(s, a) += α·(r + γ·q(s′, a′) − q(s, a)).

    a′ is the action that the behaviour takes next, which it chooses before this update. Under a fixed behaviour the
    rule learns that policy's action values.

    >>> import jaxq
    >>> jaxq.rules.sarsa()
    Rule: SARSA
    """
    return SARSA
