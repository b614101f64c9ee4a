import json
import re
from pathlib import Path

import numpy as np
import pytest

import jaxq
from tests.support import all_but, run_python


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


def test_solve_finds_the_gain(command, refusal):
    line = "solve model.csv --column reward=Profit"  # it earns 1, and then −1 for two steps on average
    assert json.loads(command(f"{line} --criterion average --json")[1])["gain"] == pytest.approx(-1 / 3)
    assert "gain: 2.747642" in command("solve access_control --criterion average")[1]
    assert '--criterion "average"' in refusal("solve access_control")
    assert "--criterion is 'mean'" in refusal("solve access_control --criterion mean")


def test_describe(command):
    found = json.loads(command("describe gridworld_4x4 --json")[1])
    assert (found["hold"], list(found["ties"]), found["rho"]) == (False, ["1", "3"], pytest.approx(0.00442088))
    assert "mixing time" in command("describe gridworld_1x3")[1]
    assert "20,000 rows" in command("describe log.csv --log")[1]


@pytest.mark.slow
def test_simulate_stores_resumes_and_plots(command, tmp_path):
    line = "simulate gridworld_1x3 -a 0.1,polynomial:0.75 --steps 1e4 --runs 3 --checkpoint c.npz -o r.nc"
    assert command(line)[0] == 0
    expected = jaxq.simulate(jaxq.envs.gridworld_1x3(), [0.1, jaxq.stepsizes.polynomial(0.75)], 10**4, 3).tail_average
    assert jaxq.load("r.nc").tail_average.equals(expected)
    np.testing.assert_allclose(json.loads(command(line + " --json")[1])["tail_average"], expected.mean("run"))
    for kind in ("errors", "values", "intervals", "bias", "value-map", "policy-map"):
        assert command(f"plot r.nc --kind {kind} -o {kind}.png")[0] == 0
        assert (tmp_path / f"{kind}.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_replay_and_estimate(command):
    assert "tail average" in command("replay log.csv --gamma 0.9 -o r.nc")[1]
    assert command("plot r.nc")[:2] == (0, "Drew r.png\n")
    assert json.loads(command("estimate log.csv --gamma 0.9 --json")[1])["policy"] == {"0": 1, "1": 1, "2": 0}
    assert "upper" in command("estimate log.csv --gamma 0.9 -o found.csv")[1]


@pytest.mark.slow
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
        ("solve gridworld_1x3 --terminal 1", "--terminal is for files"),
        ("solve FrozenLake-v1 --gamma 0.9 --terminal 1", "--terminal is for files"),
        ("describe log.csv --log --terminal 9", "--terminal names 9"),
        ("describe log.csv --panel", "Add --log"),
        ("simulate frozen_lake --behaviour greedy", "epsilon_greedy:EPSILON"),
        ("simulate frozen_lake --behaviour softmax:hot", "softmax:TEMPERATURE"),
        ("simulate gridworld_1x3 -a 1.5", "--large-stepsizes"),
        ("frobnicate", "No such command"),
    ],
)
def test_a_mistake_gives_one_line(refusal, line, message):
    assert message in refusal(line)


@pytest.mark.parametrize(
    ("line", "option"),
    [
        ("solve gridworld_1x3", "--column reward=Profit"),
        ("solve gridworld_1x3", "--action-axis 0"),
        ("solve FrozenLake-v1 --gamma 0.9", "--decimal ,"),
        ("solve model.csv --gamma 0.9 --column reward=Profit", "--action-axis 0"),
        ("describe log.csv --log", "--gamma 0.9"),
    ],
)
def test_a_harmless_option_that_has_no_use_is_named(command, line, option):
    status, out, errors = command(f"{line} {option}")
    assert command(line) == (status, out, "")
    assert errors.startswith(f"jaxq: {option.split()[0]} is not used for")


@pytest.mark.parametrize("states", [[0, 1, 2], [0.5, 1.0, 2.5], ["7", "07", "1"]])
def test_terminal_names_a_state_of_an_npz_file(command, refusal, states):
    np.savez("m.npz", P=np.roll(np.eye(3), 1, axis=1)[:, None], R=[1, 0, 1], states=states)
    assert json.loads(command(f"solve m.npz --gamma 1 --terminal {states[1]} --json")[1])["v"] == [1, 0, 2]
    assert "not a role" in refusal("solve m.npz --gamma 0.9 --column termnal=ends")


def stored_result(kind):
    line = jaxq.envs.gridworld_1x3()
    options = {
        "last": {"record": "last"},
        "sum": {"record": "partial_sum"},
        "reduced": {"reduce": True},
        "td0": {"rule": jaxq.rules.td0()},
        "linear": {"rule": jaxq.rules.linear(jaxq.envs.random_features(line, d=2))},
        "own": {"rule": jaxq.Rule(lambda q: q, lambda q, t, alpha: q.at[t.state, t.action].add(alpha * t.reward))},
    }
    if kind == "replay":
        return jaxq.replay(jaxq.read_log("log.csv"), 0.1, 0.9)
    return jaxq.simulate(line, 0.1, 200, 2, **options[kind])


@pytest.mark.slow
@pytest.mark.parametrize(
    "result", all_but(["last", "sum", "reduced", "replay", "td0", "linear", "own"], "reduced", "replay", "own")
)
def test_any_result_is_drawn_or_refused_in_one_line(command, monkeypatch, result):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda _, path, **__: path.touch())  # the slow part
    stored_result(result).save("r.nc")
    for kind in ("errors", "values", "intervals", "bias", "value-map", "policy-map"):
        status, _, errors = command(f"plot r.nc --kind {kind} -o {kind}.png")
        warned = errors.count("converges to is not known") + errors.count("No bias is predicted")
        assert (status, errors.count("\n")) == ((0, warned) if Path(f"{kind}.png").exists() else (1, 1)), errors
        assert not re.search(r"\w=|jaxq\.", errors.partition("In Python")[0])


@pytest.mark.slow
def test_huge_rewards_give_one_line_at_most(command):
    rows = jaxq.read_log("log.csv").to_dataframe()
    rows.assign(reward=rows.reward * 1e160).to_csv("huge.csv")
    np.savez("huge.npz", P=np.full((3, 2, 3), 1 / 3), R=np.arange(6).reshape(3, 2) * 1e160, gamma=0.9)
    lines = ["solve huge.npz", "describe huge.npz", "simulate huge.npz --steps 500 --runs 2 -o r.nc"]
    lines += [f"{name} huge.csv --gamma 0.9" for name in ("replay", "estimate")]
    for line in lines + [f"plot r.nc --kind {kind}" for kind in ("intervals", "bias")]:
        status, _, errors = command(line)
        assert status <= errors.count("\n") <= 1, errors


def test_overflow_is_said_once_and_fails_the_command(command, monkeypatch):
    solve = jaxq.solve
    monkeypatch.setattr(jaxq, "solve", lambda mdp, **_: (np.square([1e160]), np.exp([1e160]), solve(mdp))[-1])
    status, _, errors = command("solve gridworld_1x3")
    assert (status, errors.count("\n"), "overflowed" in errors) == (1, 1, True)


@pytest.mark.slow
def test_a_console_with_few_characters():
    code = "from jaxq.cli import main; main()"
    assert "55.124" in run_python(code, "solve", "gridworld_1x3", PYTHONIOENCODING="ascii")
