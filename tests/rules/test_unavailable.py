"""An unavailable action is never taken or maximised over, whatever a user's rule does to its table."""

import jax.numpy as jnp
import numpy as np
import pytest

import jaxq
from tests.support import ENGINES

pytestmark = pytest.mark.slow


def q_update(q, t, alpha):
    return q.at[t.state, t.action].add(alpha * (t.reward + t.discount * q[t.next_state].max() - q[t.state, t.action]))


def bandit(*rewards):
    return jaxq.MDP.from_arrays(np.ones((1, len(rewards), 1)), [rewards], 0.9, action_axis=1)


SPOILERS = {
    "table": lambda q, t: q - 1e-6 * q,
    "row": lambda q, t: q.at[t.state].add(-1e-6 * q[t.state]),
    "finite": lambda q, t: q.clip(-100, 100),
}


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("spoil", SPOILERS.values(), ids=SPOILERS)
def test_a_rule_that_writes_over_minus_infinity_learns_as_if_the_action_were_not_there(spoil, engine):
    rule = jaxq.Rule(lambda q0: q0, lambda q, t, alpha: spoil(q_update(q, t, alpha), t))
    options = {"rule": rule, "behaviour": jaxq.behaviours.epsilon_greedy(0.1), "engine": engine}
    result = jaxq.simulate(bandit(1, 0, -np.inf), 0.1, 20_000, **options)
    assert result.visits[0, 0, 0, 0] / 20_000 == pytest.approx(0.95, abs=4 * np.sqrt(0.95 * 0.05 / 20_000))
    np.testing.assert_allclose(result.tail_average[0, 0, 0], [10, 9, np.nan], rtol=5e-3)


@pytest.mark.parametrize("behaviour", [jaxq.behaviours.epsilon_greedy(0.1), jaxq.behaviours.softmax(0.01)], ids=str)
def test_behaviours_go_by_the_mask_and_not_by_the_table(behaviour):
    rule = jaxq.Rule(
        lambda q0: q0, lambda q, t, alpha: q.at[t.state, 2].set(jnp.nan).at[t.state, t.action].set(t.reward)
    )
    result = jaxq.simulate(bandit(1, 0, -np.inf), 0.1, 10_000, rule=rule, behaviour=behaviour)
    assert result.visits[0, 0, 0, 0] > 9400


@pytest.mark.parametrize("q0", [0, np.zeros((2, 1, 2))], ids=["one start", "a start for each run"])
def test_an_init_that_makes_its_own_table_is_masked_too(q0):
    rule = jaxq.Rule(jnp.zeros_like, q_update)
    result = jaxq.simulate(bandit(-1, -np.inf), 0.5, 2000, 2, rule=rule, q0=q0)
    np.testing.assert_allclose(result.last[:, 0, 0, 0], -10)
    np.testing.assert_allclose(jaxq.limit(result), [[-10, np.nan]])


def test_a_rule_that_multiplies_minus_infinity_by_zero_is_told_so():
    def expected_sarsa(q, t, alpha):
        value = (q[t.next_state] * t.next_available).sum() / t.next_available.sum()
        return q.at[t.state, t.action].add(alpha * (t.reward + t.discount * value - q[t.state, t.action]))

    with pytest.warns(UserWarning, match=r"unavailable action, such as state 0, action 1.*next_available") as caught:
        jaxq.simulate(bandit(-1, -np.inf), 0.5, 100, rule=jaxq.Rule(lambda q0: q0, expected_sarsa))
    assert "smaller stepsize" not in str(caught[0].message)
    with pytest.warns(UserWarning, match="smaller stepsize"):
        jaxq.simulate(bandit(-1, -np.inf), 50, 2000, rule=jaxq.Rule(lambda q0: q0, q_update), large_stepsizes=True)
