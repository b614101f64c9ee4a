"""What the columns of a log or a model can say, and that none is dropped in silence."""

import warnings

import gymnasium
import numpy as np
import pandas as pd
import pytest

import jaxq

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

ROWS = pd.DataFrame({"s": 0, "a": 0, "r": [0.0, 4], "sp": 0})


def rows_of(log):
    return [tuple(row) for row in log.to_dataframe().iloc[:, :6].values]


@pytest.mark.parametrize("name", ["is_terminal", "is_done", "absorbing", "Ended"])
def test_other_names_for_an_ending(name):
    assert jaxq.read_log(ROWS.assign(**{name: [0, 1]})).terminated.tolist() == [False, True]
    assert jaxq.read_mdp(ROWS.assign(p=0.5, **{name: [0, 1]}), 0.9).terminated.tolist() == [False, True]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"dose": 1, "finished": 1}, "not used: 'dose', 'finished'"),
        ({"terminated": 0, "absorbing": 1}, "not used: 'absorbing'"),
        ({"cost": 1}, "not used: 'cost'"),
        ({"ended": ["May", "June"]}, "'ended' is not used as the done.*'May'"),
        ({"weight": ["heavy", None]}, "'weight' is not used as the weight.*no numbers"),
        ({"unit": None}, "'unit' is not used as the unit: it is empty"),
        ({"unit": "kg"}, "'unit' is not used as the unit"),
        ({"": ["note", None], "done": 0}, "not used: 'number 5'"),
    ],
)
def test_a_column_that_is_not_used_is_named(more, message, tmp_path):
    ROWS.assign(**more).to_csv(tmp_path / "rows.csv", index=False)
    with pytest.warns(UserWarning, match=message):
        log = jaxq.read_log(tmp_path / "rows.csv")
    pd.testing.assert_frame_equal(log.to_dataframe(), jaxq.read_log(ROWS).to_dataframe())


def test_a_count_stands_for_so_many_rows(tmp_path):
    rows = pd.DataFrame({"s": 0, "a": 0, "r": [0, 4, 99], "sp": 0, "done": 1, "count": [6, 2, 0]})
    log = jaxq.read_log(rows, {"count": "count"})
    assert (log.visits.item(), jaxq.solve(log.to_mdp(0.9)).q.item()) == (8, 1)
    assert "stand for 8 transitions" in repr(log)
    assert jaxq.replay(log, 1.0, 0.9, at=range(1, 9)).last_at.values.ravel().tolist() == [0, 0, 4, 0, 0, 0, 4, 0]
    log.save(tmp_path / "log.csv")
    assert jaxq.read_log(tmp_path / "log.csv").weight.tolist() == [6, 2]


def test_replay_repeats_a_row_by_its_count():
    log = jaxq.read_log(ROWS.assign(done=1, count=[3, 1]), {"count": "count"})
    assert jaxq.replay(log, jaxq.stepsizes.by_visits(), 0.9).last.item() == pytest.approx(1)


def test_fractional_weights_are_relative():
    log = jaxq.read_log(ROWS.assign(weight=[1500.75, 500.25]), {"weight": "weight"})
    assert log.to_mdp(0.9).probability == pytest.approx([0.75, 0.25])
    assert log.visits.item() == pytest.approx(4**2 / (3**2 + 1))
    with pytest.raises(ValueError, match="not whole numbers"):
        jaxq.replay(log, 0.1, 0.9)
    with warnings.catch_warnings(action="error"):
        assert jaxq.read_log(ROWS.assign(weight=70), {"weight": None}).weight is None
    with pytest.raises(ValueError, match=r"row 1, column 'w'.*at least 0"):
        jaxq.read_log(ROWS.assign(w=[1, -1]), {"weight": "w"})


def test_a_cost_is_minimised(tmp_path):
    rows = pd.DataFrame({"s": 0, "a": ["dear", "cheap"], "cost": [5, 1], "sp": 0})
    np.savez(tmp_path / "m.npz", P=np.ones((1, 2, 1)), cost=[[5, 1]], actions=["dear", "cheap"])
    fees = jaxq.read_log(rows.rename(columns={"cost": "fee"}), {"cost": "fee"})
    models = jaxq.read_mdp(rows.assign(p=1), 0.5), jaxq.read_mdp(tmp_path / "m.npz", 0.5)
    for mdp in (jaxq.read_log(rows).to_mdp(0.5), fees.to_mdp(0.5), *models):
        assert (jaxq.solve(mdp).policy.item(), jaxq.solve(mdp).v.item()) == ("cheap", -2)
    with pytest.warns(UserWarning, match="'cost' is read as a reward, and so is maximised"):
        assert jaxq.read_log(rows, {"reward": "cost"}).reward.tolist() == [5, 1]


def test_an_array_that_is_not_used_is_named(tmp_path):
    np.savez(tmp_path / "m.npz", P=np.ones((1, 2, 1)), R=[0], mask=[[True, False]])
    with pytest.warns(UserWarning, match="not used: 'mask'"):
        jaxq.read_mdp(tmp_path / "m.npz", 0.9)


def test_units_may_take_turns():
    rows = pd.DataFrame({"patient": ["bo", "al", "bo", "al"], "s": [0, 5, 1, 7], "a": 0, "r": 0, "sp": [1, 6, 0, 5]})
    log = jaxq.read_log(rows.assign(done=[0, 0, 1, 0]), {"unit": "patient"})
    assert (log.unit.tolist(), log.breaks.tolist()) == ([1, 0, 1, 0], [False, True, False, False])
    assert (log.describe().units, log.describe().episodes) == (2, 2)
    with pytest.raises(ValueError, match="row 1, column 'patient' is empty"):
        jaxq.read_log(rows.assign(patient=["bo", "", "bo", "al"]), {"unit": "patient"})


def test_the_episode_may_be_the_unit():
    log = jaxq.read_log(ROWS.assign(episode=[7, 8]), {"unit": "episode"})
    assert (log.unit.tolist(), log.truncated.tolist()) == ([0, 1], [True, False])


def test_a_goal_can_be_declared():
    rows = pd.DataFrame({"s": [0, 1, 2, 0], "a": 0, "r": [0, 1, 0, 0], "sp": [1, 2, 0, 1]})
    with pytest.warns(UserWarning, match="rows that leave terminal state 2"):
        log = jaxq.read_log(rows, terminal="2")
    assert jaxq.solve(log.to_mdp(0.9)).v.values.tolist() == [0.9, 1, 0]
    with pytest.raises(ValueError, match="terminal names 3"):
        jaxq.read_log(rows, terminal=[3])


def test_a_state_may_have_several_columns():
    rows = pd.DataFrame({"x": [10, 2], "y": ["b", "a"], "a": 0, "r": 0, "x2": [2.0, 10], "y2": ["a", None]})
    columns = {"state": ["x", "y"], "next_state": ["x2", "y2"]}
    log = jaxq.read_log(rows.assign(done=[0, 1]), columns)
    assert (log.states.tolist(), log.next_state.tolist()) == (["(2, 'a')", "(10, 'b')"], [0, 0])
    with pytest.raises(ValueError, match="row 1, column 'y2' is empty"):
        jaxq.read_log(rows, columns)


PANEL = """customer,month,plan,usage,action,reward,done
bo,{1},paid,2,call,5,0
al,{2},free,1,wait,,
al,{0},free,1,call,1,0
bo,{2},paid,1,wait,6,1
al,{1},paid,1,wait,2,0
bo,{0},free,2,wait,4,0
"""
COLUMNS = {"unit": "customer", "time": "month", "state": ["plan", "usage"]}


@pytest.fixture
def panel(tmp_path):
    def read(*times, **options):
        (tmp_path / "panel.csv").write_text(PANEL.format(*times))
        return jaxq.read_log(tmp_path / "panel.csv", COLUMNS, **{"panel": True} | options)

    return read


@pytest.mark.parametrize(
    "times",
    [
        (9, 10, 11),
        ("2023-12-01", "2024-01-01", "2024-02-01"),
        ("31.12.2023", "01.01.2024", "02.01.2024"),
        ("12/31/2023", "1/1/2024", "1/2/2024"),
    ],
)
def test_a_panel_takes_the_next_state_from_the_units_next_row(times, panel):
    log = panel(*times)
    assert rows_of(log) == [
        ("('free', 1)", "call", 1, "('paid', 1)", False, False),
        ("('paid', 1)", "wait", 2, "('free', 1)", False, True),
        ("('free', 2)", "wait", 4, "('paid', 2)", False, False),
        ("('paid', 2)", "call", 5, "('paid', 1)", False, False),
        ("('paid', 1)", "wait", 6, "('paid', 1)", True, False),
    ]
    assert log.unit.tolist() == [0, 0, 1, 1, 1]


def test_a_panel_may_be_indexed_by_unit_and_time(panel, tmp_path):
    expected = rows_of(panel(1, 2, 3))
    rows = pd.read_csv(tmp_path / "panel.csv", index_col=["customer", "month"])
    assert rows_of(jaxq.read_log(rows, COLUMNS, panel=True)) == expected


def test_a_panel_can_end_on_a_row_of_arrival():
    rows = pd.DataFrame({"s": [0, 9, 0, 1], "a": ["go", None, "go", "go"], "r": [1, None, 2, 3]})
    expected = [(0, "go", 1, 9, True, False), (0, "go", 2, 1, False, True)]
    assert rows_of(jaxq.read_log(rows, panel=True, terminal=[9])) == expected
    assert rows_of(jaxq.read_log(rows.assign(done=[0, 1, 0, 0]), panel=True)) == expected


def test_faults_in_a_panel_are_named(panel):
    with pytest.raises(ValueError, match="same unit and time"):
        panel(1, 2, 2)
    with pytest.raises(ValueError, match="day or the month could come first"):
        panel("01/01/2024", "02/01/2024", "01/02/2024")
    with pytest.raises(ValueError, match=r"holds 'late'.*year first"):
        panel("early", "late", "later")
    with pytest.warns(UserWarning, match="2 steps in 'month' took longer than usual, the first after row 6"):
        panel(1, 2, 9)
    with pytest.raises(ValueError, match="pass panel=True"):
        panel(1, 2, 3, panel=False)


def vector_rows(count, lake, mode="NextStep"):
    options = {"desc": [lake], "is_slippery": False, "max_episode_steps": 10}
    envs = gymnasium.make_vec("FrozenLake-v1", count, "sync", {"autoreset_mode": mode}, **options)
    (state, _), rng, rows = envs.reset(seed=0), np.random.default_rng(0), []
    for action in rng.integers(4, size=(1500 // count, count)):
        next_state, reward, terminated, truncated, _ = envs.step(action)
        rows += zip(state, action, reward, next_state, terminated, truncated, strict=True)
        state = next_state
    return pd.DataFrame(rows, columns=["s", "a", "r", "sp", "terminated", "truncated"])


@pytest.mark.parametrize(("count", "joined"), [(1, False), (3, False), (3, True)])
def test_the_resets_of_a_vector_environment_are_no_moves(count, joined):
    def start_value(log):
        return jaxq.solve(log.to_mdp(0.9)).v.values[0]

    rows = vector_rows(count, "SFFG")
    rows = pd.concat([rows[first::count] for first in range(count)]) if joined else rows
    with pytest.warns(UserWarning, match="after endings that are resets"):
        assert start_value(jaxq.read_log(rows)) == pytest.approx(0.81)
    assert start_value(jaxq.read_log(rows, autoreset=True, terminal=3)) == pytest.approx(0.81)
    assert start_value(jaxq.read_log(rows, autoreset=False)) < 0.8


def test_real_moves_are_not_taken_for_resets():
    assert len(jaxq.read_log(rows := vector_rows(3, "SFFG", "SameStep"))) == len(rows)
    # One long walk, cut into episodes that carry on from each other.
    walk = np.cumsum(np.random.default_rng(0).choice([-1, 1], 1001)) % 5
    rows = pd.DataFrame({"s": walk[:-1], "a": 0, "r": 0, "sp": walk[1:], "episode": np.arange(1000) // 10})
    assert len(jaxq.read_log(rows)) == 1000
    with pytest.raises(ValueError, match="Leave autoreset out"):
        jaxq.read_log(rows.assign(r=1), autoreset=True)
