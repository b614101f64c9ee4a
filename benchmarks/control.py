"""Two learners that have no table: tile-coded SARSA on mountain car, and a 4-32-2 network on cart-pole."""

import jax
import jax.numpy as jnp
from jax import Array

import jaxq

from .measuring import Floats, Program
from .studies import EPSILON

EPISODES = 100
TILINGS, CAR_STEPSIZE, POLE_STEPSIZE, HIDDEN = 8, 0.5 / 8, 0.01, 32
Network = dict[str, Array]


def episode_lengths(problem: jaxq.Environment, stepsize: float, **options: object) -> Program:
    def program(runs: int, steps: int) -> Floats:
        shared = {"episodes": EPISODES, "record": ["last"], "engine": "fused", "progress": False}
        return jaxq.simulate(problem, stepsize, steps, runs, **shared, **options).episode_length.values  # type: ignore[arg-type]

    return program


def first_network(key: Array) -> Network:
    for_hidden, for_output = jax.random.split(key)
    return {
        "hidden": jax.random.normal(for_hidden, (4, HIDDEN), jnp.float32),
        "hidden bias": jnp.zeros(HIDDEN, jnp.float32),
        "output": jax.random.normal(for_output, (HIDDEN, 2), jnp.float32) / 8,
        "output bias": jnp.zeros(2, jnp.float32),
    }


def action_values(net: Network, observation: Array) -> Array:
    return jax.nn.relu(observation @ net["hidden"] + net["hidden bias"]) @ net["output"] + net["output bias"]


def learn(net: Network, t: jaxq.Transition, alpha: Array | float) -> Network:
    value, gradient = jax.value_and_grad(lambda net: action_values(net, t.state)[t.action])(net)
    error = t.reward + t.discount * action_values(net, t.next_state).max() - value
    return jax.tree.map(lambda weights, slope: weights + (alpha * error).astype(jnp.float32) * slope, net, gradient)


def upright_in_float32(key: Array) -> tuple[Array, Array]:
    """The dynamics keep the precision of the first state."""
    state = jax.random.uniform(key, (4,), jnp.float32, -0.05, 0.05)
    return state, state


POLE = jaxq.Environment(upright_in_float32, jaxq.envs.cart_pole().step, 2, 0.9)

on_mountain_car = episode_lengths(
    jaxq.envs.mountain_car(),
    CAR_STEPSIZE,
    rule=jaxq.rules.sarsa(jaxq.tile_coding([-1.2, -0.07], [0.5, 0.07], TILINGS, tiles=8)),
    behaviour=jaxq.behaviours.epsilon_greedy(0),
)
on_cart_pole = episode_lengths(
    POLE,
    POLE_STEPSIZE,
    rule=jaxq.Rule(lambda net: net, learn, values=action_values),
    behaviour=jaxq.behaviours.epsilon_greedy(EPSILON),
    q0=first_network,
    dtype="float32",
)
