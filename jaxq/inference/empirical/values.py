"""What can be reached from each pair of a model, and what that says of outcomes that were never seen."""

from functools import cached_property
from graphlib import TopologicalSorter
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .mdp import Floats, Model, beyond_rounding

UNSEEN_OUTCOMES = 2.0  # as Agresti and Coull add two successes to a binomial count


class Reach:
    """The graph of a model's moves. States that can each reach the other form a *group*."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.pair, self.successor = model.kernel.nonzero()
        origin, n_states = model.state[self.pair], len(model.states)
        self.moves = sparse.csr_array((np.ones(len(origin)), (origin, self.successor)), (n_states, n_states))
        n_groups, self.group = connected_components(self.moves, connection="strong")
        self.leads_to: dict[int, list[int]] = {group: [] for group in range(n_groups)}
        links = np.unique(self.group[origin].astype(np.int64) * n_groups + self.group[self.successor])
        for group, later in zip(*np.divmod(links, n_groups), strict=True):
            if group != later:
                self.leads_to[group].append(later)
        self.last_first = list(TopologicalSorter(self.leads_to).static_order())

    def largest(self, values: Floats) -> Floats:
        """The largest of the outcomes' `values` that can be reached, as (2, pair).

        The first row is from the pair itself, and the second is from its state, by any action.
        """
        model = self.model
        from_pair, from_group = np.full(len(model.pairs), -np.inf), np.full(len(self.leads_to), -np.inf)
        np.maximum.at(from_pair, model.row, values)
        np.maximum.at(from_group, self.group[model.state], from_pair)
        for group in self.last_first:
            from_group[group] = from_group[[group, *self.leads_to[group]]].max()
        from_state = from_group[self.group]
        np.maximum.at(from_pair, self.pair, from_state[self.successor])
        return np.stack([from_pair, from_state[model.state]])

    def normals(self, count: int) -> Floats:
        """Independent normal draws, as (pair, draw). Each group's own data seed its draws, so others do not matter."""
        model = self.model
        generators: dict[bytes, np.random.Generator] = {}
        draws, group = np.empty((len(model.pairs), count)), self.group[model.state]
        # By their data, so that the pairs' labels do not matter either.
        visits = model.visits.round()
        order = np.lexsort((model.q, visits, group))
        for pairs in np.split(order, np.bincount(group).cumsum()[:-1]):
            seed = visits[pairs].astype(np.uint64)
            # Groups with equal visits share a generator, or they would get equal draws.
            generator = generators.setdefault(seed.tobytes(), np.random.default_rng(seed))
            draws[pairs] = generator.standard_normal((len(pairs), count))
        return draws


class Extremes(NamedTuple):
    """Upper bounds on a value, and on one step's target r + γ·v(s′). Each is (2, pair), as from `Reach.largest`."""

    value: Floats
    target: Floats


class Ranges:
    """How low and high values and targets can be, by the rewards within reach and any stated range of rewards."""

    def __init__(self, reach: Reach) -> None:
        self.reach, self.model = reach, reach.model
        self.high, self.low = self.extremes(1), Extremes(*(-bound for bound in self.extremes(-1)))

    def extremes(self, sign: int) -> Extremes:
        """The upper bounds, if all rewards were multiplied by `sign`."""
        model, largest = self.model, self.reach.largest
        gamma, reward, ends = model.sample.gamma, sign * model.reward, model.column == len(model.states)
        final, running = largest(np.where(ends, reward, -np.inf)), largest(np.where(ends, -np.inf, reward))
        target = largest(sign * model.target)
        if model.sample.reward_range is None:
            return Extremes(highest_value(running, final, gamma), target)
        most = max(sign * limit for limit in model.sample.reward_range)
        # Undiscounted values would have no bound, so a log that pays only when an episode ends is taken at its word.
        pays_at_the_end = (gamma == 1) & (largest(np.where(ends, 0, np.abs(reward))) == 0)
        running = np.where(np.isinf(running) | pays_at_the_end, running, most)
        value = highest_value(running, np.where(np.isinf(final), final, most), gamma)
        later = largest(sign * np.append(model.v, 0)[model.column])
        return Extremes(value, np.maximum(target, np.minimum(most + gamma * later, value)))

    @cached_property
    def allowance(self) -> Floats:
        """The variance that a few more outcomes would add to each pair's mean target, as (2, pair).

        They are taken to be as far off as any target within reach.
        """
        model = self.model
        farthest = np.maximum(self.high.target - model.q, model.q - self.low.target)
        magnitude = self.reach.largest(model.magnitude[model.row])
        return UNSEEN_OUTCOMES * (beyond_rounding(farthest, magnitude) / model.visits) ** 2

    @cached_property
    def stake(self) -> Floats:
        """What one step into the unknown could be worth, as (2, pair)."""
        return self.high.target - self.low.target + self.reach.largest(np.abs(self.model.sample.reward))


def highest_value(running: Floats, final: Floats, gamma: float) -> Floats:
    """The most that a return can be, if steps that go on pay at most `running`, and those that end at most `final`."""
    if gamma < 1:
        return np.maximum(final, running / (1 - gamma))
    return np.maximum(final, np.select([running > 0, running == 0], [np.inf, 0], -np.inf))
