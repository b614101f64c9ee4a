import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxq


@pytest.mark.slow
def test_recommend_prints_stores_and_draws_the_librarys_table(command):
    found = jaxq.recommend(jaxq.read_log("log.csv"), 0.9)
    status, out, errors = command("recommend log.csv --gamma 0.9 -o table.csv --plot table.pdf")
    assert (status, errors, repr(found) in out) == (0, "", True)
    np.testing.assert_allclose(pd.read_csv("table.csv").upper, found.table.upper)
    assert Path("table.pdf").read_bytes().startswith(b"%PDF")
    printed = json.loads(command("recommend log.csv --gamma 0.9 --json")[1])
    assert (printed["gain_shown"], printed["gain"]["lower"]) == (True, found.gain.lower)
    assert {row["state"]: row["recommended"] for row in printed["table"]} == {0: 1, 1: 1, 2: 0}


def test_recommend_reads_a_panel(command):
    rows = [(unit, week, "new", "ab"[unit % 2], unit % 2 + unit % 5) for unit in range(400) for week in (1, 2)]
    pd.DataFrame(rows, columns=["Who", "t", "s", "a", "r"]).to_csv("panel.csv", index=False)
    printed = json.loads(command("recommend panel.csv --gamma 0.5 --panel --column unit=Who --json")[1])
    assert [(row["recommended"], row["visits"]) for row in printed["table"]] == [("b", 400)]


@pytest.mark.parametrize(
    ("flags", "policy"), [("", None), ("--policy 1", 1), ("--policy 0=1 --policy 2=0", {0: 1, 2: 0})]
)
def test_evaluate_gives_the_librarys_value(command, flags, policy):
    found = jaxq.evaluate(jaxq.read_log("log.csv"), policy, 0.9, 0.8, start=2)
    printed = json.loads(command(f"evaluate log.csv --gamma 0.9 --level 0.8 --start 2 --json {flags}")[1])
    assert (printed["estimate"], printed["upper"], printed["reliable"]) == (found.estimate, found.upper, True)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("recommend log.csv --gamma 0.9 -o log.csv", "same file"),
        ("recommend log.csv --gamma 0.9 --plot table.doc", ".png"),
        ("recommend log.csv --gamma 1", "with --terminal"),
        ("evaluate log.csv --gamma 0.9 --policy 0=1 --policy 0=0", "once for each state"),
        ("evaluate log.csv --gamma 0.9 --start 9", "--start names 9"),
    ],
)
def test_a_mistake_is_one_line(refusal, line, cause):
    assert cause in refusal(line)


@pytest.mark.parametrize(
    ("more", "flags", "remedies"),
    [
        ({"weight": 70}, "", ["--column weight=weight", "--column weight="]),
        ({"s": ["new", "New", "new", "new"]}, "", ['--lookalikes "merge"', '--lookalikes "keep"']),
        ({"t": [1, 2, 3, 9], "done": [0, 0, 0, 1]}, "--panel", ['--gaps "cut"', '--gaps "move"']),
        ({"done": None}, "", ["--column next_state="]),
    ],
)
@pytest.mark.parametrize("name", ["evaluate", "estimate"])
def test_the_remedies_for_an_ambiguous_log_are_flags_that_work(command, refusal, name, more, flags, remedies):
    rows = pd.DataFrame({"s": "new", "a": "go", "r": [1, 2, 3, 4], "done": 1} | more)
    rows.dropna(axis=1).to_csv("rows.csv", index=False)
    for remedy in remedies:
        assert f"pass {remedy}." in refusal(line := f"{name} rows.csv --gamma 0.9 {flags}")
        assert command(f"{line} {remedy}")[0] == 0
