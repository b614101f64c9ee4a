import json
import sys
import warnings

import numpy as np
import pytest

import jaxq
from jaxq.cli import main
from tests.support import run_python


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    jaxq.trajectory(jaxq.simulate(jaxq.envs.gridworld_1x3(), 0.1, 20_000)).save("log.csv")
    (tmp_path / "model.csv").write_text(
        "s,a,sp,p,Profit\nnew,run,worn,1,1\nworn,fix,new,0.5,-1\nworn,fix,worn,0.5,-1\n"
    )

    def run(line):
        monkeypatch.setattr(sys, "argv", ["jaxq", *line.split()])
        with warnings.catch_warnings(), pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or 0, *capsys.readouterr()

    return run


def test_solve_takes_a_name_an_id_or_a_file(command):
    ours, theirs = (
        json.loads(command(f"solve {name} --gamma 0.99 --json")[1]) for name in ("frozen_lake", "FrozenLake-v1")
    )
    assert [ours["v"][0], theirs["v"][0]] == pytest.approx([0.5420259320] * 2)
    assert json.loads(command("solve model.csv --gamma 0 --column reward=Profit --json")[1])["q"] == [
        [None, 1],
        [-1, None],
    ]
    assert "55.124" in command("solve gridworld_1x3")[1]


def test_describe(command):
    found = json.loads(command("describe gridworld_4x4 --json")[1])
    assert (found["hold"], list(found["ties"]), found["rho"]) == (False, ["1", "3"], pytest.approx(0.00442088))
    assert "mixing time" in command("describe gridworld_1x3")[1]
    assert "20,000 rows" in command("describe log.csv --log")[1]


def test_simulate_stores_resumes_and_plots(command, tmp_path):
    line = "simulate gridworld_1x3 -a 0.1,polynomial:0.75 --steps 1e4 --runs 3 --checkpoint c.npz -o r.nc"
    assert command(line)[0] == 0
    expected = jaxq.simulate(jaxq.envs.gridworld_1x3(), [0.1, jaxq.stepsizes.polynomial(0.75)], 10**4, 3).tail_average
    assert jaxq.load("r.nc").tail_average.equals(expected)
    np.testing.assert_allclose(json.loads(command(line + " --json")[1])["tail_average"], expected.mean("run"))
    for kind in ("errors", "values", "intervals", "bias", "value-map", "policy-map"):
        assert command(f"plot r.nc --kind {kind} -o {kind}.png")[0] == 0
        assert (tmp_path / f"{kind}.png").read_bytes().startswith(b"\x89PNG")


def test_replay_and_estimate(command):
    assert "tail average" in command("replay log.csv --gamma 0.9 -o r.nc")[1]
    assert command("plot r.nc")[:2] == (0, "Drew r.png\n")
    assert json.loads(command("estimate log.csv --gamma 0.9 --json")[1])["policy"] == {"0": 1, "1": 1, "2": 0}
    assert "upper" in command("estimate log.csv --gamma 0.9 -o found.csv")[1]


def test_reproduce(command, tmp_path):
    assert command("reproduce sandwich --quick")[0] == 0
    assert (tmp_path / "output/quick/sandwich.pdf").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("solve nothing", "gridworld_1x3"),
        ("solve missing.csv --gamma 0.9", "no file"),
        ("solve Taxi-v4", "--gamma"),
        ("solve model.csv --gamma 0.9", "reward"),
        ("solve gridworld_1x3 --gamma high", "--gamma"),
        ("simulate gridworld_1x3 -a fast", "not a stepsize"),
        ("simulate gridworld_1x3 -o nowhere/r.nc", "folder"),
        ("replay log.csv", "--gamma"),
        ("plot log.csv", "not a result"),
        ("reproduce figure9", "figure1"),
        ("frobnicate", "No such command"),
    ],
)
def test_a_mistake_gives_one_line(command, line, message):
    status, out, errors = command(line)
    assert (status != 0, out, errors.count("\n")) == (True, "", 1)
    assert message in errors


def test_a_console_with_few_characters():
    code = "from jaxq.cli import main; main()"
    assert "55.124" in run_python(code, "solve", "gridworld_1x3", PYTHONIOENCODING="ascii")
