"""What a log does not show: the value of a state that no row leaves, and where shuffled episodes start."""

import numpy as np
import pandas as pd
import pytest

import jaxq
from tests.inference.walks import table

pytestmark = pytest.mark.filterwarnings("ignore:The greedy", "ignore:Neighbouring")

COSTS = table(("a", "stay", -1, "a", 0, 200), ("a", "roam", -1, "a", 0, 190), ("a", "roam", -1, "lost", 0, 10))


def test_a_model_needs_to_be_told_what_a_state_is_worth_that_no_row_leaves():
    with pytest.raises(ValueError, match=r"State lost is seen only as a successor.*terminal=.*unknown_value="):
        COSTS.to_mdp(0.9)
    assert jaxq.solve(COSTS.to_mdp(0.9, unknown_value=-10)).v[0] == pytest.approx(-10)
    assert jaxq.solve(COSTS.to_mdp(0.9, terminal="lost")).v[0] == pytest.approx(-1 / (1 - 0.9 * 0.95))


def test_a_state_that_no_row_leaves_is_no_haven():
    found = jaxq.estimate(COSTS, 0.9)
    assert found.estimate.sel(state="a", action="roam").isnull()
    assert found.reason.sel(state="a", action="roam") == "depends on a state that no row leaves"
    assert not (found.estimate > -10 + 1e-9).any() and found.policy[0] != "roam"
    assert jaxq.evaluate(COSTS, "roam", 0.9).reason == "the policy leaves the data"
    assert np.isnan(jaxq.evaluate(COSTS, "roam", 0.9).estimate)
    assert jaxq.recommend(COSTS, 0.9).changed.empty


@pytest.mark.parametrize("method", ["plug_in", "bootstrap"])
def test_nor_is_it_one_for_the_intervals_of_a_replay(method):
    found = jaxq.confidence_interval(jaxq.replay(COSTS, 0.1, 0.9, q0=-1), method=method)
    assert not (found.estimate > -10 + 1e-9).any() and not found.reliable.any()


def test_nor_is_a_state_whose_actions_are_all_ruled_out():
    log = table(("a", "stay", -1, "a", 0, 50), ("a", "roam", -1, "b", 0, 50), ("b", "back", -1, "a", 0, 50))
    assert not (jaxq.estimate(log, 0.9, available=["stay", "roam"]).estimate > -10 + 1e-9).any()


@pytest.mark.parametrize("offset", [-100, 100])
def test_one_last_row_that_leads_outside_spoils_nothing(offset):
    rows = pd.DataFrame({"s": "a", "a": "go", "r": offset + np.tile([-5, 5], 2000), "sp": ["a"] * 3999 + ["lost"]})
    assert jaxq.estimate(jaxq.read_log(rows), 0.9).estimate[0].item() == pytest.approx(10 * offset)


def test_without_a_discount_a_state_that_no_row_leaves_is_no_ending():
    with pytest.raises(ValueError, match=r"episodes must end.*terminal="):
        jaxq.estimate(COSTS, 1)


def episodes():
    """They start in a or b, and pay 1 at each step of a → b → end."""
    whole, short = [("a", "go", 1, "b", 0), ("b", "go", 1, "end", 1)], [("b", "go", 1, "end", 1)]
    return pd.DataFrame((whole * 3 + short) * 100, columns=["s", "a", "r", "sp", "done"])


def test_episodes_start_where_they_did_however_the_rows_are_kept():
    rows = episodes()
    expected = jaxq.evaluate(jaxq.read_log(rows), None, 1)
    counted = jaxq.read_log(rows.value_counts().reset_index(), {"count": "count"})
    for log in (jaxq.read_log(rows.sort_values("s")), counted):
        found = jaxq.evaluate(log, None, 1)
        assert (found.estimate, log.to_mdp(1).start[0]) == pytest.approx((1.75, 0.75))
        assert found.upper - found.lower == pytest.approx(expected.upper - expected.lower, rel=0.05)


def test_rows_that_make_no_whole_episodes_show_no_starts():
    log = jaxq.read_log(episodes().sort_values("s")[:400])
    assert jaxq.evaluate(log, None, 1).reason == "the log does not show where episodes start"
    assert jaxq.evaluate(log, None, 1, start="a").estimate == pytest.approx(2)


def test_a_recommendation_gives_no_number_that_rests_on_a_state_that_no_row_leaves():
    rows = [("a", "mail", 1, "end", 1, 500), ("a", "call", 9, "end", 1, 400), ("a", "call", 5, "lost", 0, 100)]
    found = jaxq.recommend(table(*rows), 0.9)
    assert list(found.changed) == ["a"] and not found.gain_shown
    for part in (found.value, found.logged, found.gain):
        assert np.isnan([part.estimate, part.lower, part.upper]).all() and part.reason == "the policy leaves the data"
    assert np.isnan(found.table[["difference", "lower", "upper"]].to_numpy()).all()
    assert "nan" not in repr(found) and "lost" in repr(found)
