import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxq
from jaxq import theory
from tests.theory.literal import Papers, awkward, build, uneven_behaviour


def one_action(successors, chances):
    n, width = successors.shape
    return jaxq.MDP(
        np.repeat(np.arange(n), width),
        np.tile(chances, n),
        successors.ravel(),
        np.ones(n * width),
        np.zeros(n * width, dtype=bool),
        0.5,
        np.full(n, 1 / n),
        pd.RangeIndex(n),
        pd.RangeIndex(1),
    )


def birth_and_death(n, up):
    return one_action(np.clip(np.arange(n)[:, None] + [-1, 1], 0, n - 1), [1 - up, up])


@pytest.mark.parametrize("seed", range(3))
def test_the_law_and_the_mixing_time_are_those_of_the_chain_of_transitions(seed):
    mdp = awkward(seed=seed)
    behaviour = uneven_behaviour(mdp, seed)
    papers = Papers(mdp, behaviour)
    mu = theory.stationary_distribution(mdp, behaviour)
    assert_allclose(mu.fillna(0).values.ravel(), np.bincount(mdp.pair[papers.outcomes], papers.mu), atol=1e-12)
    assert mu.sel(state=["done", "lost"]).isnull().all()
    for tolerance in (0.9, 0.25, 0.01, 1e-6):
        assert theory.mixing_time(mdp, tolerance, behaviour) == papers.mixing_time(tolerance)


def test_a_slow_chain_mixes_when_the_definition_says():
    mdp = birth_and_death(15, 0.5)
    assert theory.mixing_time(mdp, 0.1) == Papers(mdp).mixing_time(0.1) > 50


def test_tiny_visit_rates_keep_their_relative_accuracy():
    expected = (1 / 9) ** np.arange(80)
    assert_allclose(theory.stationary_distribution(birth_and_death(80, 0.1))[:, 0], expected / expected.sum(), 1e-8)


def test_known_values_on_frozen_lake():
    mdp = jaxq.envs.frozen_lake(gamma=0.9)
    found = theory.assumptions(mdp)
    assert (found.irreducible, found.aperiodic, found.hold, found.pairs) == (True, True, False, 44)
    assert found.ties == {6: list(mdp.actions[[0, 2]])}
    assert (found.gap, found.mixing_time) == (0, 5)
    assert_allclose([found.rho, found.smallest_positive_gap], [0.001816827660919028, 0.0016821750104206307], 1e-9)
    assert found.beta == pytest.approx(1 - 0.1 * 0.001816827660919028, abs=1e-14)
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["ties"].keys() == {"6"}
    assert "do not all hold" in repr(found)


def test_gaps_skip_unavailable_actions_and_unvisited_states():
    rows = [(0, 0, 1, 1, 3, False), (0, 1, 1, 1, 1, False), (1, 1, 1, 0, 0, True), (2, 0, 1, 0, 0, False)]
    assert_allclose(theory.action_gaps(build(rows)), [2, np.inf, np.nan])


@pytest.mark.parametrize(
    ("rows", "period"),
    [
        ([(0, 0, 1, 1, 0, False), (1, 0, 1, 2, 0, False), (2, 0, 1, 0, 1, False)], 3),
        ([(0, 0, 1, 1, 0, False), (1, 0, 1, 1, 1, True)], 2),
        ([(0, 0, 1, 1, 0, False), (0, 1, 1, 0, 2, True), (1, 0, 1, 1, 1, True)], 1),
        ([(0, 0, 1, 0, 1, False)], 1),
    ],
)
def test_the_period_counts_restarts(rows, period):
    found = theory.assumptions(build(rows))
    assert found.aperiodic == (period == 1)
    assert (f"period {period}" in repr(found)) == (period > 1)
    assert found.rho > 0


def test_a_trap_is_reported_by_name():
    mdp = build([(0, 0, 1, 1, 1, False), (1, 0, 1, 1, 0, False)], states=["door", "pit"])
    found = theory.assumptions(mdp)
    assert (found.irreducible, found.rho, found.ties) == (False, None, {})
    assert "states pit never returns to door" in repr(found)
    with pytest.raises(ValueError, match="not irreducible"):
        theory.stationary_distribution(mdp)


def test_pairs_that_the_behaviour_skips_are_reported_by_name():
    mdp = awkward()
    behaviour = uneven_behaviour(mdp)
    behaviour[4] = [0.5, 0.5, 0]
    assert "never reaches 1 pair, starting with state park, action wait." in repr(theory.assumptions(mdp, behaviour))


def test_large_sparse_problems_leave_out_only_the_mixing_time():
    n, rng = 50_000, np.random.default_rng(0)
    shuffles = one_action(np.stack([rng.permutation(n) for _ in range(4)], axis=1), [0.25] * 4)
    for mdp in (birth_and_death(n, 0.5), shuffles):
        found = theory.assumptions(mdp)
        assert found.hold
        assert found.rho == pytest.approx(1 / n, rel=1e-6)
        assert found.mixing_time is None
        assert "mixing time is left out" in repr(found)


def test_a_bad_tolerance_is_refused():
    with pytest.raises(ValueError, match="between 0 and 1"):
        theory.mixing_time(jaxq.envs.gridworld_1x3(), 0)


def test_a_lead_of_a_millionth_is_no_tie():
    found = theory.assumptions(build([(0, 0, 1, 0, 1, True), (0, 1, 1, 0, 1 + 1e-6, True)]))
    assert (found.ties, found.gap) == ({}, pytest.approx(1e-6))
