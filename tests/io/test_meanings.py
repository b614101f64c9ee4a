"""A reader does not guess what a column or a cell means, where a wrong guess would change the answer."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxq

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

SAVED = Path(__file__).parent / "saved"  # by Log.save of jaxq 0.2.0
ROWS = pd.DataFrame({"s": [1, 2, 2], "a": "go", "r": [0.5, -1, 3], "sp": [2, 2, 1]})


@pytest.fixture(params=["frame", "csv", "parquet", "xlsx"])
def source(request, tmp_path):
    def written(rows):
        if request.param == "frame":
            return rows
        path = tmp_path / f"rows.{request.param}"
        getattr(rows, f"to_{request.param.replace('xlsx', 'excel')}")(path, index=False)
        return path

    return written


def read_model(rows, **options):
    return jaxq.read_mdp(rows, 0.9, **options)


@pytest.mark.parametrize("mark", ["NA", "NaN", "#N/A", "NULL", "."])
def test_a_missing_value_among_numbers_is_no_state(mark, source):
    with pytest.raises(ValueError, match=r"row \d, column 'sp' (holds|is empty).*missing value"):
        jaxq.read_log(source(ROWS.assign(sp=["2", mark, "1"])))
    log = jaxq.read_log(source(ROWS.assign(sp=["2", mark, "1"], done=[0, 1, 0])))
    assert log.states.tolist() == [1, 2]


@pytest.mark.parametrize("role", ["s", "a", "unit"])
def test_a_missing_value_is_refused_in_any_role_and_in_a_model(role):
    rows = ROWS.assign(**{role: ["1", "NA", "2"]})
    with pytest.raises(ValueError, match=f"row 1, column '{role}' holds 'NA'"):
        jaxq.read_log(rows) if role == "unit" else read_model(rows.assign(p=1))


def test_doing_nothing_is_an_action_among_numbers_and_a_saved_log_keeps_any_label(tmp_path):
    assert jaxq.read_log(ROWS.assign(a=["5", "none", "10"])).actions.tolist() == ["10", "5", "none"]
    jaxq.Log([0, 1], [0, 0], [1, 1], [1, 0], [0, 0], [0, 0], ["1", "NA"], ["go"]).save(tmp_path / "log.csv")
    assert jaxq.read_log(tmp_path / "log.csv").states.tolist() == ["1", "NA"]


@pytest.mark.parametrize("twin", ["ann\x7f", "\x1b[31mann\x1b[0m"])
def test_what_does_not_show_makes_no_second_unit(twin):
    with pytest.raises(ValueError, match="look alike"):
        jaxq.read_log(ROWS.assign(unit=["ann", twin, "bo"]))


def test_r_tells_a_missing_value_from_a_name_by_its_quotes(tmp_path):
    (path := tmp_path / "rows.csv").write_text('"s","a","r","sp"\n"EU","go,NA,on",1,"NA"\n"NA","go",1,"EU"\n')
    log = jaxq.read_log(path)
    assert (log.states.tolist(), log.actions.tolist()) == (["EU", "NA"], ["go", "go,NA,on"])
    path.write_text(path.read_text() + '"EU","go",1,NA\n')
    with pytest.raises(ValueError, match="row 4, column 'sp' is empty"):
        jaxq.read_log(path)


@pytest.mark.parametrize("twin", ["Loyal", "loyal.", "ｌoyal", "loy\u200bal"])
def test_labels_that_look_alike_are_merged_or_kept_as_the_user_says(twin, source):
    rows = source(ROWS.assign(s=["loyal", "loyal", "new"], sp=[twin, "new", "loyal"]))
    with pytest.raises(ValueError, match=r'look alike.*lookalikes="merge".*lookalikes="keep"') as refusal:
        jaxq.read_log(rows)
    assert repr(twin) in str(refusal.value) and "'loyal'" in str(refusal.value)
    merged = jaxq.read_log(rows, lookalikes="merge")
    assert merged.states[merged.next_state].tolist() == ["loyal", "new", "loyal"]
    assert set(jaxq.read_log(rows, lookalikes="keep").states) == {"loyal", twin, "new"}


def test_labels_that_look_alike_in_a_model_and_in_a_saved_log(tmp_path):
    rows = pd.DataFrame({"s": ["Aa", "aa"], "a": "go", "r": 1, "sp": ["aa", "Aa"]})
    with pytest.raises(ValueError, match="'Aa' and 'aa' look alike"):
        read_model(rows.assign(p=1))
    assert read_model(rows.assign(p=1), lookalikes="keep").n_states == 2
    jaxq.read_log(rows, lookalikes="keep").save(tmp_path / "log.csv")
    assert jaxq.read_log(tmp_path / "log.csv").states.tolist() == ["Aa", "aa"]


@pytest.mark.parametrize(("heading", "role"), [("weight", "weight"), ("Counts", "count")])
def test_a_heading_alone_makes_no_count_or_weight(heading, role, source):
    rows = source(ROWS.assign(**{heading: [70, 82, None]}))
    with pytest.raises(ValueError, match=f'ambiguous.*"{role}": "{heading}".*"{role}": None'):
        jaxq.read_log(rows)
    with warnings.catch_warnings(action="error"):
        assert jaxq.read_log(rows, {role: None}).weight is None


def test_items_beside_the_columns_of_a_saved_log_are_no_counts(source):
    with pytest.raises(ValueError, match="ambiguous"):
        jaxq.read_log(source(jaxq.read_log(ROWS).to_dataframe().assign(count=[3, 1, 2])))


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("name", "weight", "unit"),
    [("count", [6, 2, 1], None), ("unit", [3, 1, 2], [0, 1, 0]), ("weight", np.array([6, 1, 12]) * 19 / 181, None)],
)
def test_a_saved_log_keeps_its_counts_weights_and_units(name, weight, unit, kind):
    log = jaxq.read_log(SAVED / f"{name}.{kind}")
    for again in (log, jaxq.read_log(log.to_dataframe())):
        np.testing.assert_allclose(again.weight, weight)
        np.testing.assert_equal(again.unit, unit)


def test_a_count_is_whole():
    with pytest.raises(ValueError, match=r"holds '2\.5'.*whole number.*weight"):
        jaxq.read_log(ROWS.assign(n=[1, 2.5, 1]), {"count": "n"})


@pytest.mark.parametrize(
    ("more", "role"), [({"is_terminal": [0, None, 1]}, "terminated"), ({"unit": ["ann", None, "bo"]}, "unit")]
)
def test_one_faulty_cell_does_not_take_a_role_away(more, role):
    with pytest.raises(ValueError, match=f'row 1.*is empty.*"{role}": None'):
        jaxq.read_log(ROWS.assign(**more))


def test_one_faulty_cell_does_not_take_the_noise_from_a_model():
    with pytest.raises(ValueError, match="row 1, column 'reward_sd' is empty"):
        read_model(ROWS.assign(p=[1, 0.5, 0.5], reward_sd=[1, None, 1]))


def test_a_row_with_only_a_cost_is_not_taken_for_blank():
    rows = pd.concat([ROWS, pd.DataFrame({"r": [7]})], ignore_index=True).rename(columns={"r": "cost"})
    with pytest.raises(ValueError, match="row 3, column 's' is empty"):
        jaxq.read_log(rows)


def test_the_prize_of_a_terminal_state_is_not_dropped(tmp_path):
    rows = pd.DataFrame({"s": ["sick", "cured"], "a": "go", "r": [-1, 10], "sp": "cured"})
    np.savez(tmp_path / "m.npz", P=[[[0, 1]], [[0, 1]]], R=[-1, 10], states=["sick", "cured"])
    for read, source in ((jaxq.read_log, rows), (read_model, rows.assign(p=1)), (read_model, tmp_path / "m.npz")):
        with pytest.raises(ValueError, match="reward 10 of terminal state cured would never be paid"):
            read(source, terminal="cured")
    assert jaxq.solve(read_model(rows.assign(p=1, r=-1), terminal="cured")).v.sel(state="sick") == -1


@pytest.mark.parametrize(
    ("more", "columns"), [({"done": True}, None), ({"episode": range(4)}, None), ({}, {"next_state": None})]
)
def test_one_step_episodes_need_no_next_state(more, columns, source):
    rows = pd.DataFrame({"context": "ad", "arm": list("xxyy"), "reward": [0, 2, 3, 5], **more})
    log = jaxq.read_log(source(rows), columns)
    assert jaxq.estimate(log, 0.9).estimate.values.tolist() == [[1, 4]]


def test_rows_that_may_go_on_need_a_next_state():
    for more in ({}, {"done": [0, 0, 1]}, {"episode": [1, 1, 2]}, {"episode": [1, 2, 3], "then": 1}):
        with pytest.raises(ValueError, match=r'no column for the next_state.*panel=True.*"next_state": None'):
            jaxq.read_log(ROWS.drop(columns="sp").assign(**more))
    with pytest.raises(ValueError, match=r"row 0, column 'done'.*needs a next state"):
        jaxq.read_log(ROWS.drop(columns="sp").assign(done=[0, 0, 1]), {"next_state": None})


@pytest.mark.parametrize("more", [{}, {"unit": [0, 1] * 2}])
def test_episodes_that_take_turns_start_once(more):
    rows = pd.DataFrame({"s": range(4), "a": 0, "r": [0, 0, 1, 5], "sp": [2, 3, 4, 4], "done": [0, 0, 1, 1], **more})
    log = jaxq.read_log(rows.assign(episode=[7, 8] * 2))
    assert (log.truncated.any(), log.to_mdp(0.5).start.tolist()) == (False, [0.5, 0.5, 0, 0, 0])
