import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxq
from tests.support import awkward_mdp

SOURCE = jaxq.sampler(jaxq.envs.gridworld_4x4())


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["eager", "jit"])
def test_shapes(wrap):
    state = wrap(jaxq.init)(SOURCE, 1, 2, 0.5)
    after, seen = wrap(jaxq.step)(SOURCE, state, 0.1)
    chex.assert_shape(after.q, (16, 4))
    chex.assert_trees_all_equal_shapes_and_dtypes(state, after)
    chex.assert_rank([seen.state, seen.action, seen.reward, seen.discount], 0)
    with pytest.raises(AssertionError):
        wrap(jaxq.step)(SOURCE, state, jnp.ones(2))
    with pytest.raises(AssertionError):
        wrap(jaxq.init)(SOURCE, 1, 2, jnp.ones((3, 4)))


def test_the_step_is_rlaxs():
    rlax = pytest.importorskip("rlax")
    source, step = jaxq.sampler(jaxq.envs.frozen_lake()), jax.jit(jaxq.step)
    with jax.enable_x64(True):
        state, endings = jaxq.init(source, q0=np.random.default_rng(0).normal(size=(16, 4))), 0
        for _ in range(100):
            q, (state, t) = state.q, step(source, state, 0.3)
            error = rlax.q_learning(q[t.state], t.action, t.reward, t.discount, q[t.next_state])
            np.testing.assert_allclose(state.q, q.at[t.state, t.action].add(0.3 * error), atol=1e-14)
            endings += int(t.discount == 0)
    assert endings


def test_vmap_and_scan_give_what_simulate_does():
    mdp = awkward_mdp(2)
    source = jaxq.sampler(mdp)

    def last(run, alpha):
        start = jaxq.init(source, seed=2**33 + 1, run=run)
        return jax.lax.scan(lambda state, _: jaxq.step(source, state, alpha), start, length=300)[0].q

    with jax.enable_x64(True):
        tables = np.asarray(jax.vmap(jax.vmap(last, (None, 0)), (0, None))(jnp.arange(6), jnp.array([0.1, 0.5])))
    expected = jaxq.simulate(mdp, [0.1, 0.5], 300, 6, seed=2**33 + 1).last.values
    np.testing.assert_allclose(np.where(np.isinf(tables), np.nan, tables), expected, atol=1e-12)
