"""Loops, and writes of many entries, against the scan engine and plain Python."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax, random

import jaxq
from tests.engines.emulation import plug_of
from tests.engines.harness import MDP, assert_same_state, final_state, simulation
from tests.support import assert_close


def dyna(shape, planning=50):
    def learn(q, state, action, reward, following, alpha):
        return q.at[state, action].add(alpha * (reward + 0.9 * q[following].max() - q[state, action]))

    def update(held, t, alpha):
        q, rewards, successors = held
        q = learn(q, t.state, t.action, t.reward, t.next_state, alpha)
        rewards, successors = (
            rewards.at[t.state, t.action].set(t.reward),
            successors.at[t.state, t.action].set(t.next_state),
        )

        def plan(i, q):
            pair = jnp.unravel_index(random.randint(random.fold_in(t.key, i), (), 0, q.size), shape)
            return learn(q, *pair, rewards[pair], successors[pair], alpha)

        return lax.cond(t.step > 2, lambda q: lax.fori_loop(0, planning, plan, q), lambda q: q, q), rewards, successors

    return update, (np.zeros(shape), np.zeros(shape), np.zeros(shape, np.int32))


def of_fixed_length(state, t, alpha):
    """These share vector lanes, and their runs are interleaved."""
    q, _ = state

    def backwards(carry, x):
        table, key, total = carry
        key, coin = random.split(key)
        table = lax.cond(random.bernoulli(coin), lambda: table.at[x % 6, t.action].add(alpha + total), lambda: table)
        return (table, key, total / 2 + q[x % 6].sum() / 9), (total, table[x % 6], table.ravel(), coin)

    def swapped(i, pair):
        return pair[1].T.reshape(6, 4) / 2, lax.fori_loop(
            0, 18, lambda j, x: x.at[i % 6, j % 4].add(pair[1][j % 6, 0] / 9), pair[0]
        )

    (table, _, _), (*stacked, keys) = lax.scan(backwards, (q, t.key, t.reward), jnp.arange(70), reverse=True)
    never = lax.scan(lambda x, _: (x + 1, x), t.reward, length=0)
    first, second = lax.fori_loop(0, 17, swapped, (table, table))
    return jnp.tanh(first + second - q), (*stacked, random.key_data(keys), never[0] + never[1].sum())


def of_any_length(state, t, alpha):
    """Each column and each run takes its own number of rounds."""
    q, _ = state

    def rejected(carry):
        key, table, _, tries = carry
        key, draw = random.split(key)
        table = lax.fori_loop(t.action, tries % 4, lambda j, x: x.at[t.state, j].add(alpha), table)
        return key, table, random.uniform(draw), tries + 1

    def halvings(x):
        return lax.while_loop(lambda c: c[0] > alpha, lambda c: (c[0] / 2, c[1] + 1), (x, 0))[1]

    _, q, _, tries = lax.while_loop(lambda carry: carry[2] > alpha, rejected, (t.key, q, 1.0, 0))
    return q, (tries, jax.vmap(halvings)(q[t.state]), random.binomial(t.key, 40, alpha))


def tiled(shape, places=32):
    def update(held, t, alpha):
        weights, atoms, flat = held
        tiles = (t.state + np.arange(places) ** 2) % 6  # with duplicates
        error = t.reward - weights[tiles, t.action].mean()
        after = weights.at[tiles, t.action].add(alpha * error).at[tiles[:8], 0].add(weights[tiles[:8], 1] / 8)
        after = jnp.where(t.reward > 0, after.at[tiles, 2].subtract(weights[tiles, 3] / 9), after)
        row = atoms[t.next_state, 0][::-1] + after[tiles[0], 0] - weights[tiles[0], 0]
        atoms = atoms.at[t.state, t.action].add(alpha * (row - atoms[t.state, t.action]))
        return after, atoms, flat.at[3:23].set(flat[2:22] + row[:20])

    return update, (np.ones(shape), np.zeros((*shape, 51)), np.arange(shape[0] * 4.0))


def with_room(update, q):
    t = jaxq.Transition(*np.int32([0, 0]), 0.0, np.int32(0), 0.9, np.ones(4, bool), random.key(0))
    with jax.enable_x64(True):
        shown = jax.eval_shape(update, (q, None), t, 0.1)[1]
    return update, (q, jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shown))


RULES = {
    "Dyna-Q": lambda: dyna(MDP.shape),
    "fixed": lambda: with_room(of_fixed_length, np.zeros(MDP.shape)),
    "any": lambda: with_room(of_any_length, np.zeros(MDP.shape)),
    "tiled": lambda: tiled(MDP.shape),
}


@cache
def on_scan(name):
    return final_state(*RULES[name](), steps=9, engine="scan")


@pytest.mark.slow
@pytest.mark.parametrize("name", RULES)
def test_they_agree_with_scan(name):
    assert_same_state(final_state(*RULES[name](), steps=9), on_scan(name))


def test_a_loop_in_a_branch_that_is_not_taken_has_no_rounds():
    def doublings(x):
        return lax.while_loop(lambda c: c[0] < 100, lambda c: (2 * c[0], c[1] + 1), (x, 0))[1]

    def update(count, t, alpha):
        x = jnp.rint(10 * alpha) - 2  # −1, 0, 1 and 2, of which the first two never reach 100
        return lax.cond(x > 0, doublings, lambda x: -1, x) + lax.fori_loop(
            0, x.astype(int), lambda i, _: doublings(x), 0
        )

    assert (final_state(update, np.int64(0), columns=4) == [-1, -1, 7 + 7, 6 + 6]).all()


@pytest.mark.parametrize(("rule", "averaged"), [(dyna, False), (tiled, True)])
def test_the_table_is_not_copied(rule, averaged):
    def cost(states):
        mdp = jaxq.envs.garnet(states, 4)
        plug = plug_of(simulation(*rule(mdp.shape), averaged=averaged, mdp=mdp))
        return plug.operations, plug.scratch_bytes

    assert cost(100) == cost(300)


@pytest.mark.slow
def test_a_large_state_is_drawn_again_only_when_an_episode_ends():
    def reset(key):
        return random.uniform(key, (40,)), 0

    def step(cells, action, key):
        cell = random.randint(key, (), 0, 40)
        return cells.at[cell].add(action / 2), cell % 3, cells[cell], cells[cell] > 1

    def call(engine):
        rule = jaxq.Rule(lambda q0: q0, lambda total, t, alpha: total + alpha * t.reward * (t.action + t.state))
        problem = jaxq.Environment(reset, step, n_actions=2, gamma=0.9)
        return jaxq.simulate(problem, [0.1, 0.2], 60, 5, rule=rule, q0=np.zeros(1), record="last", engine=engine)

    assert_close(call("fused"), call("scan"))
    assert plug_of(call).text.partition("if (rarely(")[0].count(" for (") == 0


def test_a_longer_loop_is_no_more_code():
    short, long = (plug_of(simulation(*dyna(MDP.shape, planning))) for planning in (50, 500))
    assert len(short.text) == pytest.approx(len(long.text), abs=5)
