import numpy as np
import pytest

import jaxq
from jaxq import envs, theory
from tests.support import awkward_mdp
from tests.theory.literal import build


def visited(table, mdp):
    """The entries of the pairs that can be visited, in NumPy, whose sums do not skip NaN as xarray's do."""
    return table.values[..., theory.stationary_distribution(mdp).notnull().values]


@pytest.mark.parametrize("mdp", [envs.gridworld_1x3(), envs.random_mdp(5, 3, 0.9), awkward_mdp(0)], ids=repr)
def test_it_tends_to_the_linear_term(mdp):
    linear = 1e-5 * visited(theory.bias_coefficient(mdp), mdp)
    assert abs(visited(theory.predict_bias(mdp, 1e-5), mdp) - linear).sum() < 0.01 * abs(linear).sum()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mdp", "alpha", "behaviour"),
    [
        (envs.gridworld_1x3(), 0.05, None),
        (envs.gridworld_4x4(), 0.2, None),
        (envs.frozen_lake(gamma=0.99), 0.2, None),
        (envs.frozen_lake(gamma=0.9), 0.1, [0.1, 0.4, 0.3, 0.2]),
        (awkward_mdp(0), 0.2, None),
    ],
    ids=str,
)
def test_it_is_within_a_tenth_of_simulation(mdp, alpha, behaviour):
    errors = jaxq.simulate(mdp, alpha, 4 * 10**6, 64, behaviour=behaviour).tail_average[:, 0] - jaxq.solve(mdp).q
    errors, predicted = visited(errors, mdp), visited(theory.predict_bias(mdp, alpha, behaviour), mdp)
    noise = 2 * errors.std(0).sum() / np.sqrt(64)
    assert abs(predicted - errors.mean(0)).sum() < 0.1 * abs(errors.mean(0)).sum() + noise


def test_a_deterministic_problem_has_no_bias():
    mdp = envs.frozen_lake(slippery=False)
    assert abs(visited(theory.predict_bias(mdp, 0.2), mdp)).max() < 1e-9


def test_it_says_when_it_is_out_of_its_depth():
    with pytest.warns(theory.TheoryWarning, match="outside the range"):
        theory.predict_bias(envs.gridworld_1x3(), 0.4)
    with pytest.raises(ValueError, match="too large"):
        theory.predict_bias(envs.random_mdp(300, 4), 0.1)
    tied_coins = build([(0, action, 0.5, 0, reward, False) for action in range(3) for reward in (-1, 1)], 0.999)
    with pytest.raises(ValueError, match="did not converge"):
        theory.predict_bias(tied_coins, 0.5)


@pytest.mark.slow
@pytest.mark.parametrize("steps", [10**4, 10**6])
def test_the_advice_predicts_its_error_and_beats_its_neighbours(steps):
    mdp = envs.random_mdp(4, 2, 0.9, seed=5)
    advice, exact = theory.advise_stepsize(mdp, steps), jaxq.solve(mdp).q
    result = jaxq.simulate(mdp, advice.stepsizes, steps, 200, burn_in=advice.burn_in)
    mse = ((jaxq.extrapolate(result) if advice.extrapolate else result.tail_average) - exact) ** 2
    assert 0.5 < mse.mean("run", skipna=False).sum(skipna=False) / advice.mse < 2
    others = (jaxq.simulate(mdp, [0.005, 0.02, 0.1, 0.4], steps, 200).tail_average - exact) ** 2
    assert mse.mean("run", skipna=False).sum(skipna=False) < 1.2 * others.values.mean(0).sum((1, 2)).min()


@pytest.mark.slow
def test_extrapolation_is_advised_where_the_bias_is_linear():
    # With one action there is no maximum, and a walk that lingers makes B large.
    mdp = build([(s, 0, chance, t, 1 - 2 * s, False) for s in (0, 1) for t, chance in ((s, 0.9), (1 - s, 0.1))])
    advice = theory.advise_stepsize(mdp, 10**5)
    assert advice.extrapolate
    result = jaxq.simulate(mdp, advice.stepsizes, 10**5, 400, burn_in=advice.burn_in)
    squares = ((jaxq.extrapolate(result) - jaxq.solve(mdp).q).values ** 2).sum((1, 2, 3))
    assert abs(squares.mean() - advice.mse) < 4 * squares.std() / np.sqrt(400)


@pytest.mark.slow
def test_under_ties_the_advice_predicts_no_error_unless_they_are_frozen():
    tied = jaxq.MDP.from_arrays(np.ones((1, 2, 1)), np.ones((1, 2)), 0.5, action_axis=1, reward_sd=1)
    advice, frozen = theory.advise_stepsize(tied, 10**5), theory.advise_stepsize(tied, 10**5, ties="frozen")
    assert np.isnan([advice.mse, advice.variance]).all() and 'ties="frozen"' in repr(advice)
    assert (advice.stepsizes, advice.burn_in) == (frozen.stepsizes, frozen.burn_in)
    # With the first action held greedy, A⁻¹ΣA⁻ᵀ has the diagonal 8 and 4.
    assert frozen.variance == pytest.approx(12 / (10**5 - frozen.burn_in), rel=0.1)
