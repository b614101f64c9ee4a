"""Theory where the walk depends on the learner, where the learner has a fast part, and under each way to sample."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxq
from jaxq import behaviours, rules, theory
from tests.support import awkward_mdp

P = np.array([[0.8, 0.2, 0], [0, 0.7, 0.3], [0.5, 0, 0.5]])
REWARDS, PHI = np.array([1.0, 0, -2]), np.array([[1, 0], [0.5, 1], [-1, 1]])
THREE = jaxq.MDP.from_arrays(P[:, None], REWARDS, 0.9, start=0)
TWO = jaxq.MDP.from_arrays([[[0.5, 0.5], [0.8, 0.2]], [[0, 1], [0.1, 0.9]]], [[5, 10], [-1, 2]], 0.5, action_axis=0)
LINE = jaxq.envs.gridworld_1x3()


def assert_near(found, expected, tolerance=1e-8):
    np.testing.assert_allclose(np.ravel(found), np.ravel(expected), rtol=tolerance, atol=tolerance, equal_nan=False)


def constants(problem, *behaviour, **options):
    """θ*, B and the diagonal of the limit covariance."""
    return (
        theory.fixed_point(problem, *behaviour, **options).values.ravel(),
        theory.bias_coefficient(problem, *behaviour, **options).values.ravel(),
        theory.limit_covariance(problem, *behaviour, **options).values.diagonal(),
    )


def with_extra(theta):
    return theta, 0 * theta


def td_direction(theta, x):
    now, then = jnp.asarray(PHI)[x.state], jnp.asarray(PHI)[x.next_state]
    return (jnp.asarray(REWARDS)[x.state] + 0.9 * then @ theta - now @ theta) * now


def heavy_ball(state, x, alpha):
    velocity = 0.5 * state[1] + td_direction(state[0], x)
    return state[0] + alpha * velocity, velocity


def heavy_ball_with_alpha_inside(state, x, alpha):
    velocity = 0.5 * state[1] + alpha * td_direction(state[0], x)
    return state[0] + velocity, velocity


def nesterov(state, x, alpha):
    velocity = 0.5 * state[1] + td_direction(state[0], x)
    return state[0] + alpha * (0.5 * velocity + td_direction(state[0], x)), velocity


def reading_the_new_weights(state, x, alpha):
    theta = state[0] + alpha * state[1]
    return theta, 0.5 * state[1] + td_direction(theta, x)


def soft_expected_sarsa(q, t, alpha):
    following = jax.nn.softmax(q[t.next_state] / 2) @ q[t.next_state]
    return q.at[t.state, t.action].add(alpha * (t.reward + t.discount * following - q[t.state, t.action]))


@pytest.mark.slow
def test_the_known_values_of_a_learner_that_acts_by_its_softmax():
    found = constants(TWO, behaviours.softmax(2), rule=jaxq.Rule(lambda q: q, soft_expected_sarsa))
    assert_near(found[0], [8.989947, 12.166210, 4.084189, 4.530957], 1e-6)
    assert_near(found[1], [-0.605315, 0.318430, 0.168201, 0.022491], 1e-6)
    assert_near(found[2], [61.689024, 1.586369, 10.328839, 7.623574], 1e-6)


@pytest.mark.slow
def test_the_known_values_of_a_trace_and_that_none_gives_td0():
    rule = rules.sarsa_lambda(PHI[:, None], lam=0.5)
    assert_near(constants(THREE, rule=rule), [1.444537, -1.987186, -0.032284, 3.523361, 31.47806, 54.70158], 1e-6)
    assert_near(constants(THREE, rule=rule, params={"lam": 0}), constants(THREE, rule=rules.linear_td(PHI)))


@pytest.mark.slow
@pytest.mark.parametrize("update", [heavy_ball, heavy_ball_with_alpha_inside])
def test_the_known_values_of_momentum_on_a_chain(update):
    found = constants(jaxq.Chain(P), rule=jaxq.Rule(with_extra, update), q0=np.zeros(2))
    assert_near(found, [1.256820, -2.366886, 0.750586, 2.615068, 17.80190, 33.19760], 1e-6)


@pytest.mark.slow
def test_epsilon_greedy_is_a_fixed_behaviour_away_from_ties():
    q = jaxq.solve(LINE).q.values
    table = 0.15 + 0.7 * (q == q.max(1, keepdims=True))
    assert_near(constants(LINE, behaviours.epsilon_greedy(0.3)), constants(LINE, table))


FEATURES = np.random.default_rng(1).normal(size=(5, 2)) / 2
EPISODIC = awkward_mdp(0)
AFFINE = {
    "Nesterov": (jaxq.Chain(P), {"rule": jaxq.Rule(with_extra, nesterov), "q0": np.zeros(2)}),
    "look-ahead": (jaxq.Chain(P), {"rule": jaxq.Rule(with_extra, reading_the_new_weights), "q0": np.zeros(2)}),
    "time limit": (EPISODIC, {"rule": rules.linear_td(FEATURES), "time_limit": 3}),
    "iid": (EPISODIC, {"rule": rules.linear_td(FEATURES), "sampling": "iid"}),
    "synchronous": (LINE, {"rule": rules.sarsa(), "sampling": "synchronous"}),
    "two tables": (THREE, {"rule": rules.tdc(PHI, eta=3)}),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", AFFINE)
def test_the_exact_moments_have_the_slopes_that_theory_gives(name):
    problem, options = AFFINE[name]
    alpha, fixed = 1e-4, theory.fixed_point(problem, **options).values
    near, far = (theory.moments(problem, stepsize, **options) for stepsize in (alpha, 2 * alpha))
    slope = (4 * (near.mean.values[0] - fixed) - (far.mean.values[0] - fixed)) / (2 * alpha)
    assert_near(slope, theory.bias_coefficient(problem, **options), 1e-4)
    slope = (4 * near.covariance.values[0] - far.covariance.values[0]) / (2 * alpha)
    assert_near(slope, theory.stationary_covariance(problem, 1, **options), 1e-4)


def by_rank(here):
    """A smooth behaviour that is no softmax."""
    weights = 1 + 0.8 * jnp.tanh(here.values - here.values.mean())
    return weights / weights.sum()


def small(seed, episodic=False):
    mdp = jaxq.envs.garnet(3, 2, 2, 0.5, seed)
    return replace(mdp, terminated=(mdp.successor == 0) & (mdp.pair % 2 == 0)) if episodic else mdp


def learners(seed):
    return {
        "softmax": (small(seed), {"rule": rules.sarsa(), "behaviour": behaviours.softmax(0.5)}),
        "trace, own behaviour and episodes": (
            small(seed, episodic=True),
            {"rule": rules.sarsa_lambda(lam=0.8), "behaviour": jaxq.Behaviour(by_rank), "time_limit": 4},
        ),
        "replacing trace": (small(seed), {"rule": rules.sarsa_lambda(lam=0.9, replacing=True)}),
        "average reward": (
            replace(small(seed), gamma=1),
            {"rule": rules.differential_q(eta=0.5), "behaviour": behaviours.softmax(1)},
        ),
    }


def assert_agrees_with_simulation(problem, options, alpha=0.04, steps=25_000, runs=1000):
    """Extrapolating from two stepsizes takes the next order out of the bias and of the spread."""
    options = options | {"q0": theory.fixed_point(problem, **options)}
    fixed, coefficient, limit = constants(problem, **options)
    spread = theory.stationary_covariance(problem, 1, **options).values.diagonal()
    result = jaxq.simulate(problem, [alpha, 2 * alpha], steps, runs, burn_in=steps // 5, **options)
    average, last = (record.values.reshape(runs, 2, -1) - fixed for record in (result.tail_average, result.last))
    squares = (average - average.mean(0)) ** 2 * (steps - result.burn_in)
    samples = {
        "bias": ((4 * average[:, 0] - average[:, 1]) / (2 * alpha), coefficient),
        "spread": ((4 * last[:, 0] ** 2 - last[:, 1] ** 2) / (2 * alpha), spread),
        "limit covariance": (squares[:, 1], limit),
    }
    for name, (sample, expected) in samples.items():
        errors = (sample.mean(0) - expected) / (sample.std(0) / np.sqrt(runs))
        assert np.abs(errors).max() < 4, name
    assert np.abs(coefficient / (samples["bias"][0].std(0) / np.sqrt(runs))).max() > 8, "B is too small to be seen"


@pytest.mark.slow
@pytest.mark.parametrize("name", learners(0))
@pytest.mark.thorough
def test_simulation_agrees_within_its_sampling_error(name):
    assert_agrees_with_simulation(*learners(0)[name])


@pytest.mark.slow
def test_the_fixed_point_is_the_one_that_the_mean_dynamics_reach():
    """Each of two actions shows the one weight a reward that makes the learner prefer that action."""
    mdp = jaxq.MDP.from_arrays([[[1], [1]]], [[-1, 1]], gamma=0.5)
    rule = jaxq.Rule(
        lambda x: x, lambda x, t, alpha: x + alpha * (t.reward - x), values=lambda x, _: x * jnp.array([-1, 1])
    )
    options = {"rule": rule, "behaviour": behaviours.softmax(0.5)}
    root = 0.957504024  # of x = tanh(2x)
    for q0 in (-0.05, 3):
        assert_near(theory.fixed_point(mdp, q0=np.array([q0]), **options), np.sign(q0) * root)


@pytest.mark.slow
def test_errors_plots_and_intervals_use_the_theory_with_nothing_declared():
    problem, options = learners(0)["trace, own behaviour and episodes"]
    fixed, coefficient, limit = constants(problem, **options)
    result = jaxq.simulate(problem, [0.01, 0.4], 10**6, 16, q0=fixed.reshape(3, 2), burn_in=10**4, **options)
    assert_near(jaxq.limit(result), fixed)
    assert_near(jaxq.plots.numbers.bias_curve(result).linear, np.array([0.01, 0.4]) * np.abs(coefficient).sum())
    histogram = jaxq.plots.numbers.average_histogram(result, stepsize=0.01, state=0, action=1)
    assert_near(histogram.sd[0] ** 2, limit[1])
    intervals = jaxq.confidence_interval(result)
    reliable = intervals.reliable.values.reshape(16, 2, -1)
    is_biased = np.abs([[0.01], [0.4]] * coefficient) > 0.75 * np.sqrt(limit / 10**6)
    assert not reliable[:, is_biased].any()
    assert reliable[:, ~is_biased].mean() > 0.1


def clipped_trace(state, x, alpha):
    velocity = (0.5 * state[1] + td_direction(state[0], x)).clip(-50, 50)
    return state[0] + alpha * velocity, velocity


def growing(state, x, alpha):
    velocity = jnp.where(x.state == 0, 1.2, 0.1) * state[1] + td_direction(state[0], x)
    return state[0] + alpha * velocity, velocity


ON_CHAIN = {"mdp": jaxq.Chain(P), "q0": np.zeros(2)}
REFUSED = {
    "Adam": ({"mdp": THREE, "rule": rules.linear(PHI[:, None], optax.adam(1.0))}, "even at α = 0"),
    "clipped": (ON_CHAIN | {"rule": jaxq.Rule(with_extra, clipped_trace)}, "affine in that part"),
    "no variance": (ON_CHAIN | {"rule": jaxq.Rule(with_extra, growing)}, "does not forget its past fast enough"),
    "greedy": ({"mdp": LINE, "behaviour": behaviours.epsilon_greedy(0)}, "can stop trying some actions"),
    "counting": (
        {"mdp": LINE, "behaviour": jaxq.Behaviour(lambda here: jax.nn.softmax(-here.visits))},
        "reads the step or the visits",
    ),
    "tie": (
        {
            "mdp": jaxq.MDP.from_arrays([[[1], [1]]], [[1, 1]], 0.5, reward_sd=1),
            "behaviour": behaviours.epsilon_greedy(),
        },
        "kink",
    ),
    "process": ({"mdp": jaxq.Process(lambda key: 0.0, lambda x, key: (x, x))}, "needs a finite model"),
    "too large": (
        {"mdp": jaxq.envs.garnet(300, 4), "rule": rules.sarsa_lambda(), "behaviour": behaviours.softmax()},
        "too large",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", REFUSED)
def test_what_is_outside_the_theory_is_refused_with_the_reason(name):
    arguments, reason = REFUSED[name]
    with pytest.raises((ValueError, TypeError), match=reason):
        theory.bias_coefficient(**arguments)
