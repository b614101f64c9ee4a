"""Intervals of a sweep, and of runs that start apart."""

import numpy as np
import pytest
import xarray as xr

import jaxq
from tests.simulation.sweeps import LINE, RULE


@pytest.mark.slow
@pytest.mark.parametrize("method", ["batch_means", "batch_means_rr", "random_scaling"])
def test_each_value_gets_the_intervals_that_it_gets_alone(method):
    swept = jaxq.simulate(LINE, [0.1, 0.6], 2000, 2, rule=RULE, params={"bonus": [0, 5, 1], "gain": [1, 0.5]})
    one = {"bonus": 5, "gain": 0.5}
    found, alone = (jaxq.confidence_interval(r, method=method) for r in (swept, jaxq.rerun(swept, params=one)))
    assert found.lower.dims == swept.last.dims
    assert np.isfinite(alone.lower.values[:, 0]).all()
    for name in ("estimate", "lower", "upper"):
        xr.testing.assert_allclose(getattr(found, name).sel(one, drop=True), getattr(alone, name), rtol=1e-9)
    assert found.reason.sel(one, drop=True).equals(alone.reason)


def test_each_runs_transient_is_judged_from_its_own_start():
    q = jaxq.solve(LINE).q.values
    result = jaxq.simulate(LINE, 0.01, 20_000, [7, 3], q0=[q, q + 1e4])
    reasons = jaxq.confidence_interval(result, method="batch_means").reason
    assert (reasons.values == "the transient has not faded").mean((1, 2, 3)).tolist() == [0, 1]


@pytest.mark.filterwarnings("error")
def test_rewards_too_large_to_square_get_one_error():
    mdp = jaxq.MDP.from_arrays(np.full((2, 1, 2), 0.5), [0, 1e160], 0.9)
    with pytest.raises(ValueError, match="Scale the rewards down"):
        jaxq.confidence_interval(jaxq.simulate(mdp, 0.1, 1000, rule=jaxq.rules.td0()))
