"""Each value is right to its own precision, whatever the size of the others."""

from dataclasses import replace
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse import linalg

import jaxq
from jaxq import MDP, envs
from tests.theory.literal import build

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(params=["dense", "krylov", "factors"])
def solve(request, monkeypatch):
    """`jaxq.solve`, which sends a small problem down each of the ways to evaluate a policy."""

    def among_many_states(mdp):
        rows = zip(
            *divmod(mdp.pair, mdp.n_actions), mdp.probability, mdp.successor, mdp.reward, mdp.terminated, strict=True
        )
        idle = [(mdp.n_states + state, 0, 1, 0, 0, True) for state in range(300)]
        found = jaxq.solve(build([*rows, *idle], mdp.gamma))
        return SimpleNamespace(**{name: getattr(found, name)[: mdp.n_states] for name in ("q", "v", "policy")})

    if request.param == "factors":  # the iteration stalls
        monkeypatch.setattr(linalg, "bicgstab", lambda system, residual, *_, **__: (0 * residual, 1))
    return jaxq.solve if request.param == "dense" else among_many_states


def value_iteration(mdp, sweeps):
    """In long double. It only adds and multiplies a state's own terms, so no scale leaks into another."""
    firsts = np.flatnonzero(np.diff(mdp.pair, prepend=-1))
    value, q = np.zeros(mdp.n_states, np.longdouble), np.full(mdp.shape, -np.inf, np.longdouble)
    for _ in range(sweeps):
        targets = mdp.reward + mdp.gamma * ~mdp.terminated * value[mdp.successor]
        q.flat[mdp.pair[firsts]] = np.add.reduceat(mdp.probability * targets, firsts)
        value = q.max(1)
    return q.astype(float)


def assert_optimal(mdp, sweeps, rtol=1e-11, solve=jaxq.solve):
    found, q = solve(mdp), value_iteration(mdp, sweeps)
    assert_allclose(found.q.fillna(-np.inf), q, rtol=rtol, equal_nan=False)
    assert_allclose(q[np.arange(mdp.n_states), found.policy], q.max(1), rtol=rtol)


def growth_model(n):
    capital = np.linspace(0, 10, n)
    consumption = np.maximum(capital[:, None] ** 0.4 + 0.9 * capital[:, None] - capital, 1e-10)
    moves = [sparse.csr_array((np.ones(n), (np.arange(n), np.full(n, a))), (n, n)) for a in range(n)]
    return MDP.from_arrays(moves, consumption**-2 / -2, 0.95)


def winding_lake(n):
    rows = ["F" * n if i % 2 == 0 else ("H" * (n - 1) + "F")[:: 1 if i % 4 == 1 else -1] for i in range(n)]
    return ["S" + rows[0][1:], *rows[1:-1], rows[-1][:-1] + "G"]


def tiers(seed, n_states, gamma, sign):
    """Groups of states whose rewards are many decades apart. A state may move to a group of smaller rewards."""
    rng, rows = np.random.default_rng(seed), []
    scale = rng.choice(10.0 ** rng.uniform(-150, 150, 5), n_states)
    for state, action in np.ndindex(n_states, 3):
        for chance in rng.dirichlet(np.ones(3)) * 0.8:
            successor = rng.choice(np.flatnonzero(scale <= scale[state]))
            rows.append((state, action, chance, successor, sign * rng.random() * scale[state], False))
        rows.append((state, action, 0.2, state, 0, True))
    return build(rows, gamma)


def corridor(n, gamma, *, slip=0.0, cost=0.0):
    left, right = (
        sparse.csr_array((np.ones(n), (np.arange(n), np.clip(np.arange(n) + side, 0, n - 1))), (n, n))
        for side in (-1, 1)
    )
    moves = [(1 - slip) * left + slip * right, (1 - slip) * right + slip * left]
    return MDP.from_arrays(moves, (np.arange(n) == n - 1) - cost, gamma)


def test_the_growth_model(solve):
    assert solve(growth_model(30)).v[15] == pytest.approx(-5.012826, abs=1e-6)
    assert_optimal(growth_model(30), 800, solve=solve)


@pytest.mark.parametrize("n", [17, 25, 65])
def test_a_winding_lake_is_followed_to_its_goal(n):
    mdp, moves = envs.frozen_lake(winding_lake(n), gamma=0.9, slippery=False), (n * n + 2 * n - 3) // 2
    found, state = jaxq.solve(mdp), 0
    assert_allclose(found.v[0], float(Fraction(0.9) ** (moves - 1)), rtol=1e-12)
    for action in (found.policy.values[state] for _ in range(moves)):
        state = mdp.successor[mdp.pair == 4 * state + action].item()
    assert state == n * n - 1


@pytest.mark.parametrize("gamma", [0.9, 1])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("seed", range(4))
def test_values_three_hundred_decades_apart(seed, sign, gamma, solve):
    assert_optimal(tiers(seed, 25, gamma, sign), 200, solve=solve)


@pytest.mark.parametrize("gamma", [0.9, 1])
def test_values_far_apart_among_many_states(gamma):
    assert_optimal(tiers(0, 400, gamma, 1), 200)


@pytest.mark.parametrize("seed", range(4))
def test_values_far_apart_with_rewards_of_both_signs(seed, solve):
    plain = tiers(seed, 25, 0.9, 1)
    signs = np.random.default_rng(seed).choice([-1, 1], len(plain.reward))
    assert_optimal(replace(plain, reward=signs * plain.reward), 200, rtol=1e-9, solve=solve)


def test_a_small_value_is_not_spoiled_by_a_large_one_that_leads_to_it(solve):
    rows = [(0, 0, 1, 0, 1e-20, False), (1, 0, 1, 0, 1e20 / 3, False), (2, 0, 1, 0, 0.1, False)]
    assert_allclose(solve(build(rows)).v, [1e-19, 1e20 / 3, 0.1], rtol=1e-14)


def test_a_tiny_chance_of_winning_is_worth_playing_for(solve):
    # γ = 1. In each state one can give up, wait, or go on with the chance 0.1.
    moves = [(0, 1, 0, 0, True), (1, 1, None, 0, False), (2, 0.9, 0, 0, True)]
    rows = [(s, a, p, s if t is None else t, r, end) for s in range(60) for a, p, t, r, end in moves]
    rows += [(s, 2, 0.1, min(s + 1, 59), s == 59, s == 59) for s in range(60)]
    found = solve(build(rows, 1))
    assert_allclose(found.v, 0.1 ** np.arange(60, 0, -1), rtol=1e-12)
    assert (found.policy == 2).all()


def test_a_loop_that_pays_little_beside_a_large_value_is_still_refused():
    with pytest.raises(ValueError, match="state 0 can loop and collect reward for ever"):
        jaxq.solve(build([(0, 0, 1, 0, 0, True), (0, 1, 1, 0, 1e-9, False), (1, 0, 1, 1, 1e9, True)], 1))


@pytest.mark.parametrize(
    "loop",
    [
        [(0, 1, 1 / 3, 0, reward, False) for reward in (0.1, 0.2, -0.3)],
        [(0, 1, 1, 1, -0.3, False), (1, 0, 1, 2, 0.1, False), (2, 0, 1, 0, 0.2, False)],
    ],
)
def test_a_loop_whose_rewards_cancel_does_not_pay(loop, solve):
    assert solve(build([(0, 0, 1, 0, 0, True), *loop], 1)).v[0] == pytest.approx(0, abs=1e-15)


def test_a_state_that_can_idle_does_so_rather_than_pay_to_end():
    found = jaxq.solve(build([(0, 0, 1, 0, -1, True), (0, 1, 1, 0, 0, False)], 1))
    assert (found.v.item(), found.policy.item()) == (0, 1)


def test_of_tied_actions_the_first_is_given():
    rows = [
        (0, 0, 1, 0, 0.3, True),
        (0, 1, 1, 0, 0.1 + 0.2, True),
        (1, 0, 1, 0, 1e-30, True),
        (1, 1, 1, 0, 2e-30, True),
    ]
    assert jaxq.solve(build(rows)).policy.values.tolist() == [0, 1]


@pytest.mark.parametrize("slip", [0, 0.1])
def test_a_long_corridor_needs_no_more_rounds_than_a_short_one(slip, monkeypatch):
    rounds, splu = [], linalg.splu  # each round factors its policy's equations
    monkeypatch.setattr(linalg, "splu", lambda *given, **more: rounds.append(1) or splu(*given, **more))
    found = jaxq.solve(corridor(30_000, 0.9999, slip=slip, cost=0.01))
    assert (found.policy == 1).all()
    assert 1 <= len(rounds) <= 10


def test_rewards_near_the_end_of_float64(solve):
    mdp = envs.gridworld_4x4()
    assert_allclose(solve(replace(mdp, reward=1e300 * mdp.reward)).q, 1e300 * solve(mdp).q, rtol=1e-12)
    with pytest.raises(ValueError, match=r"overflow float64\. Scale the rewards down"):
        solve(replace(mdp, reward=1e307 * mdp.reward))
