"""A panel loses no reward and no move, or says why it cannot be read."""

import numpy as np
import pandas as pd
import pytest

import jaxq

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def trial(last_action=None):
    """A drug costs 1 and cures 80%, and waiting cures 30%. A patient's last row pays 10 for a cure."""
    rows = []
    for patient in range(1000):
        action, cost, cures = ("drug", -1, 8) if patient < 500 else ("wait", 0, 3)
        cured = patient % 10 < cures
        rows += [(patient, "sick", action, cost, 0), (patient, "cured" if cured else "ill", last_action, 10 * cured, 1)]
    rows = pd.DataFrame(rows, columns=["unit", "state", "action", "reward", "done"])
    return rows.assign(unit=np.random.default_rng(0).permutation(1000)[rows.unit])


def values(log, gamma):
    return jaxq.solve(log.to_mdp(gamma)).q.to_series().dropna()


@pytest.mark.parametrize("how", ["frame", "csv", "parquet", pytest.param("xlsx", marks=pytest.mark.slow)])
@pytest.mark.parametrize("marked", ["done", "terminal"])
def test_the_reward_of_a_last_row_goes_to_the_move_that_arrived(how, marked, tmp_path):
    rows, options = (
        (trial(), {}) if marked == "done" else (trial().drop(columns="done"), {"terminal": ["cured", "ill"]})
    )
    if how != "frame":
        getattr(rows, f"to_{how.replace('xlsx', 'excel')}")(rows := tmp_path / f"trial.{how}", index=False)
    log = jaxq.read_log(rows, panel=True, **options)
    assert values(log, 1)["sick"].to_dict() == pytest.approx({"drug": 7, "wait": 3})
    assert jaxq.evaluate(log, "drug", 1).estimate == pytest.approx(7)
    assert jaxq.recommend(log, 1).table.recommended.tolist() == ["drug"]


def test_a_last_row_may_hold_a_cost_or_na_or_an_action():
    costs = trial("NA").rename(columns={"reward": "cost"})
    assert values(jaxq.read_log(costs, panel=True), 1)["sick"].to_dict() == pytest.approx({"drug": -7, "wait": -3})
    log = jaxq.read_log(trial("discharge").drop(columns="done"), panel=True, terminal=["cured", "ill"])
    assert values(log, 1)["sick"].to_dict() == pytest.approx({"drug": 7, "wait": 3})


@pytest.mark.parametrize(
    ("columns", "terminal"),
    [
        ({"s": ["sick", "cured"], "a": ["drug", None], "r": [-1, 10]}, None),
        ({"s": ["sick", "cured", "cured"], "a": "drug", "r": [-1, 0, 10]}, "cured"),
        ({"s": ["sick", "cured"], "a": ["drug", None], "r": [-1, 10], "done": 1, "unit": [1, 2]}, None),
    ],
)
def test_a_reward_that_no_move_earned_is_refused(columns, terminal):
    with pytest.raises(ValueError, match=r"column 'r' holds '10'.*would be lost.*terminal="):
        jaxq.read_log(pd.DataFrame(columns), panel=True, terminal=terminal)


@pytest.mark.parametrize("last", [("go", 0), (None, None)])
@pytest.mark.parametrize("series", ["unit", "episode"])
def test_a_truncated_row_leads_to_the_row_that_follows_it(last, series):
    rows = pd.DataFrame([("A", "go", 0, 0), ("B", "go", 1, 1), ("A", *last, 0)] * 100, columns=[*"sar", "truncated"])
    log = jaxq.read_log(rows.assign(**{series: np.arange(300) // 3}), panel=True)
    assert values(log, 0.9)["A"].item() == pytest.approx(4.736842)
    assert log.truncated.tolist() == [False, True] * 100


def test_a_walk_goes_on_after_a_truncated_row():
    rows = pd.DataFrame({"s": list("AB" * 100), "a": "go", "r": [0, 1] * 100, "truncated": [0, 1] * 100})
    assert values(jaxq.read_log(rows, panel=True), 0.9)["A"].item() == pytest.approx(4.736842)


@pytest.mark.parametrize("jumps", [[-1, 1], range(6)], ids=["sparse", "dense"])
def test_a_restart_is_not_taken_for_the_move_of_a_truncated_row(jumps):
    steps = np.random.default_rng(0).choice(jumps, (300, 5))
    rows = pd.DataFrame({"s": steps.cumsum() % 6, "a": 0, "r": 0, "truncated": np.arange(1500) % 5 == 4})
    assert len(jaxq.read_log(rows, panel=True)) == 1499
    restarting = rows.assign(s=(steps.cumsum(1) - steps[:, :1]).ravel() % 6)
    with pytest.raises(ValueError, match=r"seems to start a new episode.*named episode"):
        jaxq.read_log(restarting, panel=True)
    assert len(jaxq.read_log(restarting.assign(episode=np.arange(1500) // 5), panel=True)) == 1200


def test_a_skipped_time_is_no_move_unless_the_user_says_so():
    rows = pd.DataFrame({"t": [1, 2, 3, 7, 8], "s": list("abcde"), "a": 0, "r": 0})
    with pytest.raises(ValueError, match=r"""row 2, column 't'.*gaps="cut".*gaps="move"""):
        jaxq.read_log(rows, panel=True)
    assert jaxq.read_log(rows, panel=True, gaps="move").state.tolist() == [0, 1, 2, 3]
    assert jaxq.read_log(rows, panel=True, gaps="cut").state.tolist() == [0, 1, 3]
    assert jaxq.read_log(rows.assign(truncated=rows.t == 3), panel=True).state.tolist() == [0, 1, 3]


@pytest.mark.parametrize("cohorts", [1, 7])
def test_the_last_time_of_a_panel_does_not_make_endings_look_frequent(cohorts):
    """Half of the customers leave each month, and each month pays 1. Each is followed for two."""
    rows = [(unit, 1, unit % 2) for unit in range(400)] + [(unit, 2, unit % 4 // 2) for unit in range(0, 400, 2)]
    rows = pd.DataFrame(rows, columns=["unit", "t", "done"]).assign(s="customer", a="wait", r=1)
    rows["t"] += rows.unit % cohorts
    with pytest.warns(UserWarning, match="100 such rows give no move"):
        assert values(jaxq.read_log(rows, panel=True), 1).item() == pytest.approx(2)
