"""What `replay` makes of a log's units, and of what the log never shows."""

import numpy as np
import pandas as pd
import pytest

import jaxq
from jaxq import rules
from tests.support import ENGINES, assert_same_bits

ALTERNATING = pd.DataFrame(
    {
        "patient": ["b", "a", "b", "a"],
        "s": [0, 1, 2, 3],
        "a": 0,
        "r": [0, 0, 1, 5],
        "sp": [2, 3, 2, 3],
        "terminated": [False, False, True, True],
    }
)


def by_patient(rows):
    return jaxq.read_log(rows, columns={"unit": "patient"})


def own_trace(state, t, alpha):
    v, trace = state
    trace = trace.at[t.state].add(1)
    return v + alpha * (t.reward + t.discount * v[t.next_state] - v[t.state]) * trace, t.discount * trace


@pytest.mark.slow
@pytest.mark.parametrize(
    "rule", [rules.td_lambda(1), jaxq.Rule(lambda v: (v, 0 * v), own_trace, dims="state")], ids=str
)
def test_a_trace_follows_its_own_unit(rule):
    assert jaxq.replay(by_patient(ALTERNATING), 1.0, 1, rule=rule).last.values.ravel().tolist() == [1, 5, 1, 5]


@pytest.mark.slow
def test_sarsa_takes_the_next_action_of_its_own_unit():
    rng = np.random.default_rng(0)
    states = rng.integers(3, size=(41, 4))
    rows = pd.DataFrame({"patient": np.tile([7, 2, 5, 1], 40), "s": states[:-1].ravel(), "sp": states[1:].ravel()})
    rows = rows.assign(a=rng.integers(2, size=160), r=rng.normal(size=160))
    in_turn = rows.iloc[np.arange(160).reshape(40, 4).T.ravel()]
    mixed, apart = (jaxq.replay(by_patient(table), 0.5, 0.9, rule=rules.sarsa()) for table in (rows, in_turn))
    assert_same_bits(mixed, apart)
    assert_same_bits(jaxq.rerun(mixed, rule=None), jaxq.replay(jaxq.read_log(rows.drop(columns="patient")), 0.5, 0.9))


@pytest.mark.slow
def test_a_trace_ends_with_its_unit_even_if_the_next_starts_where_it_stopped():
    rows = pd.DataFrame(
        {"patient": [0, 1], "s": [0, 1], "a": 0, "r": [0, 5], "sp": [1, 1], "terminated": [False, True]}
    )
    assert jaxq.replay(by_patient(rows), 1.0, 1, rule=rules.td_lambda(1)).last.values.ravel().tolist() == [0, 5]


@pytest.mark.parametrize("engine", ENGINES)
def test_an_action_that_a_state_never_takes_is_not_maximised_over(engine):
    rows = pd.DataFrame({"s": ["x", "y"] * 1000, "a": ["stay", "other"] * 1000, "r": -1, "sp": ["x", "y"] * 1000})
    log = jaxq.read_log(rows)
    result = jaxq.replay(log, 0.5, 0.9, engine=engine)
    np.testing.assert_allclose(result.last[0, 0], jaxq.solve(log.to_mdp(0.9)).q)
    assert result.last.sel(state="x", action="stay").item() == pytest.approx(-10)
    assert result.unseen.sum() == 2


def test_a_state_that_no_row_leaves_is_no_haven():
    rows = pd.DataFrame({"s": "a", "a": ["stay", "roam"] * 500, "r": -1, "sp": ["a", "a", "a", "lost"] * 250})
    with pytest.raises(ValueError, match=r"lost is seen only as a successor.*terminal=.*q0="):
        jaxq.replay(jaxq.read_log(rows), 0.5, 0.9)
    np.testing.assert_allclose(jaxq.replay(jaxq.read_log(rows), 0.5, 0.9, q0=-10).last[0, 0, 0], -10)
    assert (jaxq.replay(jaxq.read_log(rows, terminal="lost"), 0.5, 0.9).last[0, 0, 0] > -5).all()


def test_a_short_run_is_replayed_with_all_the_actions_of_its_problem():
    result = jaxq.simulate(jaxq.envs.cliff_walking(), 0.5, 40)
    replayed = jaxq.replay(jaxq.trajectory(result), 0.5, 1.0).last
    assert 0 < replayed.count() < result.last.count()
    np.testing.assert_array_equal(replayed, result.last.where(replayed.notnull()))


@pytest.mark.parametrize("column", ["truncated", "patient"])
def test_a_checkpoint_knows_where_episodes_are_cut(column, tmp_path):
    rows = pd.DataFrame({"s": 0, "a": 0, "r": [1, 2, 3], "sp": 0, "truncated": False, "patient": 0})
    jaxq.replay(by_patient(rows), 0.5, 0.9, checkpoint=tmp_path / "c")
    with pytest.raises(ValueError, match=r"other arguments.*episodes of the log"):
        jaxq.replay(by_patient(rows.assign(**{column: [0, 1, 0]})), 0.5, 0.9, checkpoint=tmp_path / "c")


def test_a_saved_trajectory_keeps_the_actions_that_a_state_has_not_taken_yet(tmp_path):
    result = jaxq.simulate(jaxq.envs.cliff_walking(gamma=0.9), 0.5, 60)
    jaxq.trajectory(result).save(tmp_path / "log.csv")
    replayed = jaxq.replay(jaxq.read_log(tmp_path / "log.csv"), 0.5, 0.9).last
    assert replayed.notnull().sum() > 10
    np.testing.assert_array_equal(replayed, result.last.reindex_like(replayed).where(replayed.notnull()))


def test_importance_ratios_must_be_those_of_the_logs_behaviour():
    mdp = jaxq.MDP.from_arrays([[[1], [1]]], [[1, 0]], 0.9)
    log = jaxq.trajectory(jaxq.simulate(mdp, 0.1, 50_000, behaviour=[0.9, 0.1]))

    def value(behaviour):
        rule = jaxq.rules.linear_td(np.ones((1, 1)), target=[0.5, 0.5], behaviour=behaviour)
        return jaxq.replay(log, 0.01, 0.9, rule=rule).tail_average.item()

    # A reward times its ratio has sd 1/6, and the value is ten times their mean over 25,000 steps. The ratios in
    # front of the other terms at most triple that.
    assert abs(value([0.9, 0.1]) - 5) < 4 * 3 * 10 / 6 / 25_000**0.5
    with pytest.raises(ValueError, match="another behaviour than the log's"):
        value([0.5, 0.5])
