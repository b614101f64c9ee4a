from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import jaxq
from jaxq import theory
from tests.theory.literal import Papers, awkward, build, uneven_behaviour

pytestmark = pytest.mark.filterwarnings("error::jaxq.theory.TheoryWarning")

PROBLEMS = {
    "1x3": jaxq.envs.gridworld_1x3,
    "random": lambda: jaxq.envs.random_mdp(4, 3, gamma=0.8, seed=1),
    "awkward": awkward,
    "undiscounted": lambda: awkward(gamma=1.0, seed=2),
}
AT_THE_FIXED_POINT = [
    theory.drift_matrix,
    theory.noise_covariance,
    theory.poisson_solution,
    theory.limit_covariance,
    theory.bias_coefficient,
    lambda mdp, **options: theory.stationary_covariance(mdp, 0.1, **options),
]


def close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-12, atol=1e-9 * min(1, np.abs(expected).max()), equal_nan=False)


@pytest.mark.parametrize("linear", [False, True])
@pytest.mark.parametrize("uniform", [True, False])
@pytest.mark.parametrize("name", PROBLEMS)
def test_short_forms_equal_the_papers_literal_ones(name, uniform, linear):
    mdp = PROBLEMS[name]()
    behaviour = None if uniform else uneven_behaviour(mdp)
    features = np.random.default_rng(3).normal(size=(*mdp.shape, 3)) if linear else None
    papers = Papers(mdp, behaviour, features)
    kept = np.arange(3) if linear else papers.pairs
    A, sigma, X, limit, B, last = (f(mdp, behaviour=behaviour, features=features).values for f in AT_THE_FIXED_POINT)
    A, sigma, limit, last = (matrix[np.ix_(kept, kept)] for matrix in (A, sigma, limit, last))
    inverse = np.linalg.inv(papers.A_bar)

    close(B.ravel()[kept], papers.equation_31())
    close(A, -papers.A_bar)
    close(X[np.ix_(papers.outcomes, kept)], papers.poisson())
    close(sigma, papers.theorem_4_sigma())
    close(limit, inverse @ papers.theorem_4_sigma() @ inverse.T)
    close(A @ last + last @ A.T, 0.1 * sigma)
    if linear:
        close(theory.linear_fixed_point(mdp, features, behaviour), papers.theta)


def test_known_values_on_the_line():
    mdp = jaxq.envs.gridworld_1x3()
    covariance = theory.limit_covariance(mdp).values
    assert_allclose(theory.bias_coefficient(mdp)[2], [0.04588916699734496, -0.10041245688471005], rtol=1e-9)
    assert_allclose(covariance.diagonal()[:2], [213.90434007348654, 264.0794321894895], rtol=1e-9)
    assert np.linalg.matrix_rank(covariance, tol=1e-8) == 4


def test_independent_data_have_no_linear_bias():
    rng = np.random.default_rng(0)
    mdp = build([(s, a, 1 / 3, t, rng.normal(), True) for s in range(3) for a in range(2) for t in range(3)])
    assert_allclose(theory.bias_coefficient(replace(mdp, start=np.array([0.2, 0.3, 0.5]))), 0, atol=1e-12)


def test_tables_keep_labels_and_pad_what_cannot_be_visited():
    mdp = awkward()
    bias, covariance = theory.bias_coefficient(mdp), theory.limit_covariance(mdp)
    hidden = np.zeros(mdp.shape, dtype=bool)
    hidden[[1, 3]] = hidden[2, 1] = True
    assert bias.dims == ("state", "action")
    assert list(bias.state.values) == list(mdp.states)
    assert (bias.isnull().values == hidden).all()
    assert (covariance.isnull().values == hidden.ravel()[:, None] | hidden.ravel()).all()
    assert covariance.sel(pair=("park", "ride"), other_pair=("home", "wait")) == covariance.values[13, 2]


def test_one_hot_features_give_the_tabular_results():
    mdp = awkward()
    one_hot = np.eye(18).reshape(6, 3, 18)
    for function in AT_THE_FIXED_POINT:
        tabular = function(mdp).values.ravel()
        assert np.isfinite(tabular).sum() >= 11  # the pairs that can be visited
        assert_allclose(function(mdp, features=one_hot).values.ravel(), tabular, atol=1e-9)


def test_labelled_features_are_matched_by_label():
    mdp = awkward()
    plain = np.random.default_rng(0).normal(size=(6, 3, 2))
    labelled = xr.DataArray(plain, {"state": mdp.states, "action": mdp.actions}, ("state", "action", "basis"))
    shuffled = labelled.sortby("state").transpose("basis", "action", "state")
    assert_allclose(theory.linear_fixed_point(mdp, shuffled), theory.linear_fixed_point(mdp, plain), equal_nan=False)


@pytest.mark.parametrize("function", AT_THE_FIXED_POINT)
def test_ties_are_named_unless_they_are_frozen_or_do_not_matter(function):
    lake, frozen = jaxq.envs.frozen_lake(gamma=0.9), {}
    if function not in (theory.noise_covariance, theory.poisson_solution):
        frozen = {"ties": "frozen"}
        with pytest.raises(ValueError, match=r"tie at state 6,.*frozen"):
            function(lake)
    assert np.isfinite(function(lake, **frozen)).sum() >= 44  # the pairs that can be visited


@pytest.mark.parametrize("function", AT_THE_FIXED_POINT)
def test_failed_assumptions_are_named(function):
    with pytest.raises(ValueError, match=r"not irreducible.*never reaches"):
        function(jaxq.envs.gridworld_1x3(), behaviour=[1, 0])
    with pytest.raises(ValueError, match=r"not aperiodic.*period 2"):
        function(build([(0, 0, 1, 1, 1, False), (1, 0, 1, 0, 0, False)]))


@pytest.mark.parametrize("function", AT_THE_FIXED_POINT)
def test_a_large_problem_is_refused_with_its_size(function):
    n = 7000
    mdp = build([(s, 0, 0.5, (s + step) % n, s % 2, False) for s in range(n) for step in (0, 1)], start=np.ones(n) / n)
    with pytest.raises(ValueError, match=r"too large.* × 7,000 matrix"):
        function(mdp)


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (np.ones((6, 2)), "shape"),
        (np.ones((3, 2, 2)), "full column rank"),
        (np.zeros((3, 2, 2)), "full column rank"),
        (np.full((3, 2, 1), np.nan), "NaN"),
    ],
)
def test_bad_features_are_explained(features, message):
    with pytest.raises(ValueError, match=message):
        theory.linear_fixed_point(jaxq.envs.gridworld_1x3(), features)


def test_features_without_a_stable_fixed_point_are_explained():
    # The θ → 2θ example: the behaviour policy rarely stays where the greedy one does.
    rows = [(s, a, 1, a, -1, False) for s in range(2) for a in range(2)]
    features = np.array([[[1.0], [2.0]], [[1.0], [2.0]]])
    with pytest.raises(ValueError, match="does not converge"):
        theory.linear_fixed_point(replace(build(rows, 0.99), reward=np.ones(4)), features, [0.9, 0.1])


@pytest.mark.parametrize("alpha", [0, -0.1, 1.5, np.nan])
def test_a_bad_stepsize_is_refused(alpha):
    with pytest.raises(ValueError, match="stepsize"):
        theory.stationary_covariance(jaxq.envs.gridworld_1x3(), alpha)


@pytest.mark.parametrize("function", AT_THE_FIXED_POINT[3:])
def test_a_fixed_point_that_repels_has_no_limit_law(function):
    # Without rewards θ* = 0. The greedy action has the larger feature and is seldom taken, so A is negative.
    mdp, features = build([(0, 0, 1, 0, 0, False), (0, 1, 1, 0, 0, False)]), np.array([[[2.0], [1.0]]])
    with pytest.raises(ValueError, match="not stable"):
        function(mdp, behaviour=[0.1, 0.9], features=features)
