"""The parts of the bias prediction that have closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from jaxq import theory
from jaxq.theory.maxima import NODES, beta_quantiles
from tests.theory.literal import build


def test_a_beta_law_is_recovered_from_its_moments():
    law = stats.beta(2, 7)
    quantiles = beta_quantiles(*map(np.array, law.stats("sk")))
    assert_allclose(quantiles, (law.ppf(stats.norm.cdf(NODES)) - law.mean()) / law.std(), atol=1e-9)


def test_the_bias_from_two_tied_coins_is_their_expected_maximum():
    # At α = 1/2, an average of rewards ±1 is exactly uniform on [−1, 1]. The larger of two has the mean 1/3.
    coins = [(1, action, 0.5, 0, reward, True) for action in (0, 1) for reward in (-1, 1)]
    mdp = build([(0, 0, 1, 1, 0, False), *coins], start=[0.5, 0.5])
    with pytest.warns(theory.TheoryWarning, match="outside the range"):
        bias = theory.predict_bias(mdp, 0.5)
    assert bias[0, 0].item() == pytest.approx(0.9 / 3, rel=0.005)
