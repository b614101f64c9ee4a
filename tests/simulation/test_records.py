import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxq
from jaxq import rules
from tests.support import assert_same_bits, awkward_mdp

MDP = awkward_mdp(0)
OWN = {
    "first": lambda state: state[1][0],
    "second": lambda state: state[1][1],
    "v": ("state", lambda state: state[0].max(1)),
    "best": lambda state: state[0][0].argmax(),
    "corner": lambda state: state[1][:, 0, 0],
}


def study(**options):
    return jaxq.simulate(MDP, [0.1, 0.2], 300, 3, rule=rules.double_q(), record=["last", OWN], at=[0, 50], **options)


def test_any_function_of_the_state_is_recorded_under_labels():
    result = study()
    np.testing.assert_allclose((result.first_at + result.second_at) / 2, result.last_at, atol=1e-13)
    assert not result.first.equals(result.second)
    np.testing.assert_array_equal(result.v, result.last.max("action"))
    np.testing.assert_array_equal(result.best, result.last[:, :, 0].argmax("action"))
    assert result.corner_at.dims == ("run", "stepsize", "step", "corner_0")
    assert {"v", "corner_0"} <= set(result.to_dataframe())
    np.testing.assert_allclose(study(reduce=True).v[0], result.v.values.mean(0))


@pytest.mark.slow
def test_own_records_are_stored_and_carried_on(tmp_path):
    result = study(checkpoint=tmp_path / "c")
    result.save(tmp_path / "r.nc")
    loaded = jaxq.load(tmp_path / "r.nc")
    assert_same_bits(loaded, result)
    assert_same_bits(jaxq.extend(loaded, 400, record=OWN), jaxq.extend(result, 400))
    assert_same_bits(jaxq.rerun(result), result)
    with pytest.raises(ValueError, match="pass the same record="):
        jaxq.extend(loaded, 400)


def test_a_function_of_the_state_keeps_the_fused_engine():
    result = jaxq.simulate(MDP, 0.1, 100, record=["last", {"top": jnp.max}])
    assert (result.engine, result.top.item()) == ("fused", result.last.max().item())


@pytest.mark.slow
def test_editing_a_result_does_not_change_how_it_goes_on(tmp_path):
    def fresh():
        return jaxq.simulate(MDP, 0.1, 100, at=[10, 50])

    fresh().save(tmp_path / "r.nc")
    for result in (fresh(), jaxq.load(tmp_path / "r.nc")):
        for name in ("last", "last_at", "tail_average", "tail_average_at"):
            result.data[name].values[...] = 99
        result.save(tmp_path / "edited.nc")
        for start in (result, jaxq.load(tmp_path / "edited.nc")):
            assert_same_bits(jaxq.extend(start, 200), jaxq.extend(fresh(), 200))


def test_double_q_counts_visits_for_each_table():
    """At stepsize 1/n, a table that has learned at all holds the one reward exactly."""
    mdp = jaxq.read_mdp(pd.DataFrame({"s": [0], "a": 0, "sp": 0, "p": 1.0, "r": 3.0, "terminated": True}), 0.9)
    result = jaxq.simulate(mdp, jaxq.stepsizes.by_visits(), 30, 8, rule=rules.double_q())
    np.testing.assert_allclose(result.last, 3, atol=1e-14)


@pytest.mark.parametrize("reward", [1e38, 1e-50])
def test_rewards_that_float32_cannot_hold_run_in_float64(reward):
    mdp = jaxq.MDP.from_arrays([[[1.0]]], [[reward]], 0.9)
    with pytest.warns(UserWarning, match="too large or too small for float32"):
        result = jaxq.simulate(mdp, [0.1, 0.2, 0.3, 0.4, 0.5], 4000, dtype="float32")
    np.testing.assert_allclose(result.last, 10 * reward, rtol=1e-9)
