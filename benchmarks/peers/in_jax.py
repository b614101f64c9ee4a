"""Learners as JAX users first write them: `vmap` around `scan`, with a key split at each step."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jaxq

from ..control import EPISODES, POLE, POLE_STEPSIZE, Network, action_values, first_network, learn
from ..measuring import Floats, Program
from ..studies import ALPHAS, EPSILON, GRID

Error = Callable[[Array, Array, Array, Array, Array], Array]
Walker = tuple[Array, Array, Array, Array]  # the table, the sum of its iterates, the state and the key
Balancer = tuple[Network, Array, Array]  # the network, the state and the key


def dense_grid() -> tuple[Floats, Floats]:
    """Probabilities and rewards, each as (state, action, successor)."""
    moves, rewards = np.zeros((2, GRID.available.size, GRID.n_states))
    np.add.at(moves, (GRID.pair, GRID.successor), GRID.probability)
    rewards[GRID.pair, GRID.successor] = GRID.reward
    return moves.reshape(*GRID.shape, -1), rewards.reshape(*GRID.shape, -1)


def textbook_error(values: Array, action: Array, reward: Array, gamma: Array, next_values: Array) -> Array:
    return reward + gamma * next_values.max() - values[action]


def rlax_error(*arguments: Array) -> Array:
    import rlax  # it takes seconds to import

    return rlax.q_learning(*arguments)


def q_learning(error: Error) -> Program:
    moves, rewards = dense_grid()

    def one_run(key: Array, alpha: Array, steps: int) -> Array:
        logits, paid = jnp.log(moves), jnp.asarray(rewards)

        def step(walker: Walker, k: Array) -> tuple[Walker, None]:
            q, total, s, key = walker
            key, for_action, for_successor = jax.random.split(key, 3)
            a = jax.random.randint(for_action, (), 0, GRID.n_actions)
            t = jax.random.categorical(for_successor, logits[s, a])
            total += jnp.where(k >= steps // 2, q, 0)
            q = q.at[s, a].add(alpha * error(q[s], a, paid[s, a, t], jnp.asarray(GRID.gamma), q[t]))
            return (q, total, t, key), None

        key, for_start = jax.random.split(key)
        start = jnp.zeros(GRID.shape), jnp.zeros(GRID.shape), jax.random.randint(for_start, (), 0, GRID.n_states), key
        return jax.lax.scan(step, start, jnp.arange(steps))[0][1] / (steps - steps // 2)

    compiled = jax.jit(jax.vmap(jax.vmap(one_run, (None, 0, None)), (0, None, None)), static_argnums=2)

    def program(runs: int, steps: int) -> Floats:
        with jax.enable_x64(True):
            return np.asarray(compiled(jax.random.split(jax.random.key(0), runs), ALPHAS, steps))

    return program


def balance(balancer: Balancer, _: None) -> tuple[Balancer, Array]:
    net, state, key = balancer
    key, for_action, for_reset = jax.random.split(key, 3)
    chance = jax.random.uniform(for_action)  # below ε, it also picks the action
    action = jnp.where(chance < EPSILON, chance < EPSILON / 2, action_values(net, state).argmax())
    after, _, reward, ended = jax.tree.map(jnp.asarray, POLE.step(state, action, key))
    t = SimpleNamespace(state=state, action=action, reward=reward, next_state=after, discount=POLE.gamma * ~ended)
    net = learn(net, cast(jaxq.Transition, t), POLE_STEPSIZE)
    return (net, jnp.where(ended, POLE.reset(for_reset)[0], after), key), ended


@partial(jax.jit, static_argnums=1)
@partial(jax.vmap, in_axes=(0, None))
def first_endings(key: Array, steps: int) -> Array:
    key, for_net, for_reset = jax.random.split(key, 3)
    ended = jax.lax.scan(balance, (first_network(for_net), POLE.reset(for_reset)[0], key), length=steps)[1]
    return jnp.flatnonzero(ended, size=EPISODES, fill_value=-1)


def on_cart_pole(runs: int, steps: int) -> Floats:
    """The lengths of the first episodes, with NaN for those that do not end."""
    endings = np.asarray(first_endings(jax.random.split(jax.random.key(0), runs), steps))
    return np.where(endings < 0, np.nan, np.diff(endings, prepend=-1))
