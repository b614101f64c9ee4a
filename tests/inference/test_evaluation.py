from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import jaxq
from tests.inference.walks import GAMMA, UNIFORM, customers, exact_value, log_of, table

CHOICES = [2, 0, 1, 0]
POLICY = np.eye(3)[CHOICES]
LOG = log_of(customers(0))
SALES = ("lead", "call", 5, "end", 1, 60), ("lead", "call", 3, "end", 1, 40), ("lead", "mail", 1, "end", 1, 100)


def numbers(found):
    return [found.estimate, found.lower, found.upper]


def test_the_estimate_is_the_value_in_the_empirical_mdp():
    mdp = LOG.to_mdp(GAMMA)
    policy = (POLICY + UNIFORM) / 2
    v = jaxq.solve(mdp, policy=policy).v.values
    assert jaxq.evaluate(LOG, policy, GAMMA).estimate == pytest.approx(mdp.start @ v, rel=1e-10)
    assert jaxq.evaluate(LOG, policy, GAMMA, start=2).estimate == pytest.approx(v[2], rel=1e-10)


@pytest.mark.parametrize("level", [0.8, 0.95])
def test_for_the_logged_policy_and_whole_episodes_it_is_the_t_interval_of_the_returns(level):
    rows = customers(1, units=2000, steps=5)
    found = jaxq.evaluate(log_of(rows, terminated=rows["truncated"], unit=None), None, 1, level)
    returns = np.bincount(rows["unit"], rows["reward"])
    assert found.estimate == pytest.approx(returns.mean(), rel=1e-10)
    # The allowance for unseen outcomes adds a little.
    assert found.upper - found.estimate == pytest.approx(stats.sem(returns) * stats.t.ppf(0.5 + level / 2, 1999), 0.02)
    assert found.reliable


def test_the_error_of_a_given_policy_is_that_of_the_jackknife_over_units():
    rows = customers(2, units=60, steps=60, lasting=0.3)
    without = [log_of({name: column[rows["unit"] != unit] for name, column in rows.items()}) for unit in range(60)]
    error = np.std([jaxq.evaluate(log, POLICY, GAMMA).estimate for log in without]) * np.sqrt(59)
    found = jaxq.evaluate(log_of(rows), POLICY, GAMMA)
    assert (found.upper - found.lower) / 2 == pytest.approx(stats.t.ppf(0.975, 59) * error, rel=0.06)


@pytest.mark.slow
@pytest.mark.parametrize("policy", [POLICY, None])
def test_intervals_cover_where_each_unit_has_a_lasting_effect(policy):
    truth, count = exact_value(UNIFORM if policy is None else policy), 100
    found = [jaxq.evaluate(log_of(customers(seed, lasting=1)), policy, GAMMA) for seed in range(count)]
    covered = np.mean([each.reliable and each.lower <= truth <= each.upper for each in found])
    assert covered >= 0.95 - 2.5 * np.sqrt(0.95 * 0.05 / count)
    error = np.std([each.estimate for each in found])
    assert np.mean([each.upper - each.estimate for each in found]) < 1.25 * 1.96 * error


def test_a_unit_of_several_episodes_is_one_cluster_wherever_its_rows_lie():
    rows = customers(3, steps=60, lasting=1)
    step = np.tile(np.arange(60), 50)
    rows["truncated"] = step % 3 == 2
    by_unit = jaxq.evaluate(log_of(rows), POLICY, GAMMA)
    with pytest.warns(UserWarning, match="depend on each other"):
        by_episode = jaxq.evaluate(log_of(rows, unit=None), POLICY, GAMMA)
    assert by_unit.upper - by_unit.lower > 2.5 * (by_episode.upper - by_episode.lower)
    by_time = log_of({name: column[np.argsort(step, kind="stable")] for name, column in rows.items()})
    interleaved = jaxq.evaluate(by_time, POLICY, GAMMA)
    assert (numbers(interleaved), interleaved.notes) == (pytest.approx(numbers(by_unit)), ())


def test_one_long_trajectory_has_an_interval():
    found = jaxq.evaluate(log_of(customers(4, units=1, steps=2000), unit=None), POLICY, GAMMA, start=[0.25] * 4)
    assert found.reliable and found.lower < exact_value(POLICY) < found.upper < found.lower + 0.6


@pytest.mark.parametrize("units", [1, 5])
def test_a_few_units_are_not_reliable(units):
    found = jaxq.evaluate(log_of(customers(5, units=units, steps=1000 // units)), POLICY, GAMMA)
    assert found.reason == "rests on few units" and found.lower < found.estimate


def test_a_count_is_worth_as_many_rows():
    counted = jaxq.read_log(
        pd.DataFrame(SALES, columns=["s", "a", "r", "sp", "terminated", "count"]), {"count": "count"}
    )
    for policy, value in (("call", 4.2), (None, 2.6)):
        found = jaxq.evaluate(counted, policy, 1)
        assert found.estimate == pytest.approx(value)
        assert numbers(found) == pytest.approx(numbers(jaxq.evaluate(table(*SALES), policy, 1)))


@pytest.mark.parametrize("unit", [LOG.unit, None])
def test_the_scale_of_relative_weights_does_not_matter(unit):
    weight = np.random.default_rng(0).uniform(0.5, 2, len(LOG))
    small, large = (jaxq.evaluate(replace(LOG, unit=unit, weight=w), POLICY, GAMMA) for w in (weight, 50 * weight))
    mdp = replace(LOG, weight=weight).to_mdp(GAMMA)
    assert small.estimate == pytest.approx(mdp.start @ jaxq.solve(mdp, policy=POLICY).v.values)
    assert large.upper - large.lower == pytest.approx(small.upper - small.lower, rel=0.05)


@pytest.mark.parametrize(
    "form",
    [
        CHOICES,
        dict(enumerate(CHOICES)),
        {state: {action: 1.0} for state, action in enumerate(CHOICES)},
        pd.Series(CHOICES)[::-1],
        pd.DataFrame(POLICY).iloc[::-1, ::-1],
        xr.DataArray(CHOICES, {"state": range(4)}),
        xr.DataArray(np.where(POLICY, 1, np.nan).T, {"action": range(3), "state": range(4)}),
        xr.DataArray(POLICY.T, dims=("action", "state")),
        np.pad(POLICY, (0, 2)),  # of a model with states and actions that the log lacks
    ],
)
def test_every_form_of_a_policy_means_the_same(form):
    assert numbers(jaxq.evaluate(LOG, form, GAMMA)) == numbers(jaxq.evaluate(LOG, POLICY, GAMMA))


def test_one_action_or_one_row_serves_every_state():
    always = numbers(jaxq.evaluate(LOG, [1] * 4, GAMMA))
    assert numbers(jaxq.evaluate(LOG, 1, GAMMA)) == numbers(jaxq.evaluate(LOG, [0.0, 1.0, 0.0], GAMMA)) == always


def test_a_state_of_several_columns_is_found_by_its_tuple():
    rows = pd.DataFrame({"plan": "basic", "use": 3, "a": ["x", "y"] * 50, "r": [1, 2] * 50, "done": True})
    log = jaxq.read_log(rows, {"state": ["plan", "use"]}, panel=True)
    assert jaxq.evaluate(log, {("basic", 3): "y"}, 1).estimate == pytest.approx(2)


def test_a_state_left_out_is_as_logged_and_is_named():
    logged = LOG.visits.values / LOG.visits.values.sum(1, keepdims=True)
    found = jaxq.evaluate(LOG, {0: 2, 1: None, 9: 1}, GAMMA)
    assert found.estimate == pytest.approx(jaxq.evaluate(LOG, np.vstack([POLICY[0], logged[1:]]), GAMMA).estimate)
    assert "acts as logged: 1, 2, 3." in repr(found) and "1 state of the policy: 9." in repr(found)


@pytest.mark.parametrize("policy", [{"lead": "mail", "Old": "call"}, {"old": "Call"}])
def test_the_logged_behaviour_does_not_stand_in_for_a_slip_in_spelling(policy):
    with pytest.raises(ValueError, match=r"policy has the \w+ '(Old|Call)', and the log has '(old|call)'"):
        jaxq.evaluate(table(*SALES, ("old", "call", 1, "end", 1, 10)), policy, 1)


def test_it_says_when_the_policy_leaves_the_data():
    found = jaxq.evaluate(table(*SALES), {"lead": {"call": 0.7, "visit": 0.3}}, 1)
    assert (found.reliable, found.reason, found.outside) == (False, "the policy leaves the data", pytest.approx(0.3))
    assert np.isnan([found.estimate, found.lower, found.upper]).all()
    assert "(state lead, action visit)" in repr(found)
    # A trace of it is still named, but cannot move the value.
    found = jaxq.evaluate(table(*SALES), {"lead": {"call": 0.999, "visit": 0.001}}, 1)
    assert found.reliable and "action visit" in repr(found)


def test_only_states_that_the_policy_reaches_matter():
    elsewhere = [("far", "call", reward, "end", 1, 5) for reward in (-1e6, 1e6)]
    near, both = (jaxq.evaluate(table(*SALES, *more), "mail", 1, start="lead") for more in ([], elsewhere))
    assert (both.reliable, both.outside) == (True, 0)
    assert both.upper == pytest.approx(near.upper, rel=1e-3)


def test_a_state_that_no_row_leaves_is_not_taken_to_be_worth_nothing():
    found = jaxq.evaluate(table(("a", "go", 1, "a", 0, 80), ("a", "go", 1, "lost", 0, 20)), None, 0.9)
    assert np.isnan(found.estimate) and not found.reliable
    assert "does not show: lost." in repr(found)


def test_a_value_that_leans_on_the_edge_of_the_log_is_not_reliable():
    home = [("home", "stay", reward, "home", 0, 500) for reward in (0, 1)]
    log = table(
        *home,
        ("home", "leave", 0, "edge", 0, 100),
        ("edge", "stay", 0, "home", 0, 95),
        ("edge", "leave", 0, "edge", 0, 5),
    )
    assert jaxq.evaluate(log, "stay", 0.9, start="home").reliable
    assert jaxq.evaluate(log, "leave", 0.9, start="home").reason == "rests on rare pairs or rare outcomes"


def test_many_steps_that_never_vary_do_not_make_up_for_few_visits_to_the_one_that_does():
    steps = [(state, "on", 0, state + 1, 0, 5) for state in range(200)]
    log = table(*steps, *[(200, "on", reward, 0, 1, 1) for reward in range(5)])
    assert jaxq.evaluate(log, "on", 1, start=0).reason == "rests on rare pairs or rare outcomes"


def test_an_outcome_not_yet_seen_has_room_and_the_rewards_bound_the_interval():
    found = jaxq.evaluate(table(("s", "a", 0, "end", 1, 100), ("s", "b", 1, "end", 1, 3)), "a", 1)
    assert (found.estimate, found.lower, found.upper) == (0, 0, pytest.approx(3 / 100, rel=0.15))  # the rule of three
    assert np.isnan(jaxq.evaluate(table(("s", "a", 2, "s", 0, 100)), None, 0.5).lower)


@pytest.mark.parametrize(("cost", "value"), [(0, 0), (-1, np.nan)])
def test_without_a_discount_a_loop_is_worth_nothing_or_has_no_value(cost, value):
    log = table(("s", "wait", cost, "s", 0, 50), ("s", "go", 1, "end", 1, 50))
    np.testing.assert_equal(jaxq.evaluate(log, "wait", 1).estimate, value)
    assert jaxq.evaluate(log, "go", 1).estimate == pytest.approx(1)


def test_without_a_discount_one_stray_loop_spoils_nothing():
    found = jaxq.evaluate(table(*SALES, ("stray", "call", -1, "stray", 0, 1)), None, 1)
    assert found.reliable and found.estimate == pytest.approx(2.6, rel=1e-4)


def test_shuffled_rows_are_pointed_out():
    order = np.random.default_rng(0).permutation(len(LOG))
    shuffled = log_of({name: column[order] for name, column in customers(0).items()}, unit=None)
    assert "start=" in repr(jaxq.evaluate(shuffled, None, GAMMA))
    assert jaxq.evaluate(LOG, None, GAMMA).notes == jaxq.evaluate(shuffled, None, GAMMA, start=0).notes == ()


@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_the_scale_of_the_rewards_does_not_matter(scale):
    found = jaxq.evaluate(replace(LOG, reward=scale * LOG.reward), POLICY, GAMMA)
    assert np.divide(numbers(found), scale) == pytest.approx(numbers(jaxq.evaluate(LOG, POLICY, GAMMA)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"policy": 0.9 * POLICY}, "sums to 0.9 at state 0"),
        ({"policy": 2 * POLICY - UNIFORM}, "is -0.333333 at state 0, action 0"),
        ({"policy": POLICY[:2]}, r"shape \(2, 3\), and the log has 4 states"),
        ({"policy": {"new": 0}}, "none of the log's states"),
        ({"policy": lambda state: 0}, "neither a table"),
        ({"policy": {0: [0.5, 0.5, 0]}}, "a list at state 0"),
        ({"policy": pd.Series([0, 1], [2, 2])}, "twice"),
        ({"policy": 1, "log": replace(LOG, action=0 * LOG.action, available=[[1, 0, 1]] * 4)}, "unavailable"),
        ({"gamma": 1}, "no row of this log is terminated"),
        ({"gamma": 1.5}, "gamma is 1.5"),
        ({"level": 95}, "level is 95"),
        ({"start": 7}, "start names 7"),
        ({"log": replace(LOG, reward=1e160 * LOG.reward)}, "Scale the rewards down"),
        ({"log": LOG.to_dataframe()}, "takes a Log"),
    ],
)
def test_bad_input_is_refused_with_its_cause(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        jaxq.evaluate(**{"log": LOG, "policy": POLICY, "gamma": GAMMA} | change)
