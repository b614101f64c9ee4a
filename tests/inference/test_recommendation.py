import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import jaxq
from tests.inference.walks import GAMMA, MOVES, REWARDS, UNIFORM, customers, exact_q, exact_value, log_of, table

NO_EFFECT = {"moves": MOVES[:, [0, 0, 0]], "rewards": REWARDS[:, [0, 0, 0]]}


def paying(state, action, mean, rows):
    """Rows that end an episode, and pay one more or one less than `mean`."""
    return [(state, action, mean + noise, "end", 1, rows // 2) for noise in (-1, 1)]


@pytest.fixture(scope="module")
def shop():
    rows = [
        *paying("=new", "mail", 1, 600),
        *paying("=new", "@call", 4, 400),
        *paying("$5 or $6", "mail", 3, 300),
        *paying("$5 or $6", "@call", 1, 200),
        *paying("same", "mail", 2, 1200),
        *paying("same", "@call", 2, 800),
        *paying("rare", "mail", 0, 100),
        *paying("rare", "@call", 9, 4),
    ]
    return jaxq.recommend(table(*rows), 1)


@pytest.fixture(scope="module")
def repeated():
    return [jaxq.recommend(log_of(customers(seed, units=120, steps=20, lasting=0.3)), GAMMA) for seed in range(80)]


def test_it_departs_only_where_the_log_supports_it(shop):
    assert sorted(shop.changed) == ["$5 or $6", "=new"]
    calls = shop.policy.sel(action="@call").to_series()
    assert calls.drop("end").to_dict() == pytest.approx({"=new": 1, "$5 or $6": 0, "same": 0.4, "rare": 4 / 104})
    np.testing.assert_allclose(shop.policy.values.sum(1), 1)
    assert shop.gain_shown and shop.gain.lower < (600 * 3 + 200 * 2) / 3604 < shop.gain.upper
    assert shop.gain.estimate == pytest.approx(shop.value.estimate - shop.logged.estimate)


def test_the_table_sets_each_change_against_the_most_usual_other_action(shop):
    assert shop.table[["state", "usual", "visits"]].values.tolist() == [
        ["=new", "mail", 1000],
        ["$5 or $6", "mail", 500],
        ["same", "mail", 2000],
        ["rare", "mail", 104],
    ]
    changed = shop.table[shop.table.changed]
    assert changed[["recommended", "against"]].values.tolist() == [["@call", "mail"], ["mail", "@call"]]
    assert ((changed.lower < [3, 2]) & (changed.upper > [3, 2])).all()
    two_sample = 1.97 * np.sqrt([1 / 300 + 1 / 200, 1 / 150 + 1 / 100])  # on half the rows
    np.testing.assert_allclose(changed.upper - changed.difference, two_sample, rtol=0.2)


def test_it_prints_as_a_decision_table(shop):
    lines = [" ".join(line.split()) for line in repr(shop).splitlines()]
    assert lines[0].endswith("in 2 of 4 states, and a gain is shown.")
    assert lines[-5] == "state usual action recommended action difference 95% interval visits"
    assert "over @call" in lines[-3] and "over" not in lines[-4]
    assert lines[-2] == "same mail as logged 2,000"
    assert "3 more states" in shop.to_string(1)


def test_the_csv_keeps_text_as_text(shop, tmp_path):
    shop.to_csv(tmp_path / "decisions.csv")
    stored = pd.read_csv(tmp_path / "decisions.csv")
    assert (stored.state[0], stored.recommended[0], stored.against[1]) == ("'=new", "'@call", "'@call")
    np.testing.assert_allclose(stored.lower, shop.table.lower)


def test_the_plot_shows_the_table(shop):
    ax = jaxq.plots.decisions(shop, Figure().subplots())
    assert [label.get_text() for label in ax.get_yticklabels()] == [
        "=new: @call over mail",
        r"\$5 or \$6: mail over @call",
    ]
    np.testing.assert_array_equal(
        np.array(ax.collections[0].get_segments())[..., 0], shop.table[["lower", "upper"]][:2]
    )
    assert len(jaxq.plots.decisions(shop, Figure().subplots(), most=1).get_yticks()) == 1


def test_a_small_log_shows_no_gain():
    found = jaxq.recommend(log_of(customers(0, units=10, steps=5)), GAMMA)
    assert (found.gain_shown, len(found.changed), found.gain.lower, found.gain.upper) == (False, 0, 0, 0)
    assert repr(found).startswith("No gain is shown")
    assert jaxq.plots.decisions(found, Figure().subplots()).texts[0].get_text().startswith("No gain is shown")


@pytest.mark.parametrize(
    ("units", "steps", "reason"),
    [(1, 1, "the policy leaves the data"), (1, 300, "rests on few units"), (2, 300, "rests on few units")],
)
def test_a_log_of_too_few_units_says_so(units, steps, reason):
    found = jaxq.recommend(log_of(customers(0, units=units, steps=steps)), GAMMA)
    assert (found.gain_shown, found.value.reason) == (False, reason)


def test_with_enough_data_it_is_optimal_even_if_that_takes_several_changes_together():
    """Only going right three times pays more than stopping, and a uniform policy rarely does."""
    stops = [row for state in "abc" for row in paying(state, "stop", 1 if state != "c" else -5, 400)]
    log = table(*stops, ("a", "on", 0, "b", 0, 400), ("b", "on", 0, "c", 0, 400), *paying("c", "on", 2, 400))
    found = jaxq.recommend(log, 1, start="a")
    assert found.table.recommended.tolist() == ["on"] * 3
    assert found.value.lower < 2 < found.value.upper


def test_one_half_chooses_and_the_other_judges():
    log = log_of(customers(1, units=30, steps=120))
    found = jaxq.recommend(log, GAMMA)
    # A unit is in the half that chooses if its rewards do not move the logged behaviour's value.
    raised = (jaxq.recommend(replace(log, reward=log.reward + (log.unit == unit)), GAMMA) for unit in range(30))
    chooses = np.array([each.logged == found.logged for each in raised])[log.unit]
    assert chooses.mean() == 0.5
    misjudged = jaxq.recommend(replace(log, reward=np.where(chooses, log.reward, -log.reward)), GAMMA)
    assert len(found.changed) and misjudged.policy.equals(found.policy) and misjudged.gain.upper < 0
    doubled = jaxq.recommend(replace(log, reward=np.where(chooses, 2 * log.reward, log.reward)), GAMMA)
    assert (doubled.value, doubled.gain) == (found.value, found.gain)


@pytest.mark.slow
def test_the_value_and_the_gain_cover_and_are_not_optimistic(repeated):
    values = np.array([exact_value(found.policy.values) for found in repeated])
    assert values.mean() > exact_value(UNIFORM) + 0.5
    for name, truth in (("value", values), ("gain", values - exact_value(UNIFORM))):
        lower, estimate, upper = np.transpose(
            [(x.lower, x.estimate, x.upper) for x in (getattr(f, name) for f in repeated)]
        )
        assert np.mean((lower <= truth) & (truth <= upper)) >= 0.95 - 2.5 * np.sqrt(0.95 * 0.05 / len(truth))
        assert abs(np.mean(estimate - truth)) < 3 * np.std(estimate - truth) / np.sqrt(len(truth))
        assert np.mean(upper - estimate) < 1.35 * 1.96 * np.std(estimate - truth)


@pytest.mark.slow
def test_the_differences_cover(repeated):
    scores = []
    for found in repeated:
        q, rows = exact_q(found.policy.values), found.table[found.table.changed]
        truth = q[rows.state, rows.recommended.astype(int)] - q[rows.state, rows.against.astype(int)]
        scores += list((rows.difference - truth) / (rows.upper - rows.difference))
    assert np.mean(np.abs(scores) <= 1) >= 0.95 - 2.5 * np.sqrt(0.95 * 0.05 / len(scores))
    assert 1.96 * np.std(scores) > 0.8


def test_a_difference_carries_the_error_of_later_values():
    log = table(("a", "stop", 0, "end", 1, 4000), ("a", "on", 0, "b", 0, 4000), *paying("b", "stop", 2, 200))
    (row,) = jaxq.recommend(log, 0.5).table.dropna().itertuples()
    assert row.upper - row.difference == pytest.approx(0.5 * 1.98 / np.sqrt(100), rel=0.2)


@pytest.mark.slow
def test_where_actions_do_not_matter_it_rarely_departs():
    logs = [log_of(customers(seed, **NO_EFFECT)) for seed in range(60)]
    assert sum(len(jaxq.recommend(log, GAMMA).changed) > 0 for log in logs) <= 60 * 0.1 + 2 * np.sqrt(60 * 0.1 * 0.9)


def test_a_lasting_effect_does_not_hide_a_difference_within_units():
    rows = customers(0, steps=200, lasting=1, moves=NO_EFFECT["moves"], rewards=np.tile([0, 0, 0.3], (4, 1)))
    assert jaxq.recommend(log_of(rows), GAMMA).table.recommended.tolist() == [2] * 4


def test_units_that_keep_to_one_action_are_not_mistaken_for_evidence():
    departures = 0
    for seed in range(30):
        rows = customers(seed, units=60, lasting=1, **NO_EFFECT)
        departures += len(jaxq.recommend(log_of(rows, action=rows["unit"] % 3), GAMMA).changed) > 0
    assert departures <= 12  # it would be nearly all, if each row counted as independent


def test_counts_are_shared_between_the_halves():
    rows = pd.DataFrame([*paying("s", "a", 0, 2000), *paying("s", "b", 1, 2000)])
    found = jaxq.recommend(jaxq.read_log(rows.set_axis(["s", "a", "r", "sp", "done", "n"], axis=1), {"count": "n"}), 1)
    assert (found.table.recommended[0], found.table.visits[0]) == ("b", 4000)
    assert found.value.lower < 1 < found.value.upper
    assert found.value.upper - found.value.estimate == pytest.approx(1.96 / np.sqrt(1000), rel=0.1)


def test_a_busy_state_needs_more_rows_of_an_action_than_a_quiet_one():
    rows = [
        row
        for state, count in (("quiet", 100), ("busy", 4000))
        for row in (*paying(state, "a", 0, count), *paying(state, "b", 5, 50))
    ]
    assert jaxq.recommend(table(*rows), 1).changed.tolist() == ["quiet"]


def test_a_state_that_no_row_leaves_gets_an_available_action():
    log = log_of(customers(0), states=range(5), available=[[1, 1, 1]] * 4 + [[0, 1, 0]])
    assert jaxq.recommend(log, GAMMA).policy.values[4].tolist() == [0, 1, 0]


@pytest.mark.slow
def test_many_states_need_no_dense_matrix():
    rng, n_states, count = np.random.default_rng(0), 10_000, 30_000
    state = np.where(rng.random(count) < 0.1, 0, rng.integers(n_states, size=count))
    action = rng.integers(2, size=count)
    rows = {"state": state, "action": action, "reward": action * (state == 0) + rng.normal(size=count)}
    log = log_of(rows, range(n_states), range(2), next_state=np.roll(state, -1))
    tracemalloc.start()
    found = jaxq.recommend(log, 0.9)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < n_states**2 / 4 and found.table.recommended[0] == 1
