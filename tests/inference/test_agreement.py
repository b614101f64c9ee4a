"""`estimate` and `evaluate` give one answer for the value of a state under a greedy policy that has no near ties."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxq
from tests.inference.logs import bandit
from tests.inference.walks import ACTIONS, GAMMA, STATES, customers, log_of

pytestmark = pytest.mark.filterwarnings("ignore:Neighbouring rows")

RARE, FEW_UNITS = "rests on rare pairs or rare outcomes", "rests on few units"


def walk(**options):
    """In each state one action pays 5 more than the others, so none tie."""
    return log_of(customers(0, rewards=5 * np.eye(ACTIONS)[np.arange(STATES) % ACTIONS], **options))


def weighted(log, weights):
    return replace(log, weight=np.resize(weights, len(log)))


def well_connected(n_states, visits):
    rng, state = np.random.default_rng(0), np.repeat(np.arange(n_states), visits)
    rows = {"s": state, "a": 0, "r": rng.normal(size=len(state)), "sp": rng.permutation(state)}
    return jaxq.read_log(pd.DataFrame(rows))


def leaking(rows):
    """So many of 4,000 rows lead to a state that no row leaves."""
    following = np.where(np.arange(4000) < rows, "lost", "a")
    return jaxq.read_log(pd.DataFrame({"s": "a", "a": "go", "r": np.arange(4000) % 2, "sp": following}))


CASES = {
    "units": (walk(lasting=0.3), GAMMA, ""),
    "nine units": (walk(units=9, steps=400), GAMMA, ""),
    "five units": (walk(units=5, steps=400), GAMMA, FEW_UNITS),
    "one unit": (walk(units=1, steps=2000), GAMMA, FEW_UNITS),
    "episodes": (replace(walk(), unit=None), GAMMA, ""),
    "episodes with lasting effects": (replace(walk(lasting=0.3), unit=None), GAMMA, ""),
    "one trajectory": (replace(walk(units=1, steps=2000), unit=None), GAMMA, ""),
    "unnamed units": (replace(walk(units=15, steps=400, lasting=1), unit=None), GAMMA, "rows depend on each other"),
    "counts": (weighted(replace(walk(), unit=None), [1, 2]), GAMMA, ""),
    "sampling weights": (weighted(replace(walk(), unit=None), [0.5, 2]), GAMMA, ""),
    "sampling weights and units": (weighted(walk(), [0.5, 2]), GAMMA, ""),
    "30 visits": (bandit(np.arange(30) % 3), 1, RARE),
    "30 visits and units": (replace(bandit(np.arange(30) % 3), unit=np.arange(30) // 2), 1, RARE),
    "40 visits": (bandit(np.arange(40) % 3), 1, ""),
    "many pairs with few visits": (well_connected(200, 12), 0.995, ""),
    "constant": (bandit(np.ones(50)), 1, "the data never varied"),
    "a row that leads outside": (leaking(1), GAMMA, ""),
}


@pytest.mark.parametrize("case", CASES)
def test_the_value_of_a_state_has_one_interval_and_one_verdict(case):
    log, gamma, reason = CASES[case]
    optimal, state = jaxq.estimate(log, gamma), log.states[0]
    given, v = jaxq.evaluate(log, optimal.policy, gamma, start=state), optimal.v.to_dataframe().iloc[0]
    assert (given.reason, v.reason) == (reason, reason)
    assert_allclose(
        [given.estimate, given.lower, given.upper],
        [v.estimate, v.lower, v.upper],
        rtol=1e-8,
        equal_nan=case == "constant",
    )


def test_only_the_optimal_value_is_in_doubt_because_of_the_untried_actions_of_a_state_outside_the_log():
    given, optimal = jaxq.evaluate(leaking(10), "go", GAMMA, start="a"), jaxq.estimate(leaking(10), GAMMA).v
    assert (given.reason, optimal.reason[0]) == ("", "depends on actions that were never tried")
    assert (given.lower, given.upper) == pytest.approx((optimal.lower[0].item(), optimal.upper[0].item()))


def test_neither_gives_a_value_that_a_state_outside_the_log_could_move_by_a_standard_error():
    log = leaking(40)
    assert np.isnan(
        [jaxq.estimate(log, GAMMA).v.estimate[0], jaxq.evaluate(log, "go", GAMMA, start="a").estimate]
    ).all()
