"""The experiments' statistics, on data whose answers are known."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import special

import jaxq
from experiments import brownian, coverage, error_curves, figure2
from experiments.claims import measure
from experiments.statistics import bias_norm, distance_from_limit

LINE = jaxq.envs.gridworld_1x3()


def test_the_standard_error_of_a_mean_is_the_textbooks():
    sample = np.random.default_rng(1).normal(size=400)
    assert measure("", "", np.mean, sample).standard_error == pytest.approx(sample.std() / 20, rel=0.15)


def test_samples_of_the_same_runs_are_resampled_together():
    sample = np.random.default_rng(1).normal(size=50)
    found = measure("", "", lambda x, y: x.mean() - y.mean(), sample + 3, sample)
    assert (found.value, found.standard_error) == pytest.approx((3, 0))


def test_noise_is_not_bias():
    assert bias_norm(np.array([[5.0, -1], [-5, -3]])) == 2


def test_the_distance_from_the_limit_is_in_standard_deviations():
    normal = special.ndtri((np.arange(100) + 0.5) / 100)
    shifted = np.stack([2 * normal + 1, 3 * normal + 3], axis=1)
    assert distance_from_limit(shifted, np.diag([4, 9])) == pytest.approx((1 / 2 + 3 / 3) / 2)


def test_brownian_motion_meets_the_brownian_claims():
    paths = np.random.default_rng(1).normal(0, 0.1, (1000, 101, 2)).cumsum(1) * [2, 3]
    measures, _ = brownian.compare("", paths - paths[:, :1], np.array([4, 9]))
    expected = {"covariance": 1, "increments": 0, "supremum": 1}
    assert {found.claim: found.value for found in measures} == pytest.approx(expected, abs=0.08)


def test_figure_2_scales_its_sums_by_the_root_of_n():
    tables = figure2.compute(jaxq.simulate, steps=3000, runs=20)
    samples, exact = tables["samples"].groupby(["panel", "curve"]).value, jaxq.solve(LINE).q
    for steps, claim in ((2000, "early"), (3000, "late")):
        scaled = []
        for start, factor in figure2.STARTS.items():
            result = jaxq.simulate(LINE, 0.4, steps, 20, q0=factor * exact, test_function="sup_error")
            scaled.append(result.test_sum.values[:, 0] / np.sqrt(steps))
            np.testing.assert_allclose(samples.get_group((f"{LINE.name}, n = {steps:,}", start)), scaled[-1])
        apart = np.ptp(np.mean(scaled, axis=1)) / np.sqrt(np.var(scaled, axis=1).mean())
        assert tables["measures"].set_index(["claim", "case"]).value[claim, LINE.name] == pytest.approx(apart)


def test_the_observations_of_figure_1_on_curves_that_are_known():
    exact, alphas = jaxq.solve(LINE).q, np.array([0.1, 0.2, 0.4, 0.001, 0.001])

    def simulate(*arguments, **options):
        """Each average is off by α + α², and by a start that fades as exp(−αk/20)."""
        result = jaxq.simulate(*arguments, **options)
        averages, alpha = result.data["tail_average_at"], alphas[:, None]
        off = alpha + alpha**2 + 100 * np.exp(-alpha * averages.step.values / 20)
        known = np.broadcast_to(exact.values + off[..., None, None], averages.shape)
        result.data["tail_average_at"] = averages.copy(data=known)
        return result

    _, measures = error_curves.measure_curves(simulate, LINE, exact, steps=10**4, runs=2)
    found = pd.DataFrame(measures).set_index("claim").value
    assert 0.3 < found["faster"] < 0.5  # 2α has a quarter left where α has half
    assert found["proportional"] == pytest.approx(np.log(0.56 / 0.11) / np.log(4))
    assert found["extrapolation"] == pytest.approx(2 * 0.2**2 / 0.24)  # RR is off by 2α², and α = 0.2 is the worse
    assert found["initial"] < 0.1


def test_an_interval_from_the_limit_covariance_has_width_one(monkeypatch):
    result = jaxq.simulate(LINE, 0.1, 100, 2)
    reach = 1.959964 * np.sqrt(np.diag(jaxq.theory.limit_covariance(LINE)) / 100).reshape(LINE.shape)
    found = SimpleNamespace(lower=result.last - reach, upper=result.last + reach, reliable=result.last.notnull())
    monkeypatch.setattr(jaxq, "confidence_interval", lambda result, method: found)
    assert coverage.coverage_rows(result, "plug_in")[0]["width"] == pytest.approx(1)
