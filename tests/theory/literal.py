"""The papers' formulas as printed, on the chain of transitions, and small problems to try them on."""

import numpy as np
import pandas as pd

import jaxq


def build(rows, gamma=0.9, start=None, states=None, actions=None):
    """An MDP from rows of (state, action, probability, successor, reward, terminated)."""
    state, action, probability, successor, reward, terminated = map(np.array, zip(*sorted(rows), strict=True))
    n_states, n_actions = max(state.max(), successor.max()) + 1, action.max() + 1
    return jaxq.MDP(
        state * n_actions + action,
        probability.astype(float),
        successor,
        reward.astype(float),
        terminated.astype(bool),
        gamma,
        np.eye(n_states)[0] if start is None else np.array(start, dtype=float),
        pd.Index(states or range(n_states)),
        pd.Index(actions or range(n_actions)),
    )


def awkward(gamma=0.9, seed=0):
    """Labels, an unavailable action, noisy rewards, two starts, a terminal state and an unreachable one."""
    rng = np.random.default_rng(seed)
    rows = [(1, action, 1, 1, 0, True) for action in range(3)]
    for state in (0, 2, 3, 4, 5):
        for action in range(3):
            if (state, action) != (2, 1):
                targets = [*rng.choice([0, 2, 4, 5], 3), 1]
                for target, chance in zip(targets, rng.dirichlet([3, 3, 3, 1]), strict=True):
                    rows.append((state, action, chance, target, rng.normal() - 1, target == 1))
    states = ["home", "done", "shop", "lost", "park", "work"]
    return build(rows, gamma, [0.6, 0.1, 0, 0, 0.3, 0], states, ["walk", "ride", "wait"])


def uneven_behaviour(mdp, seed=0):
    weights = np.random.default_rng(seed).uniform(0.3, 1, mdp.shape) * mdp.available
    return weights / weights.sum(1, keepdims=True)


class Papers:
    """Every quantity by its definition. Coordinates are the visited pairs, or the features."""

    def __init__(self, mdp, behaviour=None, features=None):
        if behaviour is None:
            behaviour = mdp.available / mdp.available.sum(1, keepdims=True)
        state = mdp.pair // mdp.n_actions
        arrival = np.where(mdp.terminated[:, None], mdp.restart, np.eye(mdp.n_states)[mdp.successor])
        kernel = arrival[:, state] * behaviour.ravel()[mdp.pair] * mdp.probability
        law = mdp.restart[state] / mdp.restart[state].sum() @ np.linalg.matrix_power(kernel, 2**12)
        self.outcomes = np.flatnonzero(law > 0)
        self.P = kernel[np.ix_(self.outcomes, self.outcomes)]
        self.mu = law[self.outcomes] / law.sum()
        self.pairs = np.unique(mdp.pair[self.outcomes])
        if features is None:
            features = np.eye(mdp.n_states * mdp.n_actions)[:, self.pairs].reshape(*mdp.shape, -1)
        here = features.reshape(-1, features.shape[2])[mdp.pair[self.outcomes]]
        successor, reward = mdp.successor[self.outcomes], mdp.reward[self.outcomes]
        discount = mdp.gamma * ~mdp.terminated[self.outcomes]

        project = np.linalg.solve(here.T * self.mu @ here, here.T * self.mu)
        self.theta = np.zeros(features.shape[2])
        for _ in range(800):
            values = np.where(mdp.available, features @ self.theta, -np.inf)
            self.theta = project @ (reward + discount * values.max(1)[successor])
        ahead = features[successor, values.argmax(1)[successor]]
        self.A_of = np.einsum("xi,xj->xij", here, discount[:, None] * ahead - here)
        self.F = self.A_of @ self.theta + here * reward[:, None]
        self.A_bar = np.einsum("x,xij->ij", self.mu, self.A_of)

    def equation_31(self):
        reversed_kernel = self.P.T * self.mu / self.mu[:, None]
        Pi, identity = np.tile(self.mu, (len(self.mu), 1)), np.eye(len(self.mu))
        v = np.linalg.solve(identity - reversed_kernel + Pi, (reversed_kernel - Pi) @ self.F)
        return -np.einsum("x,xij,xj->i", self.mu, np.linalg.inv(self.A_bar) @ self.A_of, v)

    def poisson(self):
        term = self.F - self.mu @ self.F
        total = np.zeros_like(term)
        for _ in range(500):
            total, term = total + term, self.P @ term
        return total

    def theorem_4_sigma(self):
        X = self.poisson()
        surprise = X[None, :, :] - (self.P @ X)[:, None, :]
        return np.einsum("i,ij,ijk,ijl->kl", self.mu, self.P, surprise, surprise)

    def mixing_time(self, tolerance):
        power, steps = np.eye(len(self.mu)), 0
        while np.abs(power - self.mu).sum(1).max() / 2 > tolerance:
            power, steps = power @ self.P, steps + 1
        return steps
