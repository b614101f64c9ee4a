from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import jaxq
from tests.support import ENGINES, awkward_mdp, plain_loop


def log_of(**columns):
    return jaxq.read_log(pd.DataFrame(columns))


@pytest.mark.parametrize("engine", ENGINES)
def test_breaks_are_counted_and_are_not_endings(engine):
    log = log_of(s=[1, 2, 1, 3], a=1, r=[1.0, 2, 3, 4], sp=[2, 3, 2, 1])
    assert (log.describe().breaks, log.terminated.any()) == (2, False)
    last = jaxq.replay(log, 0.5, 0.9, q0=5, engine=engine).last[0, 0]
    assert last.state.values.tolist() == [1, 2, 3]
    np.testing.assert_allclose(last, plain_loop(log, 0.9, lambda k, n: 0.5, 5)[-1])


def test_scattered_ids_give_a_table_of_their_number():
    ids = np.random.default_rng(0).choice(np.arange(150101, 302021), 500, replace=False)
    result = jaxq.replay(log_of(s=ids, a="go", r=1.0, sp=np.roll(ids, -1)), 0.1, 0.9)
    assert result.last.state.values.tolist() == sorted(ids)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("flags", "value"),
    [
        ({"truncated": True}, 10),
        ({"terminated": True}, 1),
        ({"done": True}, 1),
        ({"done": True, "truncated": True}, 10),
        ({"episode": range(1000)}, 10),
    ],
)
def test_only_termination_stops_bootstrapping(engine, flags, value):
    log = log_of(s=[0] * 1000, a=0, r=1, sp=0, **flags)
    assert jaxq.replay(log, 0.5, 0.9, engine=engine).last.item() == pytest.approx(value)
    assert jaxq.solve(log.to_mdp(0.9)).q.item() == pytest.approx(value)
    assert log.describe().episodes == 1000


@pytest.mark.parametrize("engine", ENGINES)
def test_one_over_visits_is_the_mean(engine):
    log = log_of(s=0, a=[0, 1, 0, 1, 0], r=[1, 9, 2, 9, 6], sp=0, terminated=True)
    assert jaxq.replay(log, jaxq.stepsizes.by_visits(), 0.9, q0=50, engine=engine).last.values.ravel() == pytest.approx(
        [3, 9]
    )


def test_thin_data_is_named_and_not_learned():
    log = log_of(s=["a", "a", "b"], a=["x", "x", "y"], r=0, sp=["b", "a", "c"])
    summary = log.describe()
    assert summary.successor_only.tolist() == ["c"]
    assert summary.seen_once.tolist() == [("b", "y")]
    assert ("a", "y") in summary.never_seen
    assert jaxq.replay(log, 0.1, 0.9).last[0, 0].notnull().values.tolist() == (log.visits > 0).values.tolist()


def read_back(log, how, folder):
    if how == "frame":
        return jaxq.read_log(log.to_dataframe())
    log.save(folder / f"log.{how}")
    return jaxq.read_log(folder / f"log.{how}")


def assert_learns_the_same(log, again):
    before, after = (jaxq.replay(rows, 0.5, 0.9).last for rows in (log, again))
    xr.testing.assert_equal(before, after.reindex_like(before))
    assert after.notnull().any()


@pytest.mark.parametrize("how", ["csv", "parquet", "frame"])
def test_a_saved_trajectory_keeps_its_unavailable_actions(how, tmp_path):
    mdp = awkward_mdp(3)
    assert not mdp.available.all()
    costly = replace(mdp, reward=-np.abs(mdp.reward))
    log = jaxq.trajectory(jaxq.simulate(costly, 0.5, 2000))
    again = read_back(log, how, tmp_path)
    assert_learns_the_same(log, again)
    pd.testing.assert_frame_equal(*(jaxq.estimate(rows, 0.9).to_dataframe() for rows in (log, again)))


@pytest.mark.parametrize("how", ["csv", "parquet", "frame"])
@pytest.mark.parametrize(
    "actions",
    [
        [-1, 2, 10],
        [1e-5, 0.5, 2.0],
        ["7", "8", "007"],
        ["=1+1", "-x", "@y"],
        ['a, "b"', "c;d|e\tf", "größer\n[ ]"],
    ],
    ids=str,
)
def test_actions_never_taken_and_states_never_left_are_saved(actions, how, tmp_path):
    """The last action is never taken, and state 2 is only a successor."""
    available, never = np.array([[1, 0, 0], [0, 1, 1], [1, 1, 0]], bool), np.zeros(5, bool)
    state, next_state = [0, 0, 1, 0, 1], [0, 1, 0, 1, 2]
    log = jaxq.Log(state, state, -np.ones(5), next_state, never, never, range(3), actions, available)
    again = read_back(log, how, tmp_path)
    order = again.actions.astype(str).get_indexer(log.actions.astype(str))
    assert sorted(order) == [0, 1, 2]
    assert again.available[:, order].tolist() == available.tolist()
    after = jaxq.replay(again, 0.5, 0.9).last.values[..., order]
    assert np.isfinite(after).sum() == 2
    np.testing.assert_array_equal(after, jaxq.replay(log, 0.5, 0.9).last)


def test_actions_are_listed_only_where_the_rows_would_lose_them(tmp_path):
    line = jaxq.envs.gridworld_1x3()
    assert "actions_in_state" not in jaxq.trajectory(jaxq.simulate(line, 0.1, 100)).to_dataframe()
    one_sided = jaxq.Log(
        [0, 0], [0, 0], [-1, -1], [0, 0], [0, 0], [0, 0], [0], ["left", "right"], np.ones((1, 2), bool)
    )
    again = read_back(one_sided, "csv", tmp_path)
    assert (again.actions.tolist(), again.available.tolist()) == (["left", "right"], [[True, True]])
    assert_learns_the_same(one_sided, again)


@pytest.mark.parametrize(
    ("own", "following", "message"),
    [
        (["[0]", "[0, 1]"], ["", ""], r"row 1, column 'actions_in_state'.*state 0 has \[0\]"),
        (["[0]", ""], ["[0, 1]", ""], r"row 0, column 'actions_in_next_state'.*state 0 has \[0\]"),
        (["[1]", "[1]"], ["", ""], "row 0, column 'a'.*not among the actions listed"),
        (["[0]", "0;1"], ["", ""], "row 1.*as JSON"),
        (["[1, 0, 1]", ""], ["", ""], "row 0.*each available action once"),
        (["[0]", "[0]"], ["", "[]"], "row 1.*needs an action"),
    ],
)
def test_lists_of_actions_must_agree(own, following, message):
    with pytest.raises(ValueError, match=message):
        log_of(s=0, a=0, r=0, sp=0, actions_in_state=own, actions_in_next_state=following)


def test_lists_of_actions_may_be_sparse_and_in_any_order():
    lists = {"actions_in_state": ["[2, 0]", None, (0, 2)], "actions_in_next_state": ["", "[]", ""]}
    log = log_of(s=0, a=[0, 2, 0], r=0, sp=[0, 1, 0], done=[0, 1, 0], **lists)
    assert log.actions.tolist() == [0, 2]
    assert log.available.all()
    assert log_of(s=0, a=[0], r=0, sp=0, actions_in_state=None).available is None
