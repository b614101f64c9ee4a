import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxq
from tests.support import awkward_mdp, one_state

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


def in_x64(function):
    with jax.enable_x64(True):
        return jax.tree.map(np.asarray, function())


def after(source, state, alpha, steps, rule=None):
    return jax.lax.scan(lambda state, _: jaxq.step(source, state, alpha, rule), state, length=steps)


@pytest.mark.slow
@pytest.mark.parametrize("sampling", ["trajectory", "synchronous"])
def test_records_and_their_extrapolation_inside_jit_vmap_and_scan_with_a_key(sampling):
    mdp, alphas, rule = awkward_mdp(2), [0.1, 0.2, 0.4], jaxq.rules.double_q()
    source = jaxq.sampler(mdp, sampling=sampling)
    record = ["tail_average", "partial_sum", {"gap": lambda state: state[1][0, 0, 0] - state[1][1, 0, 0]}]

    def records(key, alpha):
        start = jaxq.init(source, seed=key, rule=rule, record=record, burn_in=70)
        end = after(source, start, alpha, 200, rule)[0]
        return {name: end.read(name) for name in ("tail_average", "partial_sum", "gap")}

    @jax.jit
    @jax.vmap
    def study(key):
        found = jax.vmap(records, (None, 0))(key, jnp.array(alphas))
        return found | {"extrapolated": jaxq.extrapolate(found["tail_average"], stepsizes=alphas)}

    seeds = [3, 2**40 + 1]
    found = in_x64(lambda: study(jax.vmap(jax.random.key)(jnp.array(seeds))))
    for i, seed in enumerate(seeds):
        result = jaxq.simulate(mdp, alphas, 200, seed=seed, rule=rule, record=record, burn_in=70, sampling=sampling)
        for name, values in found.items():
            expected = jaxq.extrapolate(result) if name == "extrapolated" else result.data[name]
            assert np.isfinite(expected).any()
            np.testing.assert_allclose(np.where(np.isinf(values[i]), np.nan, values[i]), expected[0], atol=1e-10)


@pytest.mark.slow
def test_every_kind_of_key_is_a_seed():
    def first_states(seed):
        return after(SOURCE, jaxq.init(SOURCE, seed), 0.1, 30)[1].state.tolist()

    assert first_states(jax.random.key(5)) == first_states(jax.random.PRNGKey(5)) == first_states(5) != first_states(6)
    assert first_states(jax.random.key(5, impl="rbg")) != first_states(jax.random.key(6, impl="rbg"))
    with pytest.raises(AssertionError, match="vmap"):
        jaxq.init(SOURCE, jax.random.split(jax.random.key(0)))


@pytest.mark.slow
@pytest.mark.parametrize("first", [2**31 - 5, 2**32 - 5, 2**34 - 5])
def test_the_count_carries_on_without_64_bit_integers(first):
    def run(**count):
        end, seen = after(SOURCE, jaxq.init(SOURCE)._replace(**count), 0.1, 12)
        return end.steps_taken, seen.action, seen.next_state, jax.random.key_data(seen.key)

    step = min(first, 2**31 - 1)
    overflow = np.array(divmod(first - step, 2**32)[::-1], np.uint32)
    steps_taken, *short = run(step=jnp.int32(step), overflow=overflow)
    chex.assert_trees_all_equal(tuple(short), in_x64(lambda: run(step=jnp.int64(first)))[1:])
    assert steps_taken == np.float32(first)


@pytest.mark.slow
def test_sources_of_one_shape_can_be_stacked_and_mapped_over():
    def last(source):
        return after(source, jaxq.init(source), 0.5, 30)[0].q

    sources = [jaxq.sampler(one_state(reward)) for reward in (1.0, 3.0)]
    found = jax.vmap(last)(jax.tree.map(lambda *leaves: jnp.stack(leaves), *sources))
    np.testing.assert_allclose(found.ravel(), np.array([10, 30]) * (1 - 0.95**30), rtol=1e-5)


@pytest.mark.slow
def test_a_tail_average_can_be_differentiated():
    def average(alpha):
        return after(SOURCE, jaxq.init(SOURCE, record="tail_average"), alpha, 100)[0].read("tail_average").sum()

    slope, above, below = in_x64(lambda: (jax.grad(average)(0.3), average(0.3 + 1e-6), average(0.3 - 1e-6)))
    assert slope == pytest.approx((above - below) / 2e-6, rel=1e-6)
    assert slope != 0


def test_what_was_not_recorded_is_named():
    with pytest.raises(ValueError, match='record="tail_average"'):
        jaxq.init(SOURCE).read("tail_average")


@pytest.mark.slow
def test_a_learner_may_carry_a_key_of_its_own_while_it_is_averaged():
    def update(learner, t, alpha):
        return jaxq.rules.q_learning().update(learner[0], t, alpha), jax.random.split(learner[1])[0]

    rule = jaxq.Rule(lambda q0: (q0, jax.random.key(0)), update)
    ours, plain = (after(SOURCE, jaxq.init(SOURCE, rule=r, record="tail_average"), 0.1, 50, r)[0] for r in (rule, None))
    np.testing.assert_allclose(ours.read("tail_average"), plain.read("tail_average"), atol=1e-6, equal_nan=False)


def test_a_numpy_learner_is_taken_in_the_precision_at_hand():
    start = jaxq.init(SOURCE, q0=1.0)
    by_hand = jaxq.step(SOURCE, start._replace(learner=np.ones((16, 4))), 0.1)[0]
    chex.assert_trees_all_equal(by_hand.q, jaxq.step(SOURCE, start, 0.1)[0].q)


def test_a_rule_that_cannot_be_traced_is_given_true_extras_or_refused():
    rule = jaxq.Rule(lambda q0: q0, lambda q, t, alpha: q + (1.0 if t.visits == 1 else -1.0))
    assert (jaxq.step(SOURCE, jaxq.init(SOURCE, rule=rule), 0.1)[0].q == 1).all()
    with pytest.raises(ValueError, match=r"Pass rule= to jaxq\.init"):
        jaxq.step(SOURCE, jaxq.init(SOURCE), 0.1, rule)
