"""The options for exploring and for logs give what the library does."""

import json
from pathlib import Path

import numpy as np
import pytest

import jaxq


@pytest.mark.slow
def test_simulate_explores(command):
    line = "simulate cliff_walking -a 0.5 --steps 2000 --behaviour epsilon-greedy:0.3 --episodes 5 --time-limit 40"
    behaviour = jaxq.behaviours.epsilon_greedy(0.3)
    expected = jaxq.simulate(jaxq.envs.cliff_walking(), 0.5, 2000, behaviour=behaviour, episodes=5, time_limit=40)
    printed = json.loads(command(f"{line} --json")[1])
    assert printed["episode_return"] == expected.episode_return[0].values.tolist()
    assert printed["episode_length"] == [[40] * 5]
    assert command(line)[1].split()[-4:] == ["0.5", f"{expected.episode_return.mean().item():.6g}", "40", "5"]


def test_simulate_takes_large_stepsizes_and_a_bound(command):
    line = "simulate gridworld_1x3 -a 1.05 --steps 1000 --large-stepsizes"
    assert "diverged" not in "".join(command(line)[1:])
    assert "diverged" in "".join(command(f"{line} --diverged-above 5")[1:])


def test_a_panel_with_a_goal(command, refusal):
    Path("panel.csv").write_text("id,day,x,y,a,cost,note\n1,2,0,1,go,3,\n1,1,0,0,go,2,\n1,3,1,1,,,late\n")
    line = "panel.csv --gamma 1 --column unit=id --column time=day --column state=x --column state=y"
    assert "--panel" in refusal(f"estimate {line}")
    _, out, errors = command(f"estimate {line} --panel --terminal '(1, 1)' --json")
    assert [row["estimate"] for row in json.loads(out)["intervals"]][:2] == [-5, -3]
    assert "not used: 'note'" in errors and "--column ROLE=NAME" in errors


def test_estimate_takes_the_available_actions_and_the_range_of_rewards(command):
    expected = jaxq.estimate(jaxq.read_log("log.csv"), 0.9, available=[1], reward_range=(-500, 50)).to_dataframe()
    printed = json.loads(command("estimate log.csv --gamma 0.9 --available 1 --reward-range -500 50 --json")[1])
    np.testing.assert_array_equal(np.array([row["lower"] for row in printed["intervals"]], float), expected.lower)
