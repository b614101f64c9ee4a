"""The empirical MDP of a sample: its solution, and the noise in each pair's TD target."""

from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from ..problems.mdp import MDP
from ..problems.solve import PolicyIteration
from .sample import Sample

UNSEEN_OUTCOMES = 2.0  # as Agresti and Coull add two successes to a binomial count
ROUNDING = 1e-11  # targets that differ by less, relative to the largest, are equal

Floats = NDArray[np.float64]


class Model:
    """Numbers only the pairs that were seen and the states that were left, so its size follows the data.

    A state that was never left has value 0. Raises ValueError if γ = 1 and the sample shows no way to end.
    """

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        seen = sample.visits > 0
        self.pairs, self.states = np.flatnonzero(seen), np.flatnonzero(seen.any(1))
        self.visits = sample.visits[seen]
        self.state = np.repeat(np.arange(len(self.states)), seen.sum(1)[self.states])
        self.first = np.flatnonzero(np.diff(self.state, prepend=-1))

        # For each outcome: its pair, and its successor or, one past the last state, the end.
        self.row = (np.cumsum(seen) - 1)[sample.pair]
        number = np.where(seen.any(1), np.cumsum(seen.any(1)) - 1, len(self.states))
        self.column = np.where(sample.terminated, len(self.states), number[sample.successor])

        moves = sparse.csr_array((sample.count, (self.row, self.column)), (len(self.pairs), len(self.states) + 1))
        moves = sparse.csr_array(
            (moves.data / np.repeat(self.visits, np.diff(moves.indptr)), moves.indices, moves.indptr), moves.shape
        )
        reward = self.mean(sample.reward)
        search = PolicyIteration(self.as_mdp(moves, reward))
        self.v, choice = search.run()
        self.kernel = sample.gamma * moves[:, :-1]
        self.q = reward + self.kernel @ self.v
        self.greedy = self.first + choice

    def as_mdp(self, moves: sparse.csr_array, reward: Floats) -> MDP:
        """Each state's seen actions are numbered from 0, and each outcome pays its pair's mean."""
        n_states = len(self.states)
        rank = np.arange(len(self.pairs)) - self.first[self.state]
        n_actions = rank.max() + 1
        row = np.repeat(np.arange(len(self.pairs)), np.diff(moves.indptr))
        return MDP(
            pair=(self.state * n_actions + rank)[row],
            probability=moves.data,
            successor=moves.indices % n_states,
            reward=reward[row],
            terminated=moves.indices == n_states,
            gamma=self.sample.gamma,
            start=np.full(n_states, 1 / n_states),
            states=self.sample.states[self.states],
            actions=pd.RangeIndex(n_actions),
        )

    def mean(self, values: Floats) -> Floats:
        """For each pair, the mean over its outcomes. Exact where they are all equal."""
        anchor = np.empty(len(self.pairs))
        anchor[self.row] = values
        return anchor + np.bincount(self.row, self.sample.count * (values - anchor[self.row])) / self.visits

    @cached_property
    def gap(self) -> Floats:
        return np.maximum(self.q[self.greedy][self.state] - self.q, 0)

    @cached_property
    def target(self) -> Floats:
        """r + γ·v(s′) for each outcome."""
        return self.sample.reward + self.sample.gamma * np.append(self.v, 0)[self.column]

    def beyond_rounding(self, differences: Floats) -> Floats:
        return np.where(np.abs(differences) > ROUNDING * np.abs(self.target).max(), differences, 0)

    @cached_property
    def td_error(self) -> Floats:
        return self.beyond_rounding(self.target - self.mean(self.target)[self.row])

    @cached_property
    def noise(self) -> Floats:
        """The variance of each pair's mean target, as the sample shows it."""
        return self.mean(self.td_error**2) / np.maximum(self.visits - 1, 1)

    @cached_property
    def allowance(self) -> Floats:
        """The variance that a few more outcomes would add, were they as far off as any seen from any pair."""
        reach = self.beyond_rounding(np.maximum(self.target.max() - self.q, self.q - self.target.min()))
        return UNSEEN_OUTCOMES * (reach / self.visits) ** 2

    @cached_property
    def unknown(self) -> tuple[Floats, NDArray[np.bool_]]:
        """Each pair's discounted chance of a state never left, and which states have an untried action."""
        sample = self.sample
        untried = (sample.available & (sample.visits == 0)).any(1)[self.states]
        return sample.gamma * self.mean(((self.column == len(self.states)) & ~sample.terminated).astype(float)), untried

    def generator(self) -> np.random.Generator:
        """Random numbers that depend on the data alone, so that equal data give equal intervals."""
        return np.random.default_rng(self.visits.astype(np.uint64))
