"""Sums and means of the iterates keep their digits, however far away the run began and however often it is read."""

import math

import numpy as np
import pytest
import xarray as xr

import jaxq
from tests.interrupting import on_progress
from tests.support import ENGINES, assert_has_numbers, awkward_mdp, one_state, plain_loop

MDP = awkward_mdp(0)
RECORDS = ("last", "tail_average", "partial_sum", "tail_sum")


def exact_sum(iterates):
    return np.apply_along_axis(math.fsum, 0, iterates) if len(iterates) else np.zeros(iterates.shape[1:])


@pytest.mark.parametrize(("q0", "step"), [(1e20, 4000), (-1e200, 40_000)])
def test_a_far_start_leaves_no_trace_in_a_later_window(q0, step):
    result = jaxq.simulate(one_state(), 0.5, 2 * step, q0=q0, at=[step])
    assert result.tail_average_at.item() == pytest.approx(10, rel=1e-12)


def test_a_window_follows_an_iterate_down_through_many_orders():
    at = np.arange(1, 400)
    result = jaxq.simulate(one_state(1e-200, gamma=0.5), 1.0, 400, q0=1, at=at)
    expected = [np.mean(0.5 ** np.arange(step // 2, step)) for step in at]
    np.testing.assert_allclose(result.tail_average_at.values.ravel(), expected, rtol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("burn_in", "at"), [(300, range(1, 601)), (40, range(3, 601, 3)), (0, [150, 333, 600])])
def test_every_sum_agrees_with_a_plain_loop_as_entries_fall_one_by_one(engine, burn_in, at):
    mdp = awkward_mdp(0, gamma=0.0)
    result = jaxq.simulate(mdp, 1.0, 600, q0=1e20, burn_in=burn_in, at=at, record=RECORDS, engine=engine)
    learned = result.last[0, 0].notnull().values
    iterates = plain_loop(jaxq.trajectory(result), 1e-300, lambda *_: 1.0, q0=1e20)[:, learned]
    expected = {
        "tail_average": exact_sum(iterates[burn_in:600]) / (600 - burn_in),
        "tail_average_at": [exact_sum(iterates[step // 2 : step]) / (step - step // 2) for step in at],
        "partial_sum_at": [exact_sum(iterates[:step]) for step in at],
        "tail_sum_at": [exact_sum(iterates[burn_in:step]) for step in at],
        "last_at": iterates[list(at)],
    }
    assert np.abs(expected["tail_average_at"][-1]).max() < 10
    for name, values in expected.items():
        np.testing.assert_allclose(result.data[name].values[0, 0][..., learned], values, 1e-9, 1e-9, err_msg=name)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"stepsizes": [0.5, jaxq.stepsizes.polynomial(0.3)], "q0": 1e20, "test_function": "sup_error"},
        {"stepsizes": [0.1, 0.2, 0.3, 0.4, 0.5], "dtype": "float32"},
        {"rule": jaxq.rules.double_q(), "record": [*RECORDS, "visits", {"top": lambda state: state[1].max()}]},
        {"behaviour": jaxq.behaviours.epsilon_greedy(), "episodes": 3, "engine": "scan"},
    ],
)
def test_many_steps_read_in_one_call_change_no_bit(options):
    """There is room to keep the state of three runs at many steps, and of a thousand at one step only."""
    options = {"stepsizes": 0.3, "steps": 500, "at": range(0, 490, 7), "record": RECORDS} | options
    results, calls = [], []
    for runs in (3, 1000):
        with on_progress(lambda bar, count: calls.append(bar.total)):
            results.append(jaxq.simulate(MDP, runs=runs, progress=True, **options))
    assert calls.count(500 * 3) < 70 <= calls.count(500 * 1000)
    assert_has_numbers(results[0])
    xr.testing.assert_identical(results[0].data, results[1].data.isel(run=slice(3)))


def test_an_older_checkpoint_whose_sums_have_lost_their_digits_starts_over(tmp_path):
    options = {"steps": 8000, "q0": 1e20, "at": [4000], "checkpoint": tmp_path / "c.npz"}
    jaxq.simulate(one_state(), 0.5, **options)
    arrays = dict(np.load(options["checkpoint"]))
    older = {"base": np.full_like(arrays.pop("aside"), 2e21), "tail_average_at": 0 * arrays["tail_average_at"]}
    np.savez(options["checkpoint"], **arrays | older)
    assert jaxq.simulate(one_state(), 0.5, **options).tail_average_at.item() == pytest.approx(10, rel=1e-12)


def test_many_chosen_steps_with_features_after_a_far_start():
    rule = jaxq.rules.linear(np.ones((1, 1, 1)))
    result = jaxq.simulate(one_state(gamma=0), 0.5, 400, rule=rule, q0=1e20, at=range(2, 400, 2))
    iterates = 1 + (1e20 - 1) * 0.5 ** np.arange(400.0)
    expected = [iterates[step // 2 : step].mean() for step in range(2, 400, 2)]
    np.testing.assert_allclose(result.tail_average_at.values.ravel(), expected, rtol=1e-9)
