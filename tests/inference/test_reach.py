"""An interval depends on what can be reached, and on what the user knows of actions and rewards."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxq
from tests.inference.logs import bandit, random_rows

pytestmark = [pytest.mark.filterwarnings("error::RuntimeWarning"), pytest.mark.filterwarnings("ignore:The greedy")]

ROWS = random_rows(0, first=10)
COIN = np.arange(400) % 2


def estimate(*frames, gamma=0.9, **options):
    return jaxq.estimate(jaxq.read_log(pd.concat(frames, ignore_index=True)), gamma, **options)


def assert_same(found, expected):
    for ours, theirs in ((found, expected), (found.v, expected.v)):
        for name in ("lower", "upper"):
            assert_allclose(getattr(ours, name).sel(theirs.lower.indexes), getattr(theirs, name), equal_nan=False)
        assert ours.reliable.sel(theirs.lower.indexes).all()


@pytest.mark.parametrize("upstream", [False, True])
def test_states_that_cannot_be_reached_change_nothing(upstream):
    others = random_rows(1, n_states=4, visits=4, scale=1e6)
    if upstream:
        others.loc[::3, "sp"] = 10
    assert_same(estimate(others, ROWS), estimate(ROWS))


def test_a_large_reward_that_can_be_reached_widens_the_interval():
    jackpot = pd.DataFrame({"s": 99, "a": COIN, "r": -1000.0, "sp": 10})
    way = pd.DataFrame({"s": [10] * 50, "a": 2, "r": 0.0, "sp": 99})
    found = estimate(ROWS, jackpot, way, available={11: [0, 1], 12: [0, 1], 99: [0, 1]})
    assert (found.lower.sel(state=11, action=0) < estimate(ROWS).lower.sel(state=11, action=0) - 1).item()


def test_another_action_of_a_state_that_is_left_for_good_changes_nothing():
    alone, beside = jaxq.estimate(bandit(COIN), 0.9), jaxq.estimate(bandit(COIN, 1e9 * COIN), 0.9)
    assert beside.lower[0, 0].item() == pytest.approx(alone.lower.item())


def test_a_few_wins_in_a_row_decide_nothing():
    assert jaxq.estimate(bandit([1] * 12, np.arange(5000) % 10 > 0), 0.9).undecided.tolist() == [0]


def test_a_barely_seen_state_that_another_policy_would_reach_is_a_doubt():
    def river(far_visits):
        """Staying pays a little. Swimming pays nothing so far."""
        stay = pd.DataFrame({"s": 0, "a": 0, "r": COIN, "sp": 0})
        swim = pd.DataFrame({"s": 0, "a": 1, "r": 0, "sp": 1}, index=range(400))
        far = pd.DataFrame({"s": 1, "a": [0] * 400 + [1] * far_visits, "r": 0, "sp": 0})
        return estimate(stay, swim, far)

    assert river(3).reason[0, 0] == "rests on rare pairs or rare outcomes"
    assert 0 in river(3).undecided
    assert river(100).reliable[0, 0]
    assert 0 not in river(100).undecided


def test_a_barely_seen_state_that_is_hard_to_reach_is_no_doubt():
    rows = random_rows(0, visits=5000)
    rows.loc[0, "sp"] = 99
    found = estimate(rows, pd.DataFrame({"s": [99], "a": 0, "r": 1.0, "sp": 0}))
    assert found.reliable.values.tolist() == [[True, True]] * 3 + [[False, False]]


@pytest.mark.parametrize("form", ["list", "mapping", "array", "labelled", "frame"])
def test_a_mistyped_action_is_named_and_available_excludes_it(form):
    rows = ROWS.assign(a=np.array(["left", "right"])[ROWS.a])
    log = jaxq.read_log(pd.concat([rows, rows[:1].assign(a="lfet")], ignore_index=True))
    found = jaxq.estimate(log, 0.9)
    assert not found.reliable.any()
    assert "'lfet'" in repr(found)
    mask = log.visits > 1
    available = {
        "list": ["left", "right"],
        "mapping": dict.fromkeys(log.states, ("left", "right")),
        "array": mask.values,
        "labelled": mask.T[::-1],
        "frame": mask.to_pandas(),
    }[form]
    found = jaxq.estimate(log, 0.9, available=available)
    assert_same(found, estimate(rows))
    assert (found.reason.sel(action="lfet") == "action not available").all()
    assert "rules out the action: 1 row" in repr(found)


def test_a_stated_range_allows_for_a_loss_that_was_never_seen():
    rewards = np.arange(1000) % 2
    truth = 0.5 - 2e-4 * 5000
    assert jaxq.estimate(bandit(rewards), 0.9).lower.item() > truth
    found = jaxq.estimate(bandit(rewards), 0.9, reward_range=(-5000, 1))
    variance = rewards.var(ddof=1) / 1000 + 2 * (5000.5 / 1000) ** 2
    assert found.lower.item() == pytest.approx(0.5 - stats.norm.ppf(0.975) * np.sqrt(variance))
    assert (found.upper.item(), found.reliable.item()) == (1, True)


def test_confidence_interval_takes_the_same_knowledge():
    log, known = jaxq.read_log(ROWS), {"available": {10: [0]}, "reward_range": (-50, 50)}
    result = jaxq.replay(log, 0.1, 0.9)
    assert_allclose(jaxq.confidence_interval(result, **known).upper[0, 0], jaxq.estimate(log, 0.9, **known).upper)
    with pytest.raises(ValueError, match="bootstrap cannot allow for reward_range="):
        jaxq.confidence_interval(result, method="bootstrap", **known)
    with pytest.raises(ValueError, match="batch_means cannot allow for available="):
        jaxq.confidence_interval(result, method="batch_means", available=[0])


@pytest.mark.parametrize(("gamma", "reward_range"), [(0.999, None), (1, None), (1, (0, 1))])
def test_bounds_from_a_sparse_log_stay_within_what_the_rewards_allow(gamma, reward_range):
    rng = np.random.default_rng(0)
    state, following = rng.integers(30, size=(2, 200))
    ends = rng.random(200) < 0.1
    rows = {"s": state, "a": rng.integers(3, size=200), "r": ends * rng.integers(2, size=200), "sp": following}
    found = estimate(pd.DataFrame(rows | {"terminated": ends}), gamma=gamma, reward_range=reward_range)
    assert found.lower.count() > 30
    assert (found.lower.min(), found.upper.max()) == (0, 1)
    assert "Most states have an action with under 10 visits" in repr(found)


def test_a_policy_that_idles_for_ever_gets_no_made_up_bound():
    rows = {"s": 0, "a": COIN, "r": COIN * np.tile([0, 2, 0, -6], 100), "sp": 0, "terminated": np.arange(400) % 4 == 3}
    found = estimate(pd.DataFrame(rows), gamma=1)
    assert (found.reason == "the greedy policy never ends").all()
    assert found.upper.isnull().all()


def test_a_stray_loop_that_costs_for_ever_spoils_no_other_state():
    rows = ROWS.assign(r=ROWS.r - 9, terminated=ROWS.sp == 10)
    stray = pd.DataFrame({"s": [98, 98, 99], "a": [0, 1, 0], "r": -1.0, "sp": [99, 10, 99], "terminated": False})
    found = estimate(rows, stray, gamma=1)
    assert_same(found, estimate(rows, gamma=1))
    assert found.estimate.sel(state=[98, 99], action=0).values.tolist() == [-np.inf] * 2
    assert np.isneginf(found.v.estimate.sel(state=[98, 99])).values.tolist() == [False, True]
    assert "state 98, 99 an action is worth −inf" in repr(found)


def test_a_range_of_costs_is_told_to_change_its_sign():
    with pytest.raises(ValueError, match=r"for costs give \(-10, 0\)"):
        estimate(ROWS.drop(columns="r").assign(cost=ROWS.r.abs()), reward_range=(0, 10))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"available": [0, 7]}, "names the action 7, but the actions are 0, 1"),
        ({"available": {3: [0]}}, "names the state 3"),
        ({"available": np.ones((2, 3), bool)}, r"needs the shape \(3, 2\)"),
        ({"available": jaxq.read_log(ROWS).visits[:2] > 0}, "every state and action"),
        ({"available": []}, "rules out every pair"),
        ({"reward_range": (0, 1)}, "the rewards go from.*Widen it"),
        ({"reward_range": (9, -9)}, "the least and the most"),
        ({"reward_range": (-np.inf, 9)}, "the least and the most"),
        ({"reward_range": 9}, "the least and the most"),
    ],
)
def test_bad_knowledge(options, message):
    with pytest.raises(ValueError, match=message):
        estimate(ROWS, **options)
