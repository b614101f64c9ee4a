import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import jaxq
from tests.support import awkward_mdp


@given(
    st.lists(st.integers(1, 20), min_size=4, max_size=6, unique=True), st.sampled_from([0.5, 1, 2]), st.integers(1, 3)
)
def test_a_series_of_that_order_is_cancelled_exactly(twentieths, exponent, order):
    alphas = np.array(twentieths) / 20
    values = xr.DataArray(
        7 + sum((k + 1) * alphas ** (k * exponent) for k in range(1, order + 1)), {"stepsize": alphas}
    )
    found = jaxq.extrapolate(values, exponent, order)
    np.testing.assert_allclose(found, 7, atol=1e-7)
    assert found.stepsize.values.tolist() == sorted(alphas)[:-order]


def test_the_papers_formula_with_schedules_left_out():
    result = jaxq.simulate(awkward_mdp(0), [0.4, jaxq.stepsizes.polynomial(0.7), 0.1, 0.2], 500, 2)
    averages, found = result.tail_average, jaxq.extrapolate(result)
    assert found.dims == averages.dims
    np.testing.assert_allclose(found.sel(stepsize=0.2), 2 * averages.sel(stepsize=0.2) - averages.sel(stepsize=0.4))


def test_nothing_to_pair_says_what_to_run():
    with pytest.raises(ValueError, match=r"stepsizes=\[0.3, 0.6\]"):
        jaxq.extrapolate(jaxq.simulate(awkward_mdp(0), 0.3, 10))
