"""Functions and sizes that users meet compile, and give JAX's values. tests/gpu runs these on a GPU too."""

import re
from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxq
from tests.engines.emulation import plug_of
from tests.engines.harness import assert_engines_agree, assert_same_state, final_state, simulation
from tests.support import assert_close

rng = np.random.default_rng(0)
EDGES = np.array([0.0, 2.5, -0.0, np.nan, -np.inf, 2.5, -np.nan, np.inf, -1.0, 1e-3])
ARRAYS = EDGES, rng.integers(-9, 9, (3, 24)) / 4, np.array([5, 7], np.uint32)
ONLY_IN_NEWER_JAX = "sinpi", "cospi", "tanpi", "asinpi", "acospi", "atanpi", "exp2m1", "log2p1"


def everyday(edges, table, words):
    key, row, small = jax.random.wrap_key_data(words), table[0], table[:, :3]
    return {
        "arccosh": jnp.arccosh(edges),
        "sign of log1p": jnp.signbit(jnp.log1p(edges[:3])),
        "empty": jnp.empty(3).at[:].set(small[0]),
        "nextafter": (jnp.nextafter(edges[1:2], edges) - 2.5) * 2.0**51,
        "truncated_normal": jax.random.truncated_normal(key, -1, 2),
        "cumlogsumexp": (lax.cumlogsumexp(300 * table, 1), lax.cumlogsumexp(edges[4:6] + small[:, :2], 0, True)),
        "running totals": (table.ravel().cumsum(), lax.cummax(table.T, 0, True), (table[1, :20] > 0).cumsum()),
        "column_stack": (jnp.column_stack([row, table[1]]), small.ravel("F")),
        "diagonal": jnp.diagonal(small),
        **{name: getattr(lax, name)(row / 2.3) for name in ONLY_IN_NEWER_JAX if hasattr(lax, name)},
        **({"fma": lax.fma(*table), "atan2pi": lax.atan2pi(row, table[1])} if hasattr(lax, "fma") else {}),
    }


@pytest.mark.slow
def test_everyday_functions_give_the_values_of_jax():
    with jax.enable_x64(True):
        expected = jax.tree.map(np.asarray, jax.jit(everyday)(*ARRAYS))
    start = ARRAYS, jax.tree.map(np.zeros_like, expected)
    found = final_state(lambda state, t, alpha: (state[0], everyday(*state[0])), start, columns=2)[1]
    assert_same_state(jax.tree.map(lambda leaf: leaf[-1, -1], found), expected)


@pytest.mark.slow
def test_the_64th_name_may_be_a_loop_counter():
    """Names are numbered in order, and i64 is a type."""

    def rule_with(sums_before):
        def update(state, t, alpha):
            x, first = state
            return x, (x[1:] + reduce(jnp.add, [first] * sums_before)).max()

        return update, (np.arange(20.0), np.float64(1)), 1

    def has_counter_64(sums_before):
        return re.search(r"for \(i64 \D+64 = 0", plug_of(simulation(*rule_with(sums_before))).text)

    sums_before = next(filter(has_counter_64, range(64, 0, -1)))
    assert final_state(*rule_with(sums_before))[1][0, 0] == 19 + sums_before


@pytest.mark.slow
@pytest.mark.parametrize(("actions", "behaviour"), [(65, "epsilon_greedy"), (200, "softmax")])
def test_exploring_among_many_actions(actions, behaviour):
    def run(engine):
        explorer = getattr(jaxq.behaviours, behaviour)(0.3)
        return jaxq.simulate(mdp, 0.1, 300, 32, behaviour=explorer, burn_in=0, engine=engine)

    mdp = jaxq.envs.garnet(3, actions, branching=2)
    assert_close(run("fused"), run("scan"))


@pytest.mark.slow
def test_a_learner_that_keeps_the_words_of_a_key():
    def update(state, t, alpha):
        q, words = state
        key, used = jax.random.split(jax.random.wrap_key_data(words))
        return q + alpha * jax.random.normal(used, q.shape), jax.random.key_data(key)

    assert_engines_agree(update, (np.zeros(2), ARRAYS[2]), steps=5)
