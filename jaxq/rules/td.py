"""TD(0) and TD(λ), which learn the behaviour policy's value of each state."""

import chex
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jax import Array
from numpy.typing import NDArray

from ..core.indexing import add_at, take
from ..core.params import Range
from ..core.rule import Rule, built_in, unchanged
from ..core.transition import Transition
from ..problems.mdp import MDP
from ..problems.solve import solve


def td_error(v: Array, t: Transition) -> Array:
    chex.assert_rank([v, t.reward], [1, 0])
    return t.reward - take(v, t.state) + t.discount * take(v, t.next_state)


def update(v: Array, t: Transition, alpha: Array) -> Array:
    return add_at(v, t.state, alpha * td_error(v, t))


def with_trace(v0: Array) -> tuple[Array, Array]:
    return v0, jnp.zeros_like(v0)


def trace_update(state: tuple[Array, Array], t: Transition, alpha: Array, lam: Array) -> tuple[Array, Array]:
    v, trace = state
    trace = add_at(trace, t.state, 1)
    return v + alpha * td_error(v, t) * trace, jnp.where(t.ended, 0, t.discount * lam) * trace


def behaviour_values(mdp: MDP, behaviour: NDArray[np.float64]) -> xr.DataArray:
    return solve(mdp, behaviour).v


TD0 = built_in(Rule(unchanged, update, dims=("state",), name="TD(0)", converges_to=behaviour_values), "td0")


def td0() -> Rule:
    """TD(0) (Sutton, 1988), which learns the behaviour policy's value: v(s) += α·(r + γ·v(s′) − v(s)).

    >>> import jaxq
    >>> jaxq.simulate(jaxq.envs.gridworld_1x3(), 0.1, steps=100, rule=jaxq.rules.td0()).last.dims
    ('run', 'stepsize', 'state')
    """
    return TD0


def td_lambda(lam: float = 0.9) -> Rule:
    """TD(λ) with accumulating traces (Sutton, 1988): z = γλ·z + e(s), and v += α·(r + γ·v(s′) − v(s))·z.

    The trace z is cleared when an episode ends. The state is (v, z), and `lam`, which is λ, can be swept.

    >>> import jaxq
    >>> jaxq.rules.td_lambda(0.5).params
    {'lam': 0.5}
    """
    rule = Rule(
        with_trace,
        trace_update,
        dims=("state",),
        name="TD(λ)",
        converges_to=behaviour_values,
        params={"lam": lam},
        ranges={"lam": Range(0, 1, closed=True)},
        sequential=True,
    )
    return built_in(rule, "td_lambda")
