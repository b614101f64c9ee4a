"""Rules as researchers write them compile, and agree with the scan engine."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax import lax
from jax.ad_checkpoint import checkpoint_name

import jaxq
from tests.engines.emulation import plug_of
from tests.engines.harness import MDP, assert_engines_agree, simulation

RNG = np.random.default_rng(0)
Q, THETA, PHI = RNG.normal(size=MDP.shape), RNG.normal(size=5), RNG.uniform(0, 0.4, (*MDP.shape, 5))


def error(q, t):
    return t.reward + t.discount * q[t.next_state].max() - q[t.state, t.action]


def linear_error(theta, t):
    """The TD error, and the features of the pair and of the next greedy one."""
    phi, following = jnp.asarray(PHI)[t.state, t.action], jnp.asarray(PHI)[t.next_state]
    greedy = following[jnp.argmax(following @ theta)]
    return t.reward + t.discount * greedy @ theta - phi @ theta, phi, greedy


def speedy(state, t, alpha):
    q, before = state
    old, new = (t.reward + t.discount * table[t.next_state].max() for table in (before, q))
    return q.at[t.state, t.action].add(alpha * (old - q[t.state, t.action]) + (1 - alpha) * (new - old)), q


def zap(state, t, alpha):
    theta, inverse = state
    delta, phi, greedy = linear_error(theta, t)
    left, right = inverse @ phi, (phi - t.discount * greedy) @ inverse
    inverse -= 0.1 * jnp.outer(left, right) / (1 + 0.1 * right @ phi)
    return theta + alpha * delta * inverse @ phi, inverse


def traces(state, t, alpha):
    q, trace = state
    trace = (0.8 * trace).at[t.state, t.action].add(1)
    return q + alpha * error(q, t) * trace, jnp.where(t.discount > 0, t.discount * trace, 0)


def tdc(state, t, alpha):
    theta, w = state
    delta, phi, greedy = linear_error(theta, t)
    return theta + alpha * (delta * phi - t.discount * greedy * (phi @ w)), w + alpha * (delta - phi @ w) * phi


def network(weights, t, alpha):
    def values(weights, state):
        return jax.nn.relu(jax.nn.one_hot(state, 6) @ weights[0]) @ weights[1]

    def loss(weights):
        target = lax.stop_gradient(t.reward + t.discount * values(weights, t.next_state).max())
        return optax.huber_loss(jnp.take_along_axis(values(weights, t.state), t.action[None], 0)[0], target)

    return jax.tree.map(lambda w, g: w - alpha * g, weights, jax.grad(loss)(weights))


def planning(q, t, alpha):
    def replayed(i, q):
        return q.at[t.state, t.action].add(alpha * error(q, t) / (1 + i))

    return lax.fori_loop(0, 5, replayed, q)


def optimised(optimiser):
    def update(state, t, alpha):
        q, memory = state
        gradient = jax.grad(lambda q: error(q, t) ** 2 / 2 + 0.01 * jax.nn.logsumexp(q[t.state]))(q)
        change, memory = optimiser.update(gradient, memory, q)
        return optax.apply_updates(q, alpha * change), memory

    with jax.enable_x64(True):
        return update, (Q, optimiser.init(Q))


def together(*rules):
    """One rule that is all of them side by side, and so takes one build."""

    def update(states, t, alpha):
        return tuple(update(state, t, alpha) for (update, _), state in zip(rules, states, strict=True))

    return update, tuple(state for _, state in rules)


RULES = {
    "tables": lambda: together((speedy, (Q, Q)), (traces, (Q, 0 * Q)), (planning, Q)),
    "features": lambda: together((zap, (THETA, np.eye(5))), (tdc, (THETA, 0 * THETA))),
    "a network": lambda: (network, (RNG.normal(size=(6, 8)), RNG.normal(size=(8, 4)))),
    "optimisers": lambda: together(
        optimised(optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(optax.exponential_decay(1.0, 10, 0.5)))),
        optimised(optax.rmsprop(optax.warmup_cosine_decay_schedule(0.1, 1.0, 8, 40), centered=True)),
        optimised(optax.sgd(optax.linear_schedule(1.0, 0.5, 16), momentum=0.9, nesterov=True)),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", RULES)
def test_they_agree_with_scan(name):
    update, state = RULES[name]()
    # Optax computes its schedules in float32.
    assert_engines_agree(update, state, steps=37, tolerance=1e-5 if name == "optimisers" else 1e-11)


def guarded_writes(q, t, alpha, choices=3):
    for k in range(choices):
        q = jnp.where(t.reward > k, q.at[t.state, t.action].add(alpha * error(q, t)), q)
    q = q.at[jnp.stack([t.state, t.next_state]), t.action].multiply(0.9)
    return lax.cond(t.discount > 0, lambda: q.at[t.next_state].max(0.0), lambda: q.at[t.state, 0].set(1.0))


@pytest.mark.slow
def test_a_few_writes_cost_the_same_in_any_table():
    def operations(states):
        mdp = jaxq.envs.random_mdp(states, 4)
        return plug_of(simulation(guarded_writes, np.zeros(mdp.shape), averaged=True, mdp=mdp)).operations

    assert operations(10) == operations(300)


def test_the_cost_does_not_double_with_each_choice():
    def operations(choices):
        update, mdp = partial(guarded_writes, choices=choices), jaxq.envs.random_mdp(*Q.shape)
        return plug_of(simulation(update, Q, averaged=True, mdp=mdp)).operations

    assert operations(10) < 4 * operations(5)


def test_no_text_of_the_users_reaches_the_source():
    @jax.jit
    def secret_function(x):
        with jax.named_scope("secret */ scope"):
            return checkpoint_name(x + 1, "secret name")

    def secret_update(state, t, alpha):
        return {"secret key": secret_function(state["secret key"])}

    plug = plug_of(simulation(secret_update, {"secret key": np.zeros(2)}))
    assert "store(" in plug.text
    assert "secret" not in plug.text
