"""Gaussian noise in the rewards, in each way to build and store an MDP."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import jaxq
from jaxq import MDP

P = np.array([[[0.5, 0.5, 0], [0, 0, 1]], [[0, 0, 1], [1, 0, 0]], [[0, 0, 1], [0, 0, 1]]])
R = np.array([[1, 0], [2, 3], [0, 0]])
NOISE = np.array([[1, 2], [3, 4], [0, 0]])


@pytest.mark.parametrize(
    ("reward_sd", "by_outcome"),
    [
        (2, [2, 2, 2, 2, 2, 0, 0]),
        ([1, 2, 0], [1, 1, 1, 2, 2, 0, 0]),
        (NOISE, [1, 1, 2, 3, 4, 0, 0]),
        (NOISE[..., None] * [1, 10, 100], [1, 10, 200, 300, 4, 0, 0]),
    ],
)
def test_noise_takes_the_shapes_of_rewards(reward_sd, by_outcome, tmp_path):
    np.savez(tmp_path / "m.npz", P=P, R=R, reward_sd=reward_sd)
    for mdp in (MDP.from_arrays(P, R, 0.9, reward_sd=reward_sd), jaxq.read_mdp(tmp_path / "m.npz", 0.9)):
        assert (mdp.reward_sd.tolist(), mdp.terminal.tolist()) == (by_outcome, [False, False, True])


def test_a_bandit_that_pays_only_noise_is_not_terminal():
    quiet = MDP.from_arrays(np.ones((1, 2, 1)), [[0, 0]], 0.9)
    for bandit in (MDP.from_arrays(np.ones((1, 2, 1)), [[0, 0]], 0.9, reward_sd=1), replace(quiet, reward_sd=1)):
        assert (bandit.reward_sd.tolist(), bandit.terminal.any()) == ([1, 1], False)


def test_outcomes_that_differ_only_in_noise_stay_apart():
    rows = pd.DataFrame({"s": 0, "a": 0, "sp": 0, "p": [0.25, 0.5, 0.25], "r": 1, "reward_sd": [2, 0, 2]})
    mdp = jaxq.read_mdp(rows, 0.9)
    assert (mdp.probability.tolist(), mdp.reward_sd.tolist()) == ([0.5, 0.5], [0, 2])


@pytest.mark.parametrize(
    ("reward_sd", "message"), [(-1, "holds -1"), ([1, np.nan, 1], "nan"), ([1, 2], r"shape \(2,\)")]
)
def test_faulty_noise_is_named(reward_sd, message):
    with pytest.raises(ValueError, match=f"reward_sd .*{message}"):
        MDP.from_arrays(P, R, 0.9, reward_sd=reward_sd)


@pytest.mark.slow
def test_noise_is_stored_and_a_checkpoint_knows_it(tmp_path):
    mdp, checkpoint = MDP.from_arrays(P, R, 0.9, reward_sd=NOISE), tmp_path / "work.npz"
    jaxq.simulate(mdp, 0.1, 10, checkpoint=checkpoint).save(tmp_path / "result.nc")
    assert jaxq.load(tmp_path / "result.nc").mdp.reward_sd.tolist() == mdp.reward_sd.tolist()
    with pytest.raises(ValueError, match="problem"):
        jaxq.simulate(replace(mdp, reward_sd=1), 0.1, 10, checkpoint=checkpoint)
