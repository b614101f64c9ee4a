import gymnasium
import numpy as np
import pytest

import jaxq
from jaxq import envs


def test_the_gridworlds_values():
    np.testing.assert_allclose(
        jaxq.solve(envs.gridworld_4x4()).v[:4], [23.115421, 26.168432, 23.120495, 24.647249], atol=1e-6
    )
    # The best policy shuttles between the middle state, which pays 10, and the right one, which pays 0.5.
    shuttle = np.linalg.solve(np.eye(2) - 0.9 * np.array([[0.05, 0.95], [0.95, 0.05]]), [10, 0.5])
    np.testing.assert_allclose(jaxq.solve(envs.gridworld_1x3()).v[1:], shuttle)


@pytest.mark.parametrize(
    ("name", "gamma", "value"),
    [
        ("FrozenLake-v1", 0.99, 0.5420259320),
        ("FrozenLake8x8-v1", 0.99, 0.4146403618),
        ("CliffWalking-v1", 0.99, -12.2478977001),
        ("CliffWalking-v1", 1, -13),
        ("Taxi-v4", 0.99, 6.3274643149),
    ],
)
def test_start_values(name, gamma, value):
    for given in (name, gymnasium.make(name), gymnasium.make(name).unwrapped):
        mdp = envs.from_gymnasium(given, gamma)
        assert jaxq.solve(mdp).v.values @ mdp.start == pytest.approx(value, abs=1e-9)


@pytest.mark.parametrize("lake", ["4x4", "8x8", ["SFH", "SFG"]])
def test_our_lake_is_gymnasiums(lake):
    theirs = envs.from_gymnasium("FrozenLake-v1", 0.99, **{"map_name" if isinstance(lake, str) else "desc": lake})
    for column in ("pair", "probability", "successor", "reward", "terminated", "start"):
        np.testing.assert_allclose(getattr(envs.frozen_lake(lake), column), getattr(theirs, column))


@pytest.mark.parametrize(
    ("name", "options"), [("CliffWalkingSlippery-v1", {}), ("Taxi-v4", {"is_rainy": True}), ("FrozenLake-v1", {})]
)
def test_the_model_matches_gymnasiums_own_step(name, options):
    env, draws = gymnasium.make(name, **options).unwrapped, 1000
    mdp = envs.from_gymnasium(env, 0.9)
    env.reset(seed=0)
    for pair in np.random.default_rng(0).choice(np.flatnonzero(np.repeat(~mdp.terminal, mdp.n_actions)), 8):
        seen = []
        for _ in range(draws):
            env.s, action = divmod(int(pair), mdp.n_actions)
            seen.append(env.step(action)[:3])
        outcomes = np.flatnonzero(mdp.pair == pair)
        counts = np.array([seen.count((mdp.successor[i], mdp.reward[i], mdp.terminated[i])) for i in outcomes])
        chance = mdp.probability[outcomes]
        assert counts.sum() == draws
        assert (np.abs(counts / draws - chance) <= 4 * np.sqrt(chance * (1 - chance) / draws) + 1e-12).all()


def test_rewards_to_one_next_state_stay_apart():
    mdp = envs.from_gymnasium("CliffWalkingSlippery-v1", 0.99)
    here = mdp.pair == 36 * 4
    assert np.cov(mdp.reward[here], aweights=mdp.probability[here], ddof=0) == pytest.approx(2178)


def test_taxi_keeps_its_useless_actions_and_leaves_out_unreachable_states():
    mdp = envs.from_gymnasium("Taxi-v4", 0.99)
    assert mdp.available.all()
    # 96 are unreachable, and 4 are only reached as an episode ends.
    assert jaxq.simulate(mdp, 0.1, 10).last.isnull().all("action").sum() == 100


def test_an_undiscounted_problem_is_learned():
    assert jaxq.simulate(envs.from_gymnasium("CliffWalking-v1", 1), 1.0, 2 * 10**6).last[0, 0, 36].max() == -13


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        (lambda: "Blackjack-v1", "no transition table"),
        (lambda: gymnasium.make("Taxi-v4", fickle_passenger=True), "fickle_passenger"),
        (lambda: gymnasium.wrappers.TransformReward(gymnasium.make("Taxi-v4"), abs), "TransformReward"),
        (lambda: "Nothing-v0", "cannot make"),
    ],
)
def test_what_the_table_does_not_describe_is_refused(given, reason):
    with pytest.raises(ValueError, match=reason):
        envs.from_gymnasium(given(), 0.9)
