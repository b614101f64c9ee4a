import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import jaxq
from jaxq import envs
from tests.inference.logs import METHODS, bandit
from tests.support import awkward_mdp, one_state

LINE = envs.gridworld_1x3()


def covers(found, truth):
    return (found.lower <= truth) & (truth <= found.upper)


def assert_covers(found, truth, most=1.0):
    """Within three standard errors, taking the intervals of one run as fully dependent."""
    slack = 3 * np.sqrt(0.95 * 0.05 / found.lower.sizes["run"])
    assert np.isfinite(found.upper - found.lower).values[found.reliable].all()
    assert 0.95 - slack <= covers(found, truth).where(found.reliable).mean() <= most + slack


@pytest.fixture(scope="module")
def long_runs():
    return jaxq.simulate(LINE, [0.0125, 0.2], 2 * 10**6, 300)


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_reliable_intervals_cover_and_biased_ones_say_so(method, long_runs):
    found, exact = jaxq.confidence_interval(long_runs, method=method), jaxq.solve(LINE).q
    assert_covers(found, exact, most=0.95)
    assert found.estimate.dims == long_runs.last.dims
    assert ((found.reason == "") == found.reliable).all()
    if "empirical" in found.estimator:
        assert found.reliable.all()
    else:
        assert found.reliable.sel(stepsize=0.0125).mean() > 0.2
        assert (found.reason.sel(stepsize=0.2) == "bias is large beside the width").mean() > 0.9


@pytest.mark.slow
def test_the_width_is_the_limit_covariances(long_runs):
    found = jaxq.confidence_interval(long_runs)
    limit = 2 * 1.959964 * np.sqrt(jaxq.theory.limit_covariance(LINE).values.diagonal() / long_runs.steps)
    np.testing.assert_allclose(
        (found.upper - found.lower).mean("run", skipna=False)[0].values.ravel(), limit, rtol=0.01
    )


def test_batch_methods_are_centred_on_the_tail_average():
    few = jaxq.simulate(LINE, [0.1, 0.2], 10**5, 2)
    np.testing.assert_allclose(
        jaxq.confidence_interval(few, method="batch_means").estimate, few.tail_average, equal_nan=False
    )
    np.testing.assert_allclose(
        jaxq.confidence_interval(few, method="batch_means_rr").estimate[:, :1], jaxq.extrapolate(few), equal_nan=False
    )


@pytest.mark.slow
@pytest.mark.parametrize("of", ["q", "v", "difference"])
def test_under_a_tie_the_default_and_the_bootstrap_stay_valid(of):
    rows = pd.DataFrame({"s": 0, "a": np.repeat(range(5), 2), "sp": 0, "p": 0.5, "r": [-1, 1] * 5})
    result = jaxq.simulate(jaxq.read_mdp(rows, 0.9), 0.1, 20_000, 400)
    found = jaxq.confidence_interval(result, of=of)
    assert found.reliable.mean() >= 0.79
    assert_covers(found, 0)
    if of == "v":  # without its allowance for ties, the bootstrap covers under 80% here
        found = jaxq.confidence_interval(jaxq.rerun(result, runs=60), method="bootstrap", of=of)
        assert found.reliable.all()
        assert_covers(found, 0)


@pytest.mark.slow
def test_values_differences_and_bands():
    mdp = awkward_mdp(0)
    result, exact = jaxq.simulate(mdp, 0.1, 10**5, 400), jaxq.solve(mdp)
    assert (exact.q.notnull() == mdp.available).all()
    assert_covers(jaxq.confidence_interval(result, of="v"), exact.v)
    assert_covers(jaxq.confidence_interval(result, of="difference"), exact.q - exact.q.rename(action="other_action"))
    band = jaxq.confidence_interval(result, simultaneous=True)
    certain = (band.reason == "the data never varied") & (abs(band.estimate - exact.q) < 1e-9)
    together = (covers(band, exact.q) | certain | exact.q.isnull()).all(["state", "action"]).mean()
    assert together >= 0.95 - 3 * np.sqrt(0.95 * 0.05 / 400)


@pytest.mark.parametrize("method", ["plug_in", "batch_means"])
def test_only_the_runs_own_transitions_are_used(method):
    result = jaxq.simulate(LINE, 0.05, 50_000, 3)
    replayed = jaxq.replay(jaxq.trajectory(result, run=2), 0.05, 0.9)
    simulated, from_log = (jaxq.confidence_interval(given, method=method) for given in (result, replayed))
    np.testing.assert_allclose(simulated.lower[2], from_log.lower[0], rtol=1e-10, equal_nan=False)


def test_batch_means_and_random_scaling_have_their_textbook_widths():
    rewards = np.random.default_rng(0).normal(size=400)
    result = jaxq.replay(bandit(rewards), 1.0, 0.9, burn_in=0)  # each iterate is then the reward before it
    iterates = np.append(0, rewards[:-1])
    found = jaxq.confidence_interval(result, method="batch_means")
    expected = stats.ttest_1samp(iterates.reshape(10, -1).mean(1), 0).confidence_interval()
    assert (found.lower.item(), found.upper.item()) == pytest.approx(expected)
    found = jaxq.confidence_interval(result, method="random_scaling")
    bridge = np.cumsum(iterates - iterates.mean())[9::10] / len(iterates)
    # Lee, Liao, Seo and Shin (2022) tabulate the multiplier.
    assert (found.upper - found.estimate).item() == pytest.approx(6.747 * np.sqrt(np.mean(bridge**2)), rel=1e-3)


@pytest.mark.parametrize(("alpha", "q0", "reason"), [(0.001, 0, "transient"), (0.002, "exact", "batches too short")])
def test_slow_runs_are_not_trusted(alpha, q0, reason):
    result = jaxq.simulate(LINE, alpha, 10**5 * (1 if q0 == 0 else 10), q0=jaxq.solve(LINE).q if q0 else 0)
    assert all(reason in text for text in jaxq.confidence_interval(result, method="batch_means").reason.values.flat)


@pytest.mark.parametrize("method", METHODS)
def test_a_constant_series_gives_no_certainty(method):
    found = jaxq.confidence_interval(jaxq.simulate(one_state(), 0.5, 10**4), method=method)
    assert (found.reliable.item(), found.reason.item()) == (False, "the data never varied")
    assert np.isnan(found.lower.item())


@pytest.mark.slow
def test_other_rules_get_batch_means():
    result = jaxq.simulate(LINE, 0.1, 10**4, rule=jaxq.rules.linear(envs.random_features(LINE, 3)))
    found = jaxq.confidence_interval(result)
    assert (found.method, found.reliable.any(), (found.lower < result.tail_average).all()) == (
        "batch_means",
        False,
        True,
    )


@pytest.mark.parametrize(
    ("options", "message"), [({"level": 95}, "0.95"), ({"method": "x"}, "plug_in"), ({"of": "x"}, "difference")]
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        jaxq.confidence_interval(jaxq.simulate(LINE, 0.1, 10), **options)


def test_thin_data_gets_nan_and_the_reason():
    rows = pd.DataFrame({"s": list("aaab"), "a": list("xxxy"), "r": [0, 1, 2, 0], "sp": list("aabc")})
    found = jaxq.estimate(jaxq.read_log(rows), 0.9)
    assert found.reason.values.tolist() == [
        ["depends on actions that were never tried", "never seen"],
        ["never seen", "seen once"],
        ["state seen only as a successor"] * 2,
    ]
    assert found.lower.isnull().sum() == 5
    assert found.undecided.tolist() == ["a", "b"]
    assert pd.isna(found.policy.values[2])


@pytest.mark.slow
def test_estimate_solves_the_empirical_mdp_and_names_the_tie():
    log = jaxq.trajectory(jaxq.simulate(envs.frozen_lake(gamma=0.9), 0.1, 2 * 10**6))
    found = jaxq.estimate(log, 0.9)
    xr.testing.assert_allclose(found.estimate, jaxq.solve(log.to_mdp(0.9)).q.where(log.visits > 0))
    assert found.estimate.notnull().sum() == 44
    assert 6 in found.undecided
    assert 13 not in found.undecided
    assert found.policy[13] == 2


def test_a_log_past_the_limit_gets_estimates_and_a_note():
    state = np.arange(16_000) // 2  # 8,000 pairs times 8,000 states
    rows = pd.DataFrame({"s": state, "a": 0, "r": np.arange(len(state)) % 2, "sp": state})
    found = jaxq.estimate(jaxq.read_log(rows), 0.9)
    np.testing.assert_allclose(found.estimate, 0.5 / (1 - 0.9))
    assert found.lower.isnull().all()
    assert "left out" in repr(found)


def test_batch_means_keep_no_trace_of_a_far_start():
    far, near = (jaxq.simulate(one_state(), 0.5, 8000, q0=q0) for q0 in (1e20, 0))
    for result in (far, near):
        found = jaxq.confidence_interval(result, method="batch_means")
        assert (found.estimate.item(), found.reason.item()) == (pytest.approx(10, rel=1e-12), "the data never varied")
