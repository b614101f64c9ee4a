"""Variance-reduced Q-learning.

A pair starts a new epoch at its own first visit in it. So a step writes only that pair's entries, and the same update
serves a trajectory and a synchronous sweep.
"""

from typing import NamedTuple

import chex
import jax.numpy as jnp
from jax import Array

from ..core.indexing import add_at, take
from ..core.params import Range
from ..core.rule import Rule, built_in
from ..core.transition import Transition


class State(NamedTuple):
    q: Array
    epoch: Array  # in which each pair was last visited
    anchor: Array  # its value when that epoch began
    centre: Array  # the mean of its targets in that epoch's first part
    samples: Array  # how many those were


def init(q0: Array) -> State:
    zeros = jnp.zeros_like(q0)
    return State(q0, epoch=zeros - 1, anchor=zeros, centre=zeros, samples=zeros)


def update(state: State, t: Transition, alpha: Array, first_epoch: Array, growth: Array, share: Array) -> State:
    chex.assert_rank([state.q, t.reward], [2, 0])
    # This clock reads growth ** m as epoch m begins. The half step keeps rounding away from the boundaries.
    clock = 1 + (t.step + 0.5) * (growth - 1) / first_epoch
    epoch = jnp.floor(jnp.log(clock) / jnp.log(growth))
    recentring = clock / growth**epoch < 1 + share * (growth - 1)

    def anchor_at(place: Array | tuple[Array, Array]) -> Array:
        return jnp.where(take(state.epoch, place) == epoch, take(state.anchor, place), take(state.q, place))

    pair, best = (t.state, t.action), take(state.q, t.next_state).max()
    samples = jnp.where(take(state.epoch, pair) == epoch, take(state.samples, pair), 0) + recentring
    centre = take(state.centre, pair)
    centre += jnp.where(recentring, (t.reward + t.discount * best - centre) / jnp.maximum(samples, 1), 0)
    error = centre + t.discount * (best - anchor_at(t.next_state).max()) - take(state.q, pair)
    return State(
        q=add_at(state.q, pair, jnp.where(recentring | (samples == 0), 0, alpha * error)),
        epoch=state.epoch.at[pair].set(epoch),
        anchor=state.anchor.at[pair].set(anchor_at(pair)),
        centre=state.centre.at[pair].set(centre),
        samples=state.samples.at[pair].set(samples),
    )


def variance_reduced_q(first_epoch: float = 1000, growth: float = 2, share: float = 0.5) -> Rule:
    """Variance-reduced Q-learning (Wainwright, 2019): q(s, a) += α·(T q − T q̄ + T̃ q̄ − q(s, a)).

    T q is r + γ·max q(s′, ·), and q̄ is the table at the start of the epoch. In the first part of an epoch the table
    stands still, while T̃ q̄ is found as the mean of each pair's targets. The update runs in the rest, on the pairs
    that were seen. Wainwright samples synchronously and restarts a falling stepsize in each epoch. Here the stepsize
    runs on, so use a constant one, as Li et al. (2020) do along a trajectory. Each argument can be swept.

    Args:
        first_epoch: The number of steps in the first epoch.
        growth: How many times longer each epoch is than the one before.
        share: The part of each epoch that is spent on T̃ q̄.

    >>> import jaxq
    >>> jaxq.rules.variance_reduced_q(first_epoch=200).params
    {'first_epoch': 200.0, 'growth': 2.0, 'share': 0.5}
    """
    rule = Rule(
        init,
        update,
        name="variance-reduced Q-learning",
        converges_to="q*",
        params={"first_epoch": first_epoch, "growth": growth, "share": share},
        ranges={"first_epoch": Range(0), "growth": Range(1), "share": Range(0, 1)},
        has_trace=False,
    )
    return built_in(rule, "variance_reduced_q")
