"""The sum of sup errors follows the entries that a step writes. It must equal a search of the whole table."""

import numpy as np
import pytest

import jaxq
from tests.support import assert_same_bits, awkward_mdp, plain_loop

MDP, STEPS = awkward_mdp(1, n_states=9, n_actions=4), 400
TARGET = np.where(MDP.available, np.random.default_rng(0).normal(size=MDP.shape), np.nan)
TRACKED = {"test_function": "sup_error", "target": np.nan_to_num(TARGET), "burn_in": 0, "engine": "fused"}


def several_writes(q, t, alpha):
    """They may land on one entry, and one of them sometimes falls outside the table."""
    q = q.at[t.state, t.action].add(alpha * (t.reward - q[t.state, t.action]))
    return q.at[t.next_state + 1, t.action].multiply(0.5).at[t.next_state, 0].set(t.reward)


def a_row(q, t, alpha):
    return q.at[t.state].add(alpha * (t.reward - q[t.state]))


@pytest.mark.parametrize(("n_states", "columns"), [(2, 3), (9, 1), (9, 2), (9, 9)])
def test_built_in_q_learning_against_a_plain_loop(n_states, columns):
    mdp, alphas = awkward_mdp(1, n_states, n_actions=4), np.linspace(0.9, 0.1, columns)
    result = jaxq.simulate(mdp, alphas, STEPS, 6, test_function="sup_error", engine="fused")
    for column, alpha in enumerate(alphas):
        q = plain_loop(jaxq.trajectory(result, 1), 0.9, lambda k, n, alpha=alpha: alpha)[:-1, mdp.available]
        expected = np.abs(q - jaxq.solve(mdp).q.values[mdp.available]).max(1).sum()
        assert result.test_sum[1, column] == pytest.approx(expected, rel=1e-11)


@pytest.mark.slow
@pytest.mark.parametrize(
    "rule",
    [jaxq.Rule(lambda q0: q0, several_writes), jaxq.Rule(lambda q0: q0, a_row), jaxq.rules.double_q()],
    ids=["several writes", "a row", "double Q"],
)
def test_a_compiled_rule_against_its_own_iterates(rule):
    result = jaxq.simulate(MDP, [0.9, 0.3], STEPS, 5, rule=rule, **TRACKED)
    every = jaxq.simulate(MDP, [0.9, 0.3], STEPS, 5, rule=rule, at=range(STEPS), record="last", **TRACKED)
    errors = np.abs(every.last_at.transpose("run", "stepsize", ...).values - TARGET)[..., MDP.available]
    np.testing.assert_allclose(result.test_sum, errors.max(-1).sum(-1), rtol=1e-11, equal_nan=False)
    assert_same_bits(jaxq.extend(jaxq.simulate(MDP, [0.9, 0.3], 77, 5, rule=rule, **TRACKED), steps=STEPS), result)
