"""What a user's rule may carry besides its estimate, and what happens to that in a synchronous sweep."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxq
from tests.support import ENGINES, assert_close, assert_same_bits, awkward_mdp

LINE = jaxq.envs.gridworld_1x3()


def learn(q, target, t, alpha):
    error = t.reward + t.discount * target[t.next_state].max() - q[t.state, t.action]
    return q.at[t.state, t.action].add(alpha * error)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Module:
    """Like an Equinox module, it has a function among its leaves."""

    gain: Any
    activation: Any
    key: Any


def with_module(state, t, alpha):
    q, module = state
    key, drawn = jax.random.split(module.key)
    reward = module.activation(module.gain * t.reward) + jax.random.normal(drawn)
    return learn(q, q, t._replace(reward=reward), alpha), Module(module.gain, module.activation, key)


@pytest.mark.slow
def test_a_key_and_a_function_in_the_state_run_and_are_stored(tmp_path):
    rule = jaxq.Rule(lambda q0: (q0, Module(jnp.ones(()), jnp.tanh, jax.random.key(3))), with_module)
    record = ["last", {"gain": lambda state: state[1].activation(state[1].gain)}]
    options = {"rule": rule, "record": record}
    result = jaxq.simulate(LINE, 0.1, 50, **options)
    assert result.gain.item() == pytest.approx(np.tanh(1))

    log, q, key = jaxq.trajectory(result), np.zeros(LINE.shape), jax.random.key(3)
    with jax.enable_x64(True):
        for s, a, r, following in zip(log.state, log.action, log.reward, log.next_state, strict=True):
            key, drawn = jax.random.split(key)
            q[s, a] += 0.1 * (np.tanh(r) + float(jax.random.normal(drawn)) + 0.9 * q[following].max() - q[s, a])
    np.testing.assert_allclose(result.last[0, 0], q)

    result.save(tmp_path / "r.nc")
    longer = jaxq.extend(jaxq.load(tmp_path / "r.nc"), 80, **options)
    assert_same_bits(longer, jaxq.simulate(LINE, 0.1, 80, **options))
    with pytest.raises(ValueError, match="converges to in this study is not known"):
        jaxq.limit(result)


@pytest.mark.slow
def test_noisy_sgd_runs_on_both_engines():
    rule = jaxq.rules.linear(np.eye(6).reshape(3, 2, 6), optax.noisy_sgd(1.0, key=0))
    scan, auto = (jaxq.simulate(LINE, 0.1, 200, 2, rule=rule, engine=engine) for engine in ("scan", "auto"))
    assert_close(scan, auto)


def copies_its_table(state, t, alpha):
    q = learn(*state, t, alpha)
    return q, jnp.where(t.step % 10 == 9, q, state[1])


def counts_its_own_steps(state, t, alpha):
    q, target, count, earned = state
    q = learn(q, target, t, alpha)
    return q, jax.lax.cond(count % 10 == 9, lambda: q, lambda: target), count + 1, earned + t.reward


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_in_a_sweep_a_whole_table_is_copied_once(engine):
    moves = np.eye(3)[[[0, 1], [0, 2], [1, 2]]]
    mdp = jaxq.MDP.from_arrays(moves, [[1, 1], [1, -np.inf], [1, 1]], 0.9, action_axis=1)
    q = target = np.where(mdp.available, 0.0, -np.inf)
    for step in range(45):
        q = np.where(mdp.available, 0.7 * q + 0.3 * (1 + 0.9 * moves @ target.max(1)), -np.inf)
        target = q if step % 10 == 9 else target
    options = {"sampling": "synchronous", "engine": engine}
    by_step = jaxq.simulate(mdp, 0.3, 45, rule=jaxq.Rule(lambda q0: (q0, q0), copies_its_table), **options)
    rule = jaxq.Rule(lambda q0: (q0, q0, jnp.zeros((), int), jnp.zeros(())), counts_its_own_steps)
    by_count = jaxq.simulate(mdp, 0.3, 45, rule=rule, record=["last", {"earned": lambda state: state[3]}], **options)
    for result in (by_step, by_count):
        np.testing.assert_allclose(result.last[0, 0], np.where(mdp.available, q, np.nan))
    assert by_count.earned.item() == 45 * 5


def test_in_a_sweep_several_transitions_may_not_set_one_entry():
    def copies_a_row(state, t, alpha):
        return learn(*state, t, alpha), state[1].at[t.state].set(state[0][t.state])

    with pytest.raises(ValueError, match=r"set the same entry.*add"):
        jaxq.simulate(
            awkward_mdp(0), 0.1, 10, rule=jaxq.Rule(lambda q0: (q0, q0), copies_a_row), sampling="synchronous"
        )


def with_max(q, t, alpha):
    return q.at[t.state, t.action].add(alpha * max(q[t.next_state]))


def with_if(step):
    return 0.5 if step < 10 else 0.1


def with_math(here):
    return here.available / math.sqrt(here.step + 4)


def with_numpy(q):
    return np.array([1.0, 2.0])[q.argmax() % 2]


def with_mask(q0):
    return q0 + q0[q0 > 0].sum()


WITH_MAX = jaxq.Rule(lambda q0: q0, with_max)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rule": WITH_MAX}, r"with_max \(test_own_state.py, line \d+\).*jnp.maximum"),
        ({"rule": jaxq.Rule(with_mask, with_max)}, "with_mask.*where=mask"),
        ({"stepsizes": with_if}, "with_if.*jnp.where"),
        ({"behaviour": jaxq.behaviours.epsilon_greedy(with_if)}, "with_if.*jnp.where"),
        ({"behaviour": with_math}, "with_math.*in place of math"),
        ({"test_function": with_numpy}, "with_numpy.*in place of NumPy"),
        ({"record": {"own": with_numpy}}, "with_numpy.*in place of NumPy"),
    ],
)
def test_python_that_jax_cannot_trace_is_named_with_its_jax_spelling(options, message):
    with pytest.raises(ValueError, match=message):
        jaxq.simulate(LINE, **{"stepsizes": 0.1, "steps": 10} | options)


def test_the_theory_and_the_pure_layer_name_it_too():
    source = jaxq.sampler(LINE)
    for call in (
        lambda: jaxq.theory.fixed_point(LINE, rule=WITH_MAX),
        lambda: jax.jit(jaxq.step)(source, jaxq.init(source, rule=WITH_MAX), 0.1),
    ):
        with pytest.raises(ValueError, match=r"with_max.*jnp.maximum"):
            call()
