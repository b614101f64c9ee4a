import numpy as np
import pandas as pd
import pytest

import jaxq

LOG = "s,a,r,sp,done\n1,go,0.5,2,0\n2,stay,-1.25,10,0\n10,go,1234.5,1,1\n"
MODEL = "idstatefrom,idaction,idstateto,probability,reward\n0,0,0,0.25,1.5\n0,0,1,0.75,0\n1,0,0,1,2\n1,1,1,1,0.5\n"
SAVED = {
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "quoted decimal commas": lambda text: "".join(
        f'"{line}"\n' for line in text.replace(",", '","').replace(".", ",").splitlines()
    ),
    "byte-order mark and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n", 2) + ",,,,\n",
    "title": lambda text: "Trial 3; Tuesday, 5 May\n\n" + text,
    "padded title": lambda text: ("Trial 3,,,,\n,,,,\n" + text).replace("\n", ",,\n"),
    "upper-case header": lambda text: text.split("\n", 1)[0].upper() + "\n" + text.split("\n", 1)[1],
    "spaces": lambda text: text.replace(",", " , "),
    "an index column": lambda text: "".join(f"{i or ''},{line}\n" for i, line in enumerate(text.splitlines())),
    "thousands": lambda text: text.replace("1234.5", '"1,234.5"'),
}


@pytest.fixture
def written(tmp_path):
    def write(text, encoding="utf-8"):
        (path := tmp_path / "rows.csv").write_bytes(text.encode(encoding))
        return path

    return write


@pytest.mark.parametrize("how", SAVED)
def test_a_file_as_a_spreadsheet_saves_it(how, written):
    assert jaxq.read_log(written(SAVED[how](LOG))).to_dataframe().values.tolist() == [
        [1, "go", 0.5, 2, False, False],
        [2, "stay", -1.25, 10, False, False],
        [10, "go", 1234.5, 1, True, False],
    ]
    mdp = jaxq.read_mdp(written(SAVED[how](MODEL)), 0.9)
    assert (mdp.probability.tolist(), mdp.reward.tolist()) == ([0.25, 0.75, 1, 1], [1.5, 0, 2, 0.5])
    assert mdp.available.tolist() == [[True, False], [True, True]]


@pytest.mark.parametrize(
    "header", ["State,Action,Reward,Next State,Terminated", "obs,act,rew,next_obs,terminal", "s,a,r,s',done"]
)
def test_usual_names(header, written):
    assert jaxq.read_log(written(header + LOG[LOG.index("\n") :])).terminated.tolist() == [False, False, True]


def test_both_spellings_of_an_accent_are_one_label(written):
    log = jaxq.read_log(written("s,a,r,sp\ncaf\u00e9,go,1,cafe\u0301\n"))
    assert log.states.tolist() == ["caf\u00e9"]


def test_other_names_are_mapped(written):
    path = written(LOG.replace("s,a,r,", "Room,a,Profit,"))
    with pytest.raises(ValueError, match=r'no column for the state.*columns=\{"state"'):
        jaxq.read_log(path)
    for columns in ({"state": "room", "reward": "Profit"}, {"Room": "state", "Profit": "reward"}):
        assert jaxq.read_log(path, columns).reward[0] == 0.5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LOG.replace("-1.25", ""), "row 3, column 'r' is empty"),
        ("title\n\n" + LOG.replace("-1.25", "n/a"), "row 5, column 'r' holds 'n/a'"),
        (LOG.replace("-1.25", "inf"), "row 3.*finite"),
        (LOG.replace("stay", ""), "row 3, column 'a' is empty"),
        (LOG.replace("10,0", "10,maybe"), "row 3, column 'done'"),
        (LOG.replace("-1.25", "-1,25"), "row 3 has more cells"),
        ('s,a,r,sp\n0,0,"1,234",0\n', "decimals or thousands"),
        ('s,a,r,sp\n0,0,"0,5",0\n0,0,0.5,0\n', "row 2, column 'r'"),
        ("s,state,a,r,sp\n0,0,0,0,0\n", "could each be the state"),
        ("0,0,1,0\n", "header row is missing"),
        ("s,a,r,sp\n", "no rows"),
        ("", "empty"),
    ],
)
def test_a_fault_is_named(text, message, written):
    with pytest.raises(ValueError, match=message):
        jaxq.read_log(written(text))


def test_ambiguity_is_settled_by_an_argument(written):
    path = written('s,a,r,sp\n0,0,"1,234",0\n')
    assert [jaxq.read_log(path, decimal=mark).reward[0] for mark in ",."] == [1.234, 1234]
    path = written(LOG.replace("go", "größer"), "cp1252")
    with pytest.raises(ValueError, match="encoding="):
        jaxq.read_log(path)
    assert "größer" in jaxq.read_log(path, encoding="cp1252").actions


def test_labels_stay_what_they_are(written):
    log = jaxq.read_log(written("s,a,r,sp\n007,NA,0,7\n7,None,0,007\n"))
    assert (log.states.tolist(), log.actions.tolist()) == (["007", "7"], ["NA", "None"])
    assert jaxq.read_log(written("s,a,r,sp\n1,0,0,2.0\n2,0,0,1.0\n")).states.tolist() == [1, 2]
    assert jaxq.read_log(written("s,a,r,sp\n1.1,0,0,1.10\n")).states.tolist() == ["1.1", "1.10"]
    assert jaxq.read_log(pd.DataFrame({"s": [(0, 1)], "a": 0.5, "r": 0, "sp": [(1, 1)]})).shape == (2, 1)


@pytest.mark.parametrize("name", ["log.csv", "log.parquet"])
def test_a_saved_log_reads_back(name, tmp_path):
    rewards = np.random.default_rng(0).normal(size=2) * [1e-20, 1e20]
    log = jaxq.read_log(
        pd.DataFrame({"s": ["=a", "b"], "a": [1, 2], "r": rewards, "sp": ["b", "=a"], "truncated": [0, 1]})
    )
    log.save(tmp_path / name)
    pd.testing.assert_frame_equal(jaxq.read_log(tmp_path / name).to_dataframe(), log.to_dataframe(), check_exact=True)


def test_size_limits(written):
    with pytest.raises(ValueError, match="past the limit of 50,000,000"):
        jaxq.read_log(pd.DataFrame(index=range(50_000_001)))
    with (path := written(LOG)).open("ab") as file:
        file.truncate(2**31 + 1)
    with pytest.raises(ValueError, match="bytes or more"):
        jaxq.read_log(path)


def test_npz_files(tmp_path):
    path, moves = tmp_path / "m.npz", np.array([[[0.5, 0.5]], [[0, 1]]])
    np.savez(path, kernel=moves, pay=moves * [[[0, 4]], [[0, 0]]], first=[1, 0])
    mdp = jaxq.read_mdp(path, 1, P="kernel", R="pay", start="first")
    assert jaxq.solve(mdp).v.values @ mdp.start == 2
    with pytest.raises(ValueError, match=r"holds kernel, pay, first\. Say which is P"):
        jaxq.read_mdp(path, 1)
    np.savez(path, P=np.array([{}]), R=[0])
    with pytest.raises(ValueError, match="pickled"):
        jaxq.read_mdp(path, 0.9)
    path.write_bytes(b"no archive")
    with pytest.raises(ValueError, match="damaged"):
        jaxq.read_mdp(path, 0.9)


CHAIN = {"P": np.array([[[0, 1, 0]], [[0, 0, 1]], [[1, 0, 0]]]), "R": [1, 1, 0]}


@pytest.mark.parametrize(
    ("states", "label"),
    [
        ([0, 1, 2], "2"),
        ([0.5, 1.5, 2.5], "2.5"),
        (["7", "07", "007"], "007"),
        (["1", "2", "3"], 3),
        ([b"a", b"b", b"c"], "c"),
    ],
)
def test_a_state_of_an_npz_file_is_found_by_its_text(states, label, tmp_path):
    np.savez(tmp_path / "m.npz", **CHAIN, states=states, terminal=[False, True, False])
    assert jaxq.read_mdp(tmp_path / "m.npz", 0.9, terminal=[label]).terminal.tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": {"termnal": "ends"}}, "'termnal', which is not a role.*terminal"),
        ({"columns": {"available": "msk"}}, "holds P, R, ends. Say which is available"),
        ({"columns": {"terminal": "ends"}, "terminal": [0]}, "terminal is given twice"),
    ],
)
def test_a_role_in_an_npz_file_is_used_or_refused(options, message, tmp_path):
    np.savez(tmp_path / "m.npz", **CHAIN, ends=[2])
    assert jaxq.read_mdp(tmp_path / "m.npz", 0.9, {"terminal": "ends"}).terminal[2]
    with pytest.raises(ValueError, match=message):
        jaxq.read_mdp(tmp_path / "m.npz", 0.9, **options)


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [
        ("m.npz", "decimal", ","),
        ("m.npz", "encoding", "cp1252"),
        ("rows.csv", "P", "kernel"),
        ("rows.csv", "action_axis", 0),
        ("m.parquet", "encoding", "cp1252"),
    ],
)
def test_an_option_that_has_no_use_is_named(name, option, value, written, tmp_path):
    np.savez(tmp_path / "m.npz", **CHAIN)
    pd.read_csv(written(MODEL)).to_parquet(tmp_path / "m.parquet")
    with pytest.warns(UserWarning, match=f"{option} is not used for"):
        jaxq.read_mdp(tmp_path / name, 0.9, **{option: value})
