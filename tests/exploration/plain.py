"""A problem with every complication, and the textbook's loop on it, in NumPy with its own random numbers."""

from dataclasses import replace

import numpy as np

from tests.support import awkward_mdp

QUIET = awkward_mdp(0, n_actions=4)
NOISY = replace(QUIET, reward_sd=np.linspace(0, 2, len(QUIET.pair)))


def pick(rng, weights):
    totals = weights.cumsum(1)
    return (totals <= rng.random((len(weights), 1)) * totals[:, -1:]).sum(1)


def epsilon_greedy(epsilon):
    def weights(values, step, visits):
        share = np.reshape(epsilon(step, visits) if callable(epsilon) else epsilon, (-1, 1))
        available, best = values > -np.inf, values == values.max(1, keepdims=True)
        return share * available / available.sum(1, keepdims=True) + (1 - share) * best / best.sum(1, keepdims=True)

    return weights


def softmax(temperature):
    return lambda values, step, visits: np.exp(values / temperature)


def textbook_loop(mdp, weights, *, alpha, steps, runs, episodes, time_limit=np.inf, sarsa=False):
    rng, run = np.random.default_rng(0), np.arange(runs)
    q, visits = np.tile(np.where(mdp.available, 0.0, -np.inf), (runs, 1, 1)), np.zeros((runs, *mdp.shape))
    returns, lengths = np.zeros((2, runs, steps + 1))
    episode, age, state, action = np.zeros((4, runs), int)
    for k in range(steps):
        state = np.where(age == 0, rng.choice(mdp.n_states, runs, p=mdp.restart), state)
        fresh = pick(rng, weights(q[run, state], k, visits[run, state]))
        action = np.where(age == 0, fresh, action) if sarsa else fresh
        outcome = pick(rng, (mdp.pair == (state * mdp.n_actions + action)[:, None]) * mdp.probability)
        reward, after = rng.normal(mdp.reward[outcome], mdp.reward_sd[outcome]), mdp.successor[outcome]
        following = pick(rng, weights(q[run, after], k + 1, visits[run, after]))
        value = q[run, after, following] if sarsa else q[run, after].max(1)
        q[run, state, action] += alpha * (reward + mdp.gamma * ~mdp.terminated[outcome] * value - q[run, state, action])
        visits[run, state, action] += 1
        returns[run, episode] += reward
        lengths[run, episode] += 1
        ended = mdp.terminated[outcome] | (age + 1 >= time_limit)
        episode, age, state, action = episode + ended, np.where(ended, 0, age + 1), after, following
    assert episode.min() >= episodes
    return {
        "last": q[:, mdp.available],
        "visits": visits[:, mdp.available],
        "episode_return": returns[:, :episodes],
        "episode_length": lengths[:, :episodes],
    }


def assert_same_mean(ours, theirs, name=""):
    """Entry by entry, within 4.5 standard errors."""
    error = np.sqrt(ours.var(0) / len(ours) + theirs.var(0) / len(theirs))
    assert (np.abs(ours.mean(0) - theirs.mean(0)) <= 4.5 * error + 1e-12).all(), name
