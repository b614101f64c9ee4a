"""The empirical MDP of a sample: its solution, and the noise in each pair's TD target."""

from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from ...problems.mdp import MDP
from ...problems.policy_iteration import PolicyIteration
from ...problems.traps import trapped_states
from .transitions import Sample

ROUNDING = 1e-11  # targets that differ by less, relative to their magnitude, are equal

Floats = NDArray[np.float64]


def beyond_rounding(differences: Floats, magnitude: Floats) -> Floats:
    """The differences, with 0 for those that rounding numbers of this magnitude could cause."""
    return np.where(np.abs(differences) > ROUNDING * magnitude, differences, 0)


class Seen:
    """The pairs that a sample saw, and the states that it left.

    `pairs` and `states` hold their numbers in the sample, and all other arrays count them from 0. `state` is each
    pair's state, and `first` is each state's first pair.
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

    def moves(self, column: NDArray[np.int64]) -> sparse.csr_array:
        """The share of each pair's visits that go to each state or to the end, if the outcomes go to `column`."""
        counts = sparse.csr_array((self.sample.count, (self.row, column)), (len(self.pairs), len(self.states) + 1))
        shares = counts.data / np.repeat(self.visits, np.diff(counts.indptr))
        return sparse.csr_array((shares, counts.indices, counts.indptr), counts.shape)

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


def without_traps(sample: Sample) -> Sample:
    """With γ = 1, the sample less the pairs that risk a loop that costs for ever, unless all of them do."""
    if sample.gamma < 1:
        return sample
    seen = Seen(sample)
    trapped = trapped_states(seen.as_mdp(seen.moves(seen.column), seen.mean(sample.reward)))
    risky = np.isin(seen.row, seen.row[np.append(trapped, False)[seen.column]])
    return sample if risky.all() or not risky.any() else sample.only(~risky)


def average_value(sample: Sample) -> float:
    """The value of a state that pays the sample's mean reward, and ends an episode as often as its rows do.

    It moves with the rewards, whereas 0 would make a haven of the unknown wherever they are costs.
    """
    reward, ends = (float(np.average(each, weights=sample.count)) for each in (sample.reward, sample.terminated))
    if reward and sample.gamma == 1 and not ends:
        raise ValueError(
            "With gamma = 1 episodes must end, and no row of this log is terminated. "
            "Use gamma below 1, or name the states that end an episode with terminal=."
        )
    return reward and reward / (1 - sample.gamma + sample.gamma * ends)


class Model(Seen):
    """The empirical MDP, solved. `greedy` is each state's best pair.

    An outcome that is `lost` leads to a state that was never left. It counts as an ending whose `reward` includes the
    value of an average row. Raises ValueError if γ = 1 and the sample shows no way to end.
    """

    def __init__(self, sample: Sample) -> None:
        super().__init__(sample)
        self.lost = (self.column == len(self.states)) & ~sample.terminated
        self.reward = sample.reward
        if self.lost.any():
            self.reward = sample.reward + sample.gamma * average_value(sample) * self.lost
        moves, reward = self.moves(self.column), self.mean(self.reward)
        search = PolicyIteration(self.as_mdp(moves, reward))
        self.v, choice, magnitude = search.run()
        self.kernel = sample.gamma * moves[:, :-1]
        self.q = reward + self.kernel @ self.v
        self.greedy = self.first + choice
        # The size of the terms in each pair's q, which its rounding error follows.
        self.magnitude = self.mean(np.abs(self.reward)) + self.kernel @ magnitude

    @cached_property
    def gap(self) -> Floats:
        """How far each pair is behind its state's best."""
        return np.maximum(self.q[self.greedy][self.state] - self.q, 0)

    @cached_property
    def target(self) -> Floats:
        """r + γ·v(s′) for each outcome."""
        return self.reward + self.sample.gamma * np.append(self.v, 0)[self.column]

    @cached_property
    def td_error(self) -> Floats:
        return beyond_rounding(self.target - self.mean(self.target)[self.row], self.magnitude[self.row])

    @cached_property
    def noise(self) -> Floats:
        """The variance of each pair's mean target, as the sample shows it."""
        squares = self.td_error**2 * (self.sample.count if self.sample.weighted else 1)
        return self.mean(squares) / np.maximum(self.visits - 1, 1)

    @cached_property
    def unknown(self) -> tuple[Floats, NDArray[np.bool_]]:
        """Each pair's discounted chance of a state never left, and which states have an untried action."""
        sample = self.sample
        untried = (sample.available & (sample.visits == 0)).any(1)[self.states]
        return sample.gamma * self.mean(self.lost.astype(float)), untried

    def chance_to_reach(self, goals: NDArray[np.bool_]) -> Floats:
        """For each pair, the highest discounted chance that any policy has of entering one of the sample's `goals`."""
        sample = self.sample
        arrives = goals[sample.successor] & ~sample.terminated
        if not arrives.any():
            return np.zeros(len(self.pairs))
        moves = self.moves(np.where(arrives, len(self.states), self.column))
        at_once = sample.gamma * self.mean(arrives.astype(float))
        return at_once + sample.gamma * moves[:, :-1] @ PolicyIteration(self.as_mdp(moves, at_once)).run().value

    def generator(self) -> np.random.Generator:
        """Random numbers that depend on the data alone, and not on their labels."""
        return np.random.default_rng(np.sort(self.visits).round().astype(np.uint64))
