"""The record "batch_means", and the intervals that come from it."""

import numpy as np
import pytest
from scipy import stats

import jaxq
from tests.interrupting import interrupted_at
from tests.support import ENGINES, assert_same_bits, awkward_mdp, plain_loop

MDP = awkward_mdp(0)
METHODS = ["batch_means", "batch_means_rr", "random_scaling"]


def update(q, t, alpha):
    return q.at[t.state, t.action].add(alpha * (t.reward + t.discount * q[t.next_state].max() - q[t.state, t.action]))


OWN = jaxq.Rule(lambda q0: q0, update)


@pytest.mark.parametrize("engine", ENGINES)
def test_they_are_the_means_of_a_plain_loop_and_give_students_interval(engine):
    result = jaxq.simulate(MDP, 0.5, 500, burn_in=100, record=["batch_means"], at=[7, 110], engine=engine)
    iterates = np.where(MDP.available, plain_loop(jaxq.trajectory(result), MDP.gamma, lambda *_: 0.5), np.nan)[100:500]
    assert result.batch_means.dims == ("run", "stepsize", "batch", "state", "action")
    np.testing.assert_allclose(result.batch_means[0, 0], iterates.reshape(40, 10, *MDP.shape).mean(1), atol=1e-12)
    tenths = iterates.reshape(10, 40, *MDP.shape).mean(1)
    upper = tenths.mean(0) + stats.t.ppf(0.975, 9) * tenths.std(0, ddof=1) / np.sqrt(10)
    np.testing.assert_allclose(jaxq.confidence_interval(result, method="batch_means").upper[0, 0], upper, atol=1e-10)


@pytest.mark.slow
def test_a_loaded_result_of_a_users_rule_has_intervals_without_its_code(tmp_path):
    plain = jaxq.simulate(MDP, [0.1, 0.2], 3003, 2, rule=OWN)
    jaxq.rerun(plain, record=["tail_average", "batch_means"]).save(tmp_path / "with.nc")
    plain.save(tmp_path / "without.nc")
    for method in METHODS:
        expected = jaxq.confidence_interval(plain, method=method).upper.values.copy()
        found = jaxq.confidence_interval(jaxq.load(tmp_path / "with.nc"), method=method)
        if method == "batch_means_rr":  # the file has nothing at a stepsize of 0.4
            expected[:, 1] = np.nan
        assert np.isfinite(expected[:, 0][:, MDP.available]).all()
        np.testing.assert_allclose(found.upper, expected, atol=1e-10)
        assert not found.reliable.any()
    with pytest.raises(ValueError, match='record="batch_means"'):
        jaxq.confidence_interval(jaxq.load(tmp_path / "without.nc"))


def test_they_follow_the_steps_of_an_extended_or_interrupted_study():
    def run(steps, **options):
        return jaxq.simulate(MDP, 0.1, steps, 2, burn_in=0, record=["tail_average", "batch_means"], **options)

    assert_same_bits(jaxq.extend(run(400), 500, runs=2), run(500))
    assert_same_bits(jaxq.extend(run(400), runs=3), jaxq.rerun(run(400), runs=3))
    with interrupted_at(0.5), pytest.raises(jaxq.Interrupted) as stop:
        run(400, progress=True)
    assert stop.value.result.batch_means.isnull().all()
    assert_same_bits(jaxq.extend(stop.value.result, runs=3), jaxq.rerun(stop.value.result, runs=3))
    assert_same_bits(stop.value.resume(), run(400))
    assert np.isfinite(jaxq.confidence_interval(stop.value.result, method="batch_means").upper).any()
