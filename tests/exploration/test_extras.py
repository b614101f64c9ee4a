"""What a rule can read besides the seven fields, reward noise, large stepsizes and the threshold of divergence."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxq
from tests.exploration.plain import NOISY, QUIET, assert_same_mean
from tests.support import ENGINES, assert_close, one_state

STEPS = 40


def note(state, t, alpha):
    q, notes = state
    return q, notes.at[t.step.astype(int)].set(jnp.stack([t.reward, t.next_action, t.visits, t.ended]))


NOTING = {
    "rule": jaxq.Rule(lambda q0: (q0, jnp.zeros((STEPS, 4))), note),
    "record": {"notes": lambda state: state[1]},
}


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_a_fixed_behaviour_shows_each_extra_on_the_transitions_that_every_rule_gets(engine):
    reward, next_action, visits, ended = jaxq.simulate(NOISY, 0.1, STEPS, **NOTING, engine=engine).notes.values[0, 0].T
    log = jaxq.trajectory(jaxq.simulate(NOISY, 0.1, STEPS + 1, record="last"))
    goes_on = ~log.terminated[:-1]
    np.testing.assert_allclose(reward, log.reward[:-1])
    np.testing.assert_array_equal(ended, ~goes_on)
    np.testing.assert_array_equal(next_action[goes_on], log.action[1:][goes_on])
    np.testing.assert_array_equal(visits, pd.Series(log.pair).groupby(log.pair).cumcount()[:-1] + 1)


def test_a_log_gives_the_next_action_taken_from_the_next_state():
    rows = pd.DataFrame({"s": [0, 1, 0, 1, 0, 2], "a": [0, 1, 2, 0, 1, 1], "r": 0, "sp": [1, 2, 1, 0, 1, 3]})
    log = jaxq.read_log(rows.assign(terminated=rows.sp == 3))
    notes = jaxq.replay(log, 0.1, 0.9, **NOTING).notes.values[0, 0, :6]
    np.testing.assert_array_equal(notes[:, 1], [1, 1, 0, 1, 1, 0])
    np.testing.assert_array_equal(notes[:, 3], [False, True, False, False, True, True])


def test_synchronous_sarsa_learns_the_values_of_its_behaviour():
    behaviour = QUIET.available * np.arange(1, 5) / (QUIET.available * np.arange(1, 5)).sum(1, keepdims=True)
    options = {"sampling": "synchronous", "rule": jaxq.rules.sarsa(), "behaviour": behaviour, "record": "last"}
    found = jaxq.simulate(QUIET, 0.2, 400, 400, **options).last.values[:, 0, QUIET.available]
    assert_same_mean(found, jaxq.solve(QUIET, policy=behaviour).q.values[None, QUIET.available])


@pytest.mark.slow
@pytest.mark.parametrize("sampling", ["trajectory", "synchronous"])
def test_reward_noise_is_normal(sampling):
    from scipy.stats import kstest

    mdp = jaxq.MDP.from_arrays([[[1.0]]], [[3.0]], 0, reward_sd=2.0)
    rewards = jaxq.simulate(mdp, 1, 2, 20_000, sampling=sampling, record="last", at=[1]).data
    first, second = rewards.last_at.values.ravel(), rewards["last"].values.ravel()
    assert kstest((second - 3) / 2, "norm").pvalue > 1e-3
    assert abs(np.corrcoef(first, second)[0, 1]) < 4 / np.sqrt(len(first))


def test_recorded_visits_are_those_of_walking_again():
    recorded = jaxq.simulate(QUIET, [0.1, 0.2], 99, 3, record="visits", at=[10])
    np.testing.assert_array_equal(recorded.visits[:, 1].fillna(0), jaxq.simulate(QUIET, 0.1, 99, 3).visits)
    assert (recorded.visits_at.sum(["state", "action"]) == 10).all()


@pytest.mark.slow
def test_a_table_takes_stepsizes_above_one_only_on_request():
    with pytest.raises(ValueError, match="large_stepsizes=True"):
        jaxq.simulate(one_state(), 1.5, 10)
    fused, scan = (jaxq.simulate(one_state(), 15, 3, large_stepsizes=True, record="last", engine=e) for e in ENGINES)
    assert_close(fused, scan)
    assert fused.last.item() == pytest.approx(10 * (1 - (1 - 15 * 0.1) ** 3))


def test_what_was_recorded_below_the_threshold_stays():
    with pytest.warns(UserWarning, match="diverged at stepsize 30"):
        result = jaxq.simulate(one_state(), [1, 30], 10, at=[3, 9], large_stepsizes=True, diverged_above=100)
    np.testing.assert_allclose(result.last_at.values[0, 1].ravel(), [10 * (1 - (-2) ** 3), np.nan])
    assert result.diverged.values.tolist() == [[False, True]]
    assert not jaxq.rerun(result, diverged_above=None).diverged.any()
