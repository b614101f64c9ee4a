import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest

import jaxq
from jaxq import rules
from tests.support import ENGINES, EVERYTHING, assert_close, assert_same_bits, awkward_mdp

MDP = awkward_mdp(0, gamma=0.5)
ONE_HOT = np.eye(MDP.available.size).reshape(*MDP.shape, -1)
OPTIMAL = jaxq.solve(MDP).q.values


def behaviour_values():
    weight, state = (
        (MDP.available / MDP.available.sum(1, keepdims=True)).ravel()[MDP.pair] * MDP.probability,
        MDP.pair // 3,
    )
    kernel = np.zeros((5, 5))
    np.add.at(kernel, (state, MDP.successor), weight * ~MDP.terminated)
    return np.linalg.solve(np.eye(5) - MDP.gamma * kernel, np.bincount(state, weight * MDP.reward))


def own_update(q, t, alpha):
    return q.at[t.state, t.action].add(alpha * (t.reward + t.discount * q[t.next_state].max() - q[t.state, t.action]))


RULES = {
    "q_learning": (rules.q_learning(), OPTIMAL),
    "double_q": (rules.double_q(), OPTIMAL),
    "synchronous": (rules.synchronous(MDP), OPTIMAL),
    "td0": (rules.td0(), behaviour_values()),
    "linear": (rules.linear(ONE_HOT), np.nan_to_num(OPTIMAL).ravel()),
    "optimiser": (rules.linear(ONE_HOT, optax.sgd(0.5, momentum=0.5)), np.nan_to_num(OPTIMAL).ravel()),
    "own": (jaxq.Rule(lambda q0: q0, own_update), OPTIMAL),
}


@pytest.mark.parametrize("name", RULES)
def test_every_rule_keeps_the_contract(name):
    rule, limit = RULES[name]
    options = {"rule": rule, "burn_in": 4, "record": EVERYTHING, "at": range(9), "engine": "scan"}
    short = jaxq.simulate(MDP, [0.02, 0.04], 8, 16, **options)
    np.testing.assert_allclose(short.tail_average, short.last_at[:, :, 4:8].mean("step"), atol=1e-13)
    np.testing.assert_allclose(short.partial_sum, short.last_at[:, :, :8].sum("step", skipna=False), atol=1e-13)
    assert_same_bits(jaxq.extend(short, 300), jaxq.simulate(MDP, [0.02, 0.04], 300, 16, **options))
    assert short.last.dims == ("run", "stepsize", *rule.dims)

    estimates = jaxq.extrapolate(jaxq.simulate(MDP, [0.02, 0.04], 40_000, 16, rule=rule, engine="scan")).values[:, 0]
    assert np.array_equal(np.isnan(estimates[0]), np.isnan(limit))
    bias_left = 0.01
    assert not (np.abs(estimates.mean(0) - limit) > 4 * estimates.std(0, ddof=1) / np.sqrt(16) + bias_left).any()


@pytest.mark.parametrize("engine", ENGINES)
def test_one_hot_features_give_the_table(engine):
    table = jaxq.simulate(MDP, [0.1, 0.3], 2000, 3).tail_average
    theta = jaxq.simulate(MDP, [0.1, 0.3], 2000, 3, rule=rules.linear(ONE_HOT), engine=engine).tail_average
    np.testing.assert_allclose(theta.values.reshape(table.shape), table.fillna(0), atol=1e-12)


def test_plain_gradient_descent_is_the_plain_rule():
    assert_close(*(jaxq.simulate(MDP, 0.1, 500, rule=rules.linear(ONE_HOT, how)) for how in (None, optax.sgd(1.0))))


def test_double_q_removes_the_maximisation_bias():
    rows = pd.DataFrame({"s": 0, "a": [0, 0, 1, 1], "sp": 0, "p": 0.5, "r": [-1, 1, -1, 1]})  # q* = 0
    for rule, biased in ((rules.q_learning(), True), (rules.double_q(), False)):
        bias = jaxq.simulate(jaxq.read_mdp(rows, 0.9), 0.1, 20_000, 32, rule=rule).tail_average.mean(
            ["state", "action"]
        )
        assert (bias.mean() > 4 * bias.std(ddof=1) / np.sqrt(32)) == biased


@pytest.mark.parametrize("engine", ENGINES)
def test_a_diverged_run_is_flagged_and_the_others_stand(engine):
    options = {"rule": rules.linear(ONE_HOT), "engine": engine, "at": [1000]}
    with pytest.warns(UserWarning, match="diverged at stepsize 3"):
        result = jaxq.simulate(MDP, [0.1, 3.0], 5000, 2, **options)
    assert result.diverged.values.tolist() == [[False, True]] * 2
    assert result.last.sel(stepsize=3).isnull().all()
    np.testing.assert_allclose(result.last[:, :1], jaxq.simulate(MDP, 0.1, 5000, 2, **options).last, atol=1e-12)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (jaxq.Rule(lambda q: q[0], own_update), "must return the estimate"),
        (jaxq.Rule(lambda q: q, lambda q, t, alpha: (q, q)), "same structure"),
        (jaxq.Rule(lambda q: q, lambda q, t, alpha: q.astype(jnp.float32)), "float32"),
        (rules.linear(np.ones((2, 2, 2))), "features has shape"),
    ],
)
def test_a_faulty_rule_is_named(rule, message):
    with pytest.raises(ValueError, match=message):
        jaxq.simulate(MDP, 0.1, 10, rule=rule)
