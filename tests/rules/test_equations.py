"""Each rule's update against rlax, or against its published equations as a plain loop."""

from types import SimpleNamespace

import jax
import numpy as np
import pytest
import rlax

import jaxq
from jaxq import rules
from tests.support import awkward_mdp

MDP, STEPS, ALPHA = awkward_mdp(0), 300, 0.05
RNG = np.random.default_rng(0)
Q0, V0 = np.where(MDP.available, RNG.normal(size=MDP.shape), -np.inf), RNG.normal(size=MDP.n_states)
PHI, THETA0 = RNG.uniform(size=(MDP.n_states, 2)), RNG.normal(size=2)
BEHAVIOUR = MDP.available / MDP.available.sum(1, keepdims=True)
TARGET = (weights := MDP.available * RNG.uniform(size=MDP.shape)) / weights.sum(1, keepdims=True)


def walk():
    """A trajectory in which some episodes terminate and others are cut short."""
    state, action = 0, 0
    for step in range(STEPS):
        outcome = RNG.choice(len(MDP.pair), p=MDP.probability * (MDP.pair == state * MDP.n_actions + action))
        successor, terminated = MDP.successor[outcome], MDP.terminated[outcome]
        ended = terminated or step % 7 == 6
        following = RNG.integers(MDP.n_states) if ended else successor
        next_action = RNG.choice(MDP.n_actions, p=BEHAVIOUR[following if terminated else successor])
        yield SimpleNamespace(
            state=state,
            action=action,
            reward=MDP.reward[outcome],
            next_state=successor,
            discount=MDP.gamma * ~terminated,
            next_available=MDP.available[successor],
            next_action=next_action,
            step=float(step),
            ended=ended,
        )
        state = following
        action = RNG.choice(MDP.n_actions, p=BEHAVIOUR[state]) if ended else next_action


WALK = list(walk())


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


def assert_learns(rule, start, expected, alphas=(ALPHA,) * STEPS):
    def step(state, inputs):
        return rule.update(state, *inputs, *rule.params.values()), None

    columns = {name: np.array([vars(t)[name] for t in WALK]) for name in vars(WALK[0])}
    state, _ = jax.lax.scan(step, rule.init(start), (jaxq.Transition(**columns, key=None), np.array(alphas)))
    assert np.isfinite(expected[np.isfinite(start)]).all()
    np.testing.assert_allclose(state[0] if isinstance(state, tuple) else state, expected, rtol=1e-9, atol=1e-9)


def by_td_error(error):
    q = Q0.copy()
    for t in WALK:
        q[t.state, t.action] += ALPHA * error(np.where(MDP.available, q, 0), t)
    return q


def test_sarsa():
    sarsa = jax.jit(rlax.sarsa)
    assert any(not t.next_available[t.next_action] for t in WALK)  # after a termination
    expected = by_td_error(
        lambda q, t: sarsa(q[t.state], t.action, t.reward, t.discount, q[t.next_state], t.next_action)
    )
    assert_learns(rules.sarsa(), Q0, expected)


def test_expected_sarsa():
    expected_sarsa = jax.jit(rlax.expected_sarsa)

    def error(q, t):
        policy = 0.3 * BEHAVIOUR[t.next_state]
        policy[np.where(t.next_available, q[t.next_state], -np.inf).argmax()] += 0.7
        return expected_sarsa(q[t.state], t.action, t.reward, t.discount, q[t.next_state], policy)

    assert_learns(rules.expected_sarsa(0.3), Q0, by_td_error(error))


def test_soft_q():
    def error(q, t):
        value = 0.5 * np.log(np.exp(q[t.next_state, t.next_available] / 0.5).sum())
        return t.reward + t.discount * value - q[t.state, t.action]

    assert_learns(rules.soft_q(0.5), Q0, by_td_error(error))


def target(q, t):
    return t.reward + t.discount * q[t.next_state].max()


def test_speedy_q():
    q, earlier = Q0.copy(), {}
    for t in WALK:
        pair = t.state, t.action
        old, new = target(earlier.get(pair, Q0), t), target(q, t)
        earlier[pair] = q.copy()
        q[pair] += ALPHA * (old - q[pair]) + (1 - ALPHA) * (new - old)
    assert_learns(rules.speedy_q(), Q0, q)


def test_zap_q():
    q, drift, unit, alphas = Q0.copy(), np.eye(Q0.size), np.eye(Q0.size).reshape(*Q0.shape, -1), []
    for t in WALK:
        here, greedy = unit[t.state, t.action], unit[t.next_state, q[t.next_state].argmax()]
        drift += (t.step + 2) ** -0.7 * (np.outer(here, here - t.discount * greedy) - drift)
        alphas.append(1 / (t.step + 1))
        q += alphas[-1] * (target(q, t) - q[t.state, t.action]) * np.linalg.solve(drift, here).reshape(q.shape)
    assert_learns(rules.zap_q(0.7), Q0, q, alphas)


def test_variance_reduced_q():
    q = Q0.copy()
    for first, middle, end in ((0, 2, 8), (8, 14, 32), (32, 50, 104), (104, 158, 320)):
        anchor, targets = q.copy(), {}
        for t in WALK[first:middle]:
            targets.setdefault((t.state, t.action), []).append(target(anchor, t))
        for t in WALK[middle:end]:
            if (pair := (t.state, t.action)) in targets:
                q[pair] += ALPHA * (target(q, t) - target(anchor, t) + np.mean(targets[pair]) - q[pair])
    assert_learns(rules.variance_reduced_q(first_epoch=8, growth=3, share=0.25), Q0, q)


def test_td_lambda():
    v, episode = V0.copy(), []
    for t in WALK:
        episode.append(t.state)
        error = t.reward + t.discount * v[t.next_state] - v[t.state]
        for age, state in enumerate(reversed(episode)):
            v[state] += ALPHA * (MDP.gamma * 0.6) ** age * error
        episode = [] if t.ended else episode
    assert_learns(rules.td_lambda(0.6), V0, v)


@pytest.mark.parametrize("policies", [{}, {"target": TARGET, "behaviour": BEHAVIOUR}])
def test_linear_td_and_tdc(policies):
    plain, theta, w = THETA0.copy(), THETA0.copy(), np.zeros(2)
    for t in WALK:
        ratio = TARGET[t.state, t.action] / BEHAVIOUR[t.state, t.action] if policies else 1
        phi, following = PHI[t.state], PHI[t.next_state]
        plain += ALPHA * ratio * (t.reward + t.discount * following @ plain - phi @ plain) * phi
        error = t.reward + t.discount * following @ theta - phi @ theta
        theta += ALPHA * ratio * (error * phi - t.discount * following * (phi @ w))
        w += 3 * ALPHA * (ratio * error - phi @ w) * phi
    assert_learns(rules.linear_td(PHI, **policies), THETA0, plain)
    assert_learns(rules.tdc(PHI, **policies, eta=3), THETA0, theta)
