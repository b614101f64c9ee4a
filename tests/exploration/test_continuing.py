"""Studies that explore can be stored, extended and resumed."""

import jax
import numpy as np
import pytest

import jaxq
from jaxq.behaviours import epsilon_greedy, softmax
from tests.exploration.plain import NOISY, QUIET
from tests.support import ENGINES, assert_same_bits

OPTIONS = {"rule": jaxq.rules.sarsa(), "episodes": 30, "time_limit": 7, "burn_in": 0, "diverged_above": np.inf}


def study(steps, runs, behaviour=None, mdp=NOISY, **changes):
    return jaxq.simulate(mdp, [0.1, 0.2], steps, runs, behaviour=behaviour or epsilon_greedy(0.2), **OPTIONS | changes)


def reopened(result, folder):
    result.save(folder / "result.nc")
    return jaxq.load(folder / "result.nc")


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_a_stored_result_extends_to_the_same_bits(engine, tmp_path):
    short = study(37, 5, engine=engine)
    assert np.isnan(short.episode_return.values[..., -1]).all()
    longer, whole = jaxq.extend(reopened(short, tmp_path), 300), study(300, 5, engine=engine)
    assert_same_bits(longer, whole)
    assert np.isfinite(whole.episode_return.values).all()
    assert (longer.visits.sum(["state", "action"]) == 300).all()


@pytest.mark.slow
def test_a_behaviour_that_decays_by_visits_needs_no_code_to_go_on(tmp_path):
    behaviour = epsilon_greedy(jaxq.stepsizes.by_visits(0.5))
    assert_same_bits(jaxq.extend(reopened(study(37, 2, behaviour), tmp_path), 99, 5), study(99, 5, behaviour))


@pytest.mark.slow
def test_ones_own_behaviour_must_be_passed_again_and_be_the_same(tmp_path):
    def own(scale):
        return jaxq.Behaviour(lambda here: jax.nn.softmax(scale * here.values))

    loaded = reopened(study(37, 5, own(2.0)), tmp_path)
    for again in (jaxq.rerun, lambda result: jaxq.extend(result, 99)):
        with pytest.raises(ValueError, match="pass the same behaviour="):
            again(loaded)
    with pytest.raises(ValueError, match="behaviour is not what"):
        jaxq.extend(loaded, 99, behaviour=own(2.5))
    assert_same_bits(jaxq.extend(loaded, 99, behaviour=own(2.0)), study(99, 5, own(2.0)))


@pytest.mark.slow
def test_a_checkpoint_is_refused_to_another_behaviour_limit_or_noise(tmp_path):
    path = tmp_path / "checkpoint"
    assert_same_bits(study(37, 5, checkpoint=path), study(37, 5, checkpoint=path))
    others = {
        "exploration": {"behaviour": epsilon_greedy(0.3)},
        "time_limit": {"time_limit": 8},
        "problem": {"mdp": QUIET},
    }
    for name, change in others.items():
        with pytest.raises(ValueError, match=f"other arguments: {name}"):
            study(37, 5, checkpoint=path, **change)


@pytest.mark.slow
@pytest.mark.parametrize("wrong", [-1, 10**6])
@pytest.mark.parametrize(("name", "message"), [("walker_state", "not a state"), ("walker_action", "not an action")])
def test_a_stored_position_outside_the_problem_never_reaches_a_kernel(name, message, wrong, tmp_path):
    study(37, 5, checkpoint=(path := tmp_path / "checkpoint.npz"))
    arrays = dict(np.load(path))
    arrays[name][-1, -1] = wrong
    np.savez(path, **arrays)
    with pytest.raises(ValueError, match=message):
        study(37, 5, checkpoint=path)


@pytest.mark.slow
def test_a_reduced_result_has_the_mean_curve_and_episodes_have_a_table_of_their_own():
    whole = study(300, 5)
    reduced = jaxq.rerun(whole, reduce=True).episode_return.sel(statistic="mean")
    np.testing.assert_allclose(reduced, whole.episode_return.values.mean(0))
    assert list(whole.to_dataframe(episodes=True)) == ["run", "stepsize", "episode", "episode_return", "episode_length"]
    assert "episode" not in whole.to_dataframe()
    with pytest.raises(ValueError, match=r"scan over jaxq\.step"):
        jaxq.trajectory(jaxq.rerun(whole, behaviour=softmax(), steps=1))
