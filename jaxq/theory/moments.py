"""The stationary moments of the iterate, given the walk's state. docs/bias-prediction.md derives the equations."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_continuous_lyapunov

from .chain import Chain
from .greedy import optimum
from .maxima import Greedy, Maxima

Floats = NDArray[Any]


class Moments:
    """With x = q − mean, `first[s]` is E[x·1{s}] and `second[s]` is E[xxᵀ·1{s}].

    `second` is held as ν(s)·covariance + tilt[s] + tilt[s]ᵀ. Arrays over next states have one more entry, the end of
    an episode. Indices are s, u for states and i, j for pairs.
    """

    def __init__(self, chain: Chain, alpha: float) -> None:
        self.chain, self.alpha = chain, alpha
        n_states, n_pairs = chain.n_states, chain.n_pairs
        self.optimal, policy = optimum(chain)
        self.mean = self.optimal.copy()
        self.first = np.zeros((n_states, n_pairs))
        self.covariance = np.zeros((n_pairs, n_pairs))
        self.tilt = np.zeros((n_states, n_pairs, n_pairs))
        self.greedy = Greedy(chain.rows(policy, 0), np.zeros(n_states), np.zeros(n_states))
        self.maxima = Maxima(chain.live)
        self.pair_at = chain.rows(np.arange(n_pairs), 0).astype(int)
        self.next = np.where(chain.terminated, n_states, chain.successor)
        self.moves = self.by_next_state(np.ones(len(chain.pair)))
        # How much more often than usual the walk will be in each state, after arriving in another.
        excess = chain.fundamental - chain.nu
        self.echo = np.vstack([excess, chain.restart @ excess])
        # Where the walk lingers, a tilt pulls hard on itself, and full steps would overshoot.
        self.damping = 1 / (2 + 2 * alpha * (chain.behaviour * excess.diagonal()[chain.state]).max())

    def by_next_state(self, values: Floats) -> Floats:
        """E[value·1{pair, next state} | the pair's state], as (i, u)."""
        chain = self.chain
        sums = np.zeros((chain.n_pairs, chain.n_states + 1))
        np.add.at(sums, (chain.pair, self.next), chain.behaviour[chain.pair] * chain.probability * values)
        return sums

    def sweep(self) -> float:
        """Move every moment towards its equation's solution. Returns how far the mean was from its own, in ℓ1."""
        chain, alpha, gamma, pairs = self.chain, self.alpha, self.chain.mdp.gamma, np.arange(self.chain.n_pairs)
        state, nu = chain.state, chain.nu
        choice = np.vstack([chain.by_state(self.greedy.policy[chain.live]).toarray(), np.zeros(len(pairs))])
        value = choice @ self.mean + np.append(self.greedy.gain, 0)
        error = chain.reward + gamma * value[self.next] - self.mean[chain.pair]
        errors, slope = self.by_next_state(error), np.eye(len(pairs)) - chain.bootstrap @ choice[:-1]

        # The rows of `second` that the updates read: of the visited pair, and of each next state's greedy mixture.
        own_rows = nu[state, None] * self.covariance + self.tilt[state, pairs] + self.tilt[state, :, pairs]
        next_rows = (
            nu[:, None, None] * (choice @ self.covariance) + choice @ self.tilt + (self.tilt @ choice.T).swapaxes(1, 2)
        )
        drift = gamma * (self.first @ choice.T)[state] - self.first[state, pairs, None]
        pushes = errors * nu[state, None] + self.moves * drift  # E[δ·1{i, u}]
        next_variance = np.einsum("suj,uj->su", next_rows, choice) + np.outer(nu, np.append(self.greedy.scatter, 0))
        variance = own_rows[pairs, pairs, None] - 2 * gamma * own_rows @ choice.T + gamma**2 * next_variance[state]
        squares = self.by_next_state(error**2) * nu[state, None] + 2 * errors * drift + self.moves * variance

        total = np.empty_like(self.covariance)  # E[δ·1{i}·x] as (i, j)
        weights = np.hstack([self.echo, np.ones((len(self.echo), 1))])
        for s, here in enumerate(np.split(pairs, np.flatnonzero(np.diff(state)) + 1)):
            reached = np.flatnonzero(self.moves[here].any(0))
            change = gamma * next_rows[s, reached] - own_rows[here, None]
            change = errors[here][:, reached, None] * self.first[s] + self.moves[here][:, reached, None] * change
            change[np.arange(len(here)), :, here] += alpha / 2 * squares[here][:, reached]
            spread = weights[reached].T @ change
            total[here] = spread[:, -1]
            self.tilt[:, here] += self.damping * (alpha * spread[:, :-1].swapaxes(0, 1) - self.tilt[:, here])

        # The averages over s are found by Newton steps, since they relax far more slowly than the tilts.
        shift = np.linalg.solve(slope, pushes.sum(1) / chain.mu)
        self.mean += self.damping * shift
        self.first += self.damping * (alpha * (pushes @ self.echo).T - self.first)
        self.covariance += self.damping * solve_continuous_lyapunov(chain.mu[:, None] * slope, total + total.T)
        self.greedy = self.on_arrival(error, slope.diagonal(), choice)
        return float(np.abs(shift).sum())

    def on_arrival(self, error: Floats, pull: Floats, choice: Floats) -> Greedy:
        """The maximum over each state's actions while the walk is there, which is when updates read it."""
        chain, alpha, at = self.chain, self.alpha, self.pair_at
        states, nu = np.arange(chain.n_states)[:, None], chain.nu[:, None]
        both = chain.live[:, :, None] & chain.live[:, None]
        offset = self.first[states, at] / nu
        tilt = self.tilt[states[..., None], at[:, :, None], at[:, None]] / nu[..., None]
        covariance = self.covariance[at[:, :, None], at[:, None]] + tilt + tilt.swapaxes(1, 2)
        covariance = (covariance - offset[:, :, None] * offset[:, None]) * both
        # From one visit to the next, an entry is an autoregression driven by its own outcomes.
        centred = error - chain.expected(error)[chain.pair]
        second, third, fourth = (chain.expected(centred**power) for power in (2, 3, 4))
        cumulants = {2: second, 3: third, 4: fourth - 3 * second**2}
        kept = 1 - alpha * np.maximum(pull, 1e-6)
        own = np.array([chain.rows(alpha**r * cumulant / (1 - kept**r), 0) for r, cumulant in cumulants.items()])
        # The relative change in the spread of a pair's targets is linear in x.
        swell = chain.mdp.gamma * self.by_next_state(centred) @ choice / (chain.behaviour * second + 1e-300)[:, None]
        swell *= (second > 1e-20 * np.abs(self.mean).max() ** 2)[:, None]
        cross = swell @ self.covariance
        mixed, swells = (block[at[:, :, None], at[:, None]] * both for block in (cross, cross @ swell.T))
        joint = np.block([[covariance, mixed.swapaxes(1, 2)], [mixed, swells]])
        return self.maxima(self.mean[at] + offset, joint, own)
