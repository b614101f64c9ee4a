"""The empirical MDP, whose probabilities are the frequencies of some transitions."""

from functools import cached_property
from graphlib import TopologicalSorter

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ...problems.mdp import MDP
from ...problems.policy_iteration import PolicyIteration
from .transitions import Flags, Floats, Integers, Transitions


class EmpiricalMDP:
    """The MDP of the pairs that some `rows` visit, and of the states that they leave.

    `pairs` and `states` hold their numbers in the rows, and all other arrays count them from 0. `state` is each pair's
    state, and `first` is each state's first pair. `row` is each row's pair, and `column` is its successor or, one past
    the last state, the end.

    A row that leads `outside`, to a state that no row leaves, counts as an ending. Its `reward` then includes the
    discounted `average_value`.
    """

    def __init__(self, rows: Transitions) -> None:
        self.rows = rows
        seen = rows.visits > 0
        self.pairs, self.states = np.flatnonzero(seen), np.flatnonzero(seen.any(1))
        self.visits = rows.visits[seen]
        self.state = np.repeat(np.arange(len(self.states)), seen.sum(1)[self.states])
        self.first = np.flatnonzero(np.diff(self.state, prepend=-1))

        self.row = (np.cumsum(seen) - 1)[rows.pair]
        number = np.where(seen.any(1), np.cumsum(seen.any(1)) - 1, len(self.states))
        self.column = np.where(rows.terminated, len(self.states), number[rows.successor])
        self.outside = (self.column == len(self.states)) & ~rows.terminated
        self.reward = rows.reward + rows.gamma * self.average_value * self.outside
        self.mean_reward, self.moves = self.mean(self.reward), self.moves_to(self.column)
        self.kernel = rows.gamma * self.moves[:, :-1]

    @cached_property
    def average_value(self) -> float:
        """The value of a state that pays the mean reward, and ends an episode as often as the rows do.

        It stands in for an unknown value. Unlike 0, it does not make the unknown look good where rewards are costs.
        """
        rows = self.rows
        reward, ends = (float(np.average(each, weights=rows.count)) for each in (rows.reward, rows.terminated))
        return reward / (1 - rows.gamma + rows.gamma * ends or np.inf)

    def mean(self, values: Floats) -> Floats:
        """For each pair, the mean of its rows' values. It is exact where they are all equal."""
        anchor = np.empty(len(self.pairs))
        anchor[self.row] = values
        return anchor + np.bincount(self.row, self.rows.count * (values - anchor[self.row])) / self.visits

    def as_table(self, values: Floats) -> Floats:
        """The pairs' values as (state, action), with 0 for a pair that has no row."""
        table = np.zeros(self.rows.available.shape)
        table.flat[self.pairs] = values
        return table

    def moves_to(self, column: Integers) -> sparse.csr_array:
        """The share of each pair's visits that go to each state or to the end, if the rows go to `column`."""
        counts = sparse.csr_array((self.rows.count, (self.row, column)), (len(self.pairs), len(self.states) + 1))
        shares = counts.data / np.repeat(self.visits, np.diff(counts.indptr))
        return sparse.csr_array((shares, counts.indices, counts.indptr), counts.shape)

    def as_mdp(self, moves: sparse.csr_array, reward: Floats) -> MDP:
        """An MDP with these moves and these rewards of the pairs. Each state's actions are numbered from 0."""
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
            gamma=self.rows.gamma,
            start=np.full(n_states, 1 / n_states),
            states=self.rows.states[self.states],
            actions=pd.RangeIndex(n_actions),
        )

    @cached_property
    def chance_outside(self) -> Floats:
        """Each pair's discounted chance of going to a state that no row leaves."""
        return self.rows.gamma * self.mean(self.outside.astype(float))

    @cached_property
    def has_untried_action(self) -> Flags:
        """Whether each state has an available action with no row."""
        return (self.rows.available & (self.rows.visits == 0)).any(1)[self.states]

    def chance_to_reach(self, goals: Flags) -> Floats:
        """For each pair, the highest discounted chance that any policy has of entering one of the rows' `goals`."""
        rows = self.rows
        arrives = goals[rows.successor] & ~rows.terminated
        if not arrives.any():
            return np.zeros(len(self.pairs))
        moves = self.moves_to(np.where(arrives, len(self.states), self.column))
        at_once = rows.gamma * self.mean(arrives.astype(float))
        return at_once + rows.gamma * moves[:, :-1] @ PolicyIteration(self.as_mdp(moves, at_once)).run().value

    @cached_property
    def graph(self) -> "Graph":
        return Graph(self)


class Graph:
    """Which states lead to which, by any action. `component` numbers each state's strongly connected component."""

    def __init__(self, mdp: EmpiricalMDP) -> None:
        self.row, self.state = mdp.row, mdp.state
        self.pair, self.successor = mdp.kernel.nonzero()
        origin, n_states = mdp.state[self.pair], len(mdp.states)
        self.edges = sparse.csr_array((np.ones(len(origin)), (origin, self.successor)), (n_states, n_states))
        count, self.component = connected_components(self.edges, connection="strong")
        self.leads_to: dict[int, list[int]] = {component: [] for component in range(count)}
        links = np.unique(self.component[origin].astype(np.int64) * count + self.component[self.successor])
        for component, later in zip(*np.divmod(links, count), strict=True):
            if component != later:
                self.leads_to[component].append(later)
        self.last_first = list(TopologicalSorter(self.leads_to).static_order())

    def largest_reachable(self, values: Floats) -> Floats:
        """The largest of the rows' `values` that can be reached, as (2, pair).

        The first row is from the pair itself, and the second is from its state, by any action.
        """
        from_pair, from_component = np.full(len(self.state), -np.inf), np.full(len(self.leads_to), -np.inf)
        np.maximum.at(from_pair, self.row, values)
        np.maximum.at(from_component, self.component[self.state], from_pair)
        for component in self.last_first:
            from_component[component] = from_component[[component, *self.leads_to[component]]].max()
        from_state = from_component[self.component]
        np.maximum.at(from_pair, self.pair, from_state[self.successor])
        return np.stack([from_pair, from_state[self.state]])
