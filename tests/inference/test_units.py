"""Logs whose rows have units or weights."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxq
from tests.inference.logs import bandit, random_rows
from tests.inference.walks import customers, log_of

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.filterwarnings("ignore:The greedy")]

ROWS = random_rows(0).assign(r=lambda rows: rows.r + rows.a)  # so that no actions tie
LOG = jaxq.read_log(ROWS)
UNIT = np.arange(len(LOG)) // 60
PANEL = replace(LOG, reward=LOG.reward + 0.4 * np.random.default_rng(0).normal(size=20)[UNIT], unit=UNIT)


def test_a_mean_of_equal_units_gets_the_t_interval_of_their_means():
    rng = np.random.default_rng(0)
    rewards = rng.normal(size=(10, 1)) + rng.normal(size=(10, 5000))
    found = jaxq.estimate(replace(bandit(rewards.ravel()), unit=np.repeat(np.arange(10), 5000)), 0.9)
    expected = stats.ttest_1samp(rewards.mean(1), 0).confidence_interval()
    assert_allclose([found.lower.item(), found.upper.item()], expected, atol=1e-4)
    assert found.reliable.item()


@pytest.mark.parametrize("of", ["q", "v", "difference"])
def test_clustered_errors_are_the_jackknifes(of):
    def intervals(log, level=0.95):
        return jaxq.confidence_interval(jaxq.replay(log, 0.1, 0.9), level, of=of)

    def solved(kept):
        q = jaxq.solve(jaxq.read_log(ROWS.assign(r=PANEL.reward)[kept]).to_mdp(0.9)).q.values
        return {"q": q, "v": q.max(1), "difference": q[:, 1] - q[:, 0]}[of]

    jackknife = np.sqrt(19) * np.std([solved(unit != UNIT) for unit in range(20)], axis=0)
    found = intervals(PANEL, 0.5)
    half = (found.upper - found.estimate).values[0, 0]
    half = half[:, 1, 0] if of == "difference" else half
    # The jackknife is a little larger, and the allowance for unseen outcomes adds a little.
    assert_allclose(half / stats.t.ppf(0.75, 17), jackknife, rtol=0.1)


def test_a_unit_for_each_row_changes_nothing():
    found, plain = jaxq.estimate(replace(LOG, unit=np.arange(len(LOG))), 0.9), jaxq.estimate(LOG, 0.9)
    assert_allclose(found.lower, plain.lower, equal_nan=False)
    assert found.reliable.all()


@pytest.mark.parametrize("units", [1, 3])
def test_few_units_are_not_reliable(units):
    found = jaxq.estimate(replace(LOG, unit=UNIT % units), 0.9)
    assert (found.reason == "rests on few units").all()
    assert (found.lower < found.estimate).all()
    assert len(found.undecided) == 3


def test_dependence_is_reported_where_no_unit_is_named():
    with pytest.warns(UserWarning, match="depend on each other.*unit"):
        found = jaxq.estimate(replace(PANEL, unit=None), 0.9)
    assert (found.reason == "rows depend on each other").all()
    assert jaxq.estimate(PANEL, 0.9).reliable.all()


@pytest.mark.parametrize("ends", [False, True])
def test_evaluations_and_recommendations_report_dependence_too(ends):
    unnamed = replace(PANEL, unit=None, terminated=np.full(len(LOG), ends))
    with pytest.warns(UserWarning, match="depend on each other.*unit"):
        assert jaxq.evaluate(unnamed, None, 0.9).reason == "rows depend on each other"
    with pytest.warns(UserWarning, match="depend on each other.*unit"):
        found = jaxq.recommend(unnamed, 0.9)
    assert found.gain.lower > 0 and not found.gain_shown and "name that column as the unit" in repr(found)
    assert jaxq.recommend(replace(unnamed, reward=LOG.reward), 0.9).gain_shown


def test_an_evaluation_needs_no_unit_where_each_unit_is_one_episode():
    assert jaxq.evaluate(log_of(customers(0, lasting=1), unit=None), None, 0.9).reliable


@pytest.mark.parametrize("units", [7, 50])
def test_dependence_is_found_in_a_panel_that_is_sorted_by_time(units):
    def by_time(lasting):
        rows = customers(0, units, steps=100, lasting=lasting)
        return log_of({name: column.reshape(units, -1).T.ravel() for name, column in rows.items()}, unit=None)

    with pytest.warns(UserWarning, match="depend on each other"):
        assert not jaxq.estimate(by_time(0.5), 0.9).reliable.any()
    assert jaxq.estimate(by_time(0), 0.9).reliable.all()


def test_a_clear_lead_among_few_units_needs_the_visits_of_more_units():
    rewards, unit = np.tile([0.0, 1, 1, 0], 100), np.arange(800) % 4
    found = jaxq.estimate(replace(bandit(rewards, rewards + 100), unit=unit // 2), 0.9)
    assert found.data_needed(0).more.tolist() == [1200] * 2  # six more units like those two
    assert jaxq.estimate(
        replace(bandit(*np.tile([rewards, rewards + 100], 4)), unit=np.arange(3200) % 8), 0.9
    ).undecided.empty


def test_slow_mixing_and_sorting_are_not_taken_for_dependence():
    rng = np.random.default_rng(0)
    state = np.cumsum(rng.random(20_001) < 0.01) % 2
    sticky = pd.DataFrame({"s": state[:-1], "a": 0, "r": 5 * state[:-1] + rng.normal(size=20_000), "sp": state[1:]})
    for rows in (sticky, ROWS.sort_values(["s", "a", "r"])):
        assert jaxq.estimate(jaxq.read_log(rows), 0.9).reliable.all()


@pytest.mark.parametrize(("method", "units"), [("plug_in", False), ("plug_in", True), ("bootstrap", False)])
def test_a_weight_counts_as_that_many_rows(method, units):
    weight = 1 + np.arange(len(LOG)) % 3
    copies = np.random.default_rng(0).permutation(np.repeat(np.arange(len(LOG)), weight))
    weighted, repeated = replace(LOG, weight=weight), jaxq.read_log(ROWS.iloc[copies])
    if units:
        weighted, repeated = replace(weighted, unit=UNIT), replace(repeated, unit=UNIT[copies])
    found, expected = (
        jaxq.confidence_interval(jaxq.replay(log, 0.1, 0.9), method=method) for log in (weighted, repeated)
    )
    assert_allclose(found.lower, expected.lower, equal_nan=False)


@pytest.mark.parametrize("method", ["bootstrap", "batch_means", "batch_means_rr", "random_scaling"])
def test_methods_that_cannot_cluster_refuse(method):
    with pytest.raises(ValueError, match=f"{method} cannot allow for the log's units.*plug_in"):
        jaxq.confidence_interval(jaxq.replay(PANEL, 0.1, 0.9), method=method)


def widths(log):
    found, value = jaxq.estimate(log, 0.9), jaxq.evaluate(log, 1, 0.9)
    gain = jaxq.recommend(log, 0.9).gain
    return [*(found.upper - found.lower).values.flat, value.upper - value.lower, gain.upper - gain.lower]


@pytest.mark.parametrize("weight", [34, 34.5, 0.01])
def test_equal_weights_are_no_weights(weight):
    log = jaxq.read_log(ROWS.assign(weight=weight), {"weight": "weight"})
    assert_allclose(widths(log), widths(LOG), equal_nan=False)


def test_whole_weights_are_no_counts():
    weight = 30 + np.arange(len(ROWS)) % 9
    whole, halved = (jaxq.read_log(ROWS.assign(w=w), {"weight": "w"}) for w in (weight, weight / 2))
    assert_allclose(widths(whole), widths(halved), equal_nan=False)
    assert_allclose(widths(replace(LOG, weight=weight / 2)), widths(whole), equal_nan=False)


def test_a_weighted_mean_gets_the_sandwich_error_whatever_other_pairs_weigh():
    rng = np.random.default_rng(0)
    reward = rng.normal(size=4000)
    weight = 100 * (0.2 + np.abs(reward))
    log = replace(bandit(reward, rng.normal(-9, 1, 400_000)), weight=np.append(weight, np.ones(400_000)))
    found, mean = jaxq.estimate(log, 0.9), np.average(reward, weights=weight)
    error = np.linalg.norm(weight * (reward - mean)) / weight.sum()
    assert found.upper[0, 0].item() - mean == pytest.approx(1.96 * error, rel=0.02)


@pytest.mark.parametrize(
    "roles",
    [
        {"unit": np.random.default_rng(1).integers(2, size=len(LOG))},
        {"unit": np.random.default_rng(1).integers(40, size=len(LOG))},
        {"unit": np.arange(len(LOG))},
        {"unit": None, "weight": 1 + np.arange(len(LOG)) % 2},
        {"unit": None, "weight": 0.5 + np.arange(len(LOG)) % 2},
    ],
    ids=["mg or ml", "doses", "a unit a row", "counts", "weights"],
)
def test_dependence_is_found_whatever_the_roles(roles):
    log = replace(PANEL, reward=LOG.reward + np.random.default_rng(0).normal(size=20)[UNIT], **roles)
    with pytest.warns(UserWarning, match="depend on each other"):
        assert not jaxq.evaluate(log, None, 0.9).reliable
    with pytest.warns(UserWarning, match="depend on each other"):
        assert not jaxq.estimate(log, 0.9).reliable.any()
    with pytest.warns(UserWarning, match="depend on each other"):
        assert not jaxq.recommend(log, 0.9).gain_shown


@pytest.mark.parametrize("units", [8, 12, 50])
def test_dependence_within_units_is_no_cause_for_alarm(units):
    for seed in range(5):
        rows = customers(seed, units, steps=200, lasting=seed % 2)
        drift = np.random.default_rng(seed).normal(size=units * 20).repeat(10)
        rows["reward"] += drift
        by_time = {name: column.reshape(units, -1).T.ravel() for name, column in rows.items()}
        for order in (rows, by_time):
            assert "depend on" not in repr(jaxq.evaluate(log_of(order), None, 0.9))


def test_a_column_of_mg_and_ml_is_no_unit():
    rows = pd.DataFrame(customers(0, lasting=1)).drop(columns="unit")
    with pytest.warns(UserWarning, match="'unit' is not used as the unit"):
        log = jaxq.read_log(rows.assign(unit=np.random.default_rng(0).choice(["mg", "ml"], len(rows))))
    assert jaxq.evaluate(log, None, 0.9) == jaxq.evaluate(jaxq.read_log(rows), None, 0.9)
