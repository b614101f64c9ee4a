"""`extend` gives what one call gives, and takes no step twice unless it must."""

import numpy as np
import optax
import pytest

import jaxq
from tests.interrupting import on_progress
from tests.support import EVERYTHING, ROOT, assert_close, assert_same_bits, awkward_mdp, one_state

MDP = awkward_mdp(0)


@pytest.fixture
def taken():
    """The steps that progress bars have counted, over all runs."""
    counts = []
    with on_progress(lambda bar, count: counts.append(count)):
        yield counts


def test_a_default_burn_in_moves_and_a_given_one_stays():
    iterates = 10 - 10 * 0.999 ** np.arange(20_000)
    moved = jaxq.extend(jaxq.simulate(one_state(), 0.01, 100), steps=20_000)
    kept = jaxq.extend(jaxq.simulate(one_state(), 0.01, 100, burn_in=50), steps=20_000)
    assert moved.tail_average.item() == pytest.approx(iterates[10_000:].mean(), abs=1e-10)
    assert kept.tail_average.item() == pytest.approx(iterates[50:].mean(), abs=1e-10)
    assert (round(moved.tail_average.item(), 5), round(kept.tail_average.item(), 2)) == (9.99995, 9.52)


@pytest.mark.parametrize(
    ("options", "steps", "new_steps"),
    [
        ({}, 200, 100),
        ({}, 199, 199),
        ({"burn_in": 50}, 199, 99),
        ({"record": "last"}, 120, 20),
        ({"record": "partial_sum", "at": [70]}, 120, 20),
        ({"at": [100]}, 300, 200),
        ({"record": EVERYTHING, "at": [9, 60, 100]}, 200, 100),
        ({"record": "tail_sum", "at": [70]}, 300, 300),
    ],
)
def test_the_steps_that_were_taken_are_used_where_they_can_be(options, steps, new_steps, taken):
    short, whole = (jaxq.simulate(MDP, [0.1, 0.2], length, 2, **options) for length in (100, steps))
    taken.clear()
    longer = jaxq.extend(short, steps, progress=True)
    assert (sum(taken), longer.burn_in) == (2 * new_steps, whole.burn_in)
    assert_close(longer, whole, 1e-13)
    for name in {"last", "tail_average"} & set(whole.data):
        np.testing.assert_array_equal(longer.data[name], whole.data[name])


def test_a_burn_in_given_to_extend_stays_too(taken):
    short = jaxq.extend(jaxq.simulate(MDP, 0.1, 100), 110, burn_in=50)
    taken.clear()
    longer = jaxq.extend(short, 130, progress=True)
    assert sum(taken) == 20
    assert_same_bits(longer, jaxq.simulate(MDP, 0.1, 130, burn_in=50))


def test_a_result_of_version_1_moves_its_burn_in():
    stored = jaxq.load(ROOT / "tests/stored/release_1/q_learning.nc")
    assert_close(jaxq.extend(stored, 700), jaxq.rerun(stored, steps=700), 1e-12)


def test_a_schedule_that_could_come_to_stall_float32_starts_over_in_float64():
    stepsizes = [0.1, 0.2, 0.3, 0.4, jaxq.stepsizes.polynomial(0.7)]
    short = jaxq.simulate(MDP, stepsizes, 100, dtype="float32")
    with pytest.warns(UserWarning, match="Running in float64"):
        assert_same_bits(jaxq.extend(short, 5000), jaxq.simulate(MDP, stepsizes, 5000))


@pytest.mark.slow
def test_a_behaviour_that_leaves_its_range_in_the_new_steps_is_refused():
    short = jaxq.simulate(MDP, 0.1, 50, behaviour=jaxq.behaviours.epsilon_greedy(optax.linear_schedule(1, -1, 200)))
    with pytest.raises(ValueError, match="schedule of epsilon"):
        jaxq.extend(short, 200)


@pytest.mark.slow
def test_divergence_at_a_step_does_not_depend_on_the_steps_to_come():
    """θ = 1.1ᵏ − 1, nearly, passes 10⁶·k at step 200, and 10⁶·10⁴ only at step 242."""
    rule = jaxq.Rule(lambda q0: q0, lambda q, t, alpha: q + alpha * (1 + q), dims="feature", features=[[[1.0]]])
    options = {"rule": rule, "at": [190, 230], "record": "last"}
    with pytest.warns(UserWarning, match="diverged"):
        short, whole = (jaxq.simulate(one_state(gamma=0.9999), 0.1, steps, **options) for steps in (230, 10**4))
    np.testing.assert_array_equal(short.last_at, whole.last_at)
    assert np.isnan(whole.last_at.values.ravel()).tolist() == [False, True]
