"""Rewards of any size, and of many sizes in one problem."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxq
from jaxq import theory
from tests.theory.literal import build

pytestmark = pytest.mark.filterwarnings("error")

LINE = jaxq.envs.gridworld_1x3()
LINE_ROWS = list(
    zip(*divmod(LINE.pair, 2), LINE.probability, LINE.successor, LINE.reward, LINE.terminated, strict=True)
)
LINEAR_IN_REWARDS = {
    "gap": lambda mdp: theory.assumptions(mdp).gap,
    "bias_coefficient": theory.bias_coefficient,
    "poisson_solution": theory.poisson_solution,
    "linear_fixed_point": lambda mdp: theory.linear_fixed_point(mdp, np.eye(6).reshape(3, 2, 6)),
    "predict_bias": lambda mdp: theory.predict_bias(mdp, 0.1),
}
QUADRATIC_IN_REWARDS = {
    "noise_covariance": theory.noise_covariance,
    "limit_covariance": theory.limit_covariance,
    "stationary_covariance": lambda mdp: theory.stationary_covariance(mdp, 0.1),
    "advise_stepsize": lambda mdp: theory.advise_stepsize(mdp, 10**4).mse,
}


def scaled(factor):
    return replace(LINE, reward=factor * LINE.reward)


@pytest.mark.parametrize("factor", [1e-200, 1e160, 1e300])
@pytest.mark.parametrize("name", LINEAR_IN_REWARDS)
def test_what_is_linear_in_the_rewards_scales_with_them(name, factor):
    function, rtol = LINEAR_IN_REWARDS[name], 0.01 if name == "predict_bias" else 1e-9
    assert_allclose(function(scaled(factor)) / factor, function(LINE), rtol=rtol, atol=1e-12, equal_nan=False)


@pytest.mark.slow
@pytest.mark.parametrize("name", QUADRATIC_IN_REWARDS)
def test_variances_scale_as_far_as_float64_holds_them(name):
    function, rtol = QUADRATIC_IN_REWARDS[name], 0.01 if name == "advise_stepsize" else 1e-9
    for factor in (1e-130, 1e130):
        assert_allclose(function(scaled(factor)) / factor**2, function(LINE), rtol=rtol, atol=1e-12, equal_nan=False)
    for factor, remedy in ((1e160, "down"), (1e-160, "up")):
        with pytest.raises(ValueError, match=f"variances fit in float64 only.*Scale the rewards {remedy}"):
            function(scaled(factor))


def test_a_covariance_that_overflows_through_rare_visits_is_refused():
    with pytest.raises(ValueError, match="overflows float64"):
        theory.limit_covariance(scaled(1e130), [1e-30, 1])


def with_penalty(size):
    """The line, with a third action in the middle that stays put and costs `size`."""
    return build([*LINE_ROWS, (1, 2, 1, 1, -size, False)])


def test_a_huge_penalty_makes_no_ties():
    assert theory.assumptions(with_penalty(1e20)).ties == {}
    assert_allclose(theory.action_gaps(with_penalty(1e20)), theory.action_gaps(LINE), equal_nan=False)


def test_a_tie_at_zero_is_found_when_rewards_cancel_further_on():
    rows = [(0, 0, 1, 0, 0, True), (0, 1, 1, 1, 0, False), (1, 0, 1, 2, 0, False), (2, 0, 1, 3, -0.3, False)]
    assert theory.assumptions(build([*rows, (3, 0, 1, 0, 0.1 + 0.2, True)], 1)).ties == {0: [0, 1]}


@pytest.mark.parametrize("size", [1e12, 1e20])
def test_the_size_of_a_penalty_leaves_the_predicted_bias_alone(size):
    expected = theory.predict_bias(with_penalty(100), 0.1)[:, :2]
    assert_allclose(theory.predict_bias(with_penalty(size), 0.1)[:, :2], expected, rtol=0.02, equal_nan=False)


@pytest.mark.parametrize("name", ["limit_covariance", "stationary_covariance"])
def test_large_noise_upstream_leaves_the_covariance_downstream_alone(name):
    def downstream(size):
        # Every episode starts with a large gamble, and then enters the line, where each step may end it.
        line = [(s + 1, a, 0.8 * p, t + 1, r, False) for s, a, p, t, r, _ in LINE_ROWS]
        ends = [(s, a, 0.2, 0, 0, True) for s in (1, 2, 3) for a in (0, 1)]
        gamble = [(0, 0, 0.5, 1, size, False), (0, 0, 0.5, 2, 2 * size, False)]
        return QUADRATIC_IN_REWARDS[name](build(line + ends + gamble))[2:, 2:]

    assert_allclose(downstream(1e30), downstream(1), rtol=1e-9, equal_nan=False)
