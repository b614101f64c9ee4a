"""The sampling error of the empirical MDP's solution, from the limit covariance, and what ties do to it."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ...problems.evaluation import DENSE_STATES, Equations, inverse_without_pivoting
from ..empirical.dependence import variance_inflation
from ..empirical.mdp import Floats, Model
from ..empirical.noise import CHUNK, Units
from ..empirical.values import Ranges, Reach
from .solution import Contrasts, leads

MAX_ENTRIES = 60_000_000  # pairs times states
PLAUSIBLE = 3.0  # an action this many standard errors behind may still be the best
ALMOST_ONE = 1 - 1e-12  # with γ = 1 a policy can idle for ever, and this factor makes its visits many, not infinite
DENSE_SHARE = 0.05  # a matrix with more of its entries filled multiplies faster when dense
DRAWS, SWEEPS = 256, 30


class Errors:
    """The sampling error of the empirical MDP's q.

    To first order it is ξ + W·ξ[greedy], where ξ is the error of each pair's mean target and has the variance `noise`.
    W, `occupancy`, is the discounted number of later visits to each state under the greedy policy, as (pair, state).

    `noise` is what the sample shows, plus an `allowance` for outcomes that it does not. That allowance looks at all
    that the pair's state can reach. The pair's own q does not depend on the other actions there, so for it
    `own_allowance` looks only at what the pair can reach.
    """

    def __init__(self, model: Model) -> None:
        self.model, self.reach = model, Reach(model)
        self.ranges = Ranges(self.reach)
        self.units = None if model.sample.unit is None else Units(model)
        self.own_allowance, self.allowance = self.ranges.allowance
        self.observed_noise = model.noise if self.units is None else self.units.noise
        self.noise = self.observed_noise + self.allowance
        n_states = len(model.states)
        self.kernel = (
            model.kernel.toarray() if model.kernel.nnz > DENSE_SHARE * len(model.pairs) * n_states else model.kernel
        )
        equations = Equations(ALMOST_ONE * model.kernel[model.greedy])
        if n_states > DENSE_STATES and equations.factors_are_sparse:
            self.greedy_value = equations.factors.solve
            inverse = self.greedy_value(np.eye(n_states, order="F"))
        else:
            inverse = inverse_without_pivoting(equations.system.toarray())
            self.greedy_value = inverse.dot
        self.occupancy = self.kernel @ inverse

    @cached_property
    def inflation(self) -> float:
        """Above 1 if the rows depend on each other in a way that these errors do not allow for."""
        model, sample = self.model, self.model.sample
        if not sample.in_order:
            return 1.0
        state = sample.pair // sample.available.shape[1]
        return variance_inflation(model.td_error, model.row, state, sample.successor, unit=sample.unit)

    def carried(self, values: Floats) -> Floats:
        """What errors in the pairs' targets do to q under the greedy policy."""
        return values + self.kernel @ self.greedy_value(values[self.model.greedy])

    def chunks(self, wanted: Contrasts) -> Iterator[tuple[slice, Floats]]:
        """The contrasts' occupancies, a few rows at a time."""
        together = max(1, CHUNK // len(self.model.states))
        for first in range(0, max(1, len(wanted.plus)), together):
            rows = slice(first, first + together)
            yield rows, wanted.of(self.occupancy, rows)

    def variance(self, wanted: Contrasts, noise: Floats, own_noise: Floats | None = None) -> Floats:
        """Of each contrast's error, if the pairs' mean targets are independent and have the variances `noise`.

        `own_noise`, if given, takes the place of `noise` for the first step of a pair's own q.
        """
        model, parts = self.model, []
        is_greedy = model.greedy[model.state] == np.arange(len(noise))
        direct = wanted.total(own_noise if wanted.of_pairs and own_noise is not None else noise)
        # A greedy pair's error enters both directly and through W, which gives a cross term.
        cross, state = 2 * wanted.of(noise * is_greedy), model.state[wanted.plus]
        for rows, weights in self.chunks(wanted):
            parts.append(weights**2 @ noise[model.greedy] + cross[rows] * weights[np.arange(len(weights)), state[rows]])
        return np.maximum(direct + np.concatenate(parts), 0)

    def observed(self, wanted: Contrasts) -> Floats:
        """The variance of each contrast, as the sample shows it."""
        if (units := self.units) is None:
            return self.variance(wanted, self.model.noise)
        parts = [units.variance(wanted.of(units.scores, rows), weights) for rows, weights in self.chunks(wanted)]
        return np.maximum(np.concatenate(parts), 0) + self.variance(wanted, units.lone_noise)

    def standard_error(self, wanted: Contrasts) -> Floats:
        """Of each contrast, with the allowance for unseen outcomes."""
        return np.sqrt(self.observed(wanted) + self.variance(wanted, self.allowance, self.own_allowance))

    def average(self, wanted: Contrasts, values: Floats) -> Floats:
        """For each contrast, the mean of the pairs' `values`, weighted by what each pair adds to its variance."""
        own_noise = self.observed_noise + self.own_allowance
        total = self.variance(wanted, self.noise, own_noise)
        return self.variance(wanted, self.noise * values, own_noise * values) / np.where(total > 0, total, 1)

    @cached_property
    def plausible(self) -> NDArray[np.bool_]:
        """The pairs that the data cannot tell from their state's best."""
        return self.model.gap <= PLAUSIBLE * self.standard_error(leads(self.model))

    def draws(self, count: int) -> Floats:
        """Normal draws of ξ in antithetic pairs, as (pair, draw)."""
        independent = self.noise if self.units is None else self.units.lone_noise + self.allowance
        half = np.sqrt(independent)[:, None] * self.reach.normals(count // 2)
        if self.units is not None:
            half += self.units.draws(count // 2, self.model.generator().spawn(1)[0])
        return np.hstack([half, -half])

    def drawn(self, wanted: Contrasts, targets: Floats, later: Floats) -> Floats:
        """Draws of the contrasts' errors, from draws of ξ and of the error in what follows the first step."""
        if wanted.of_pairs:
            own_share = (self.observed_noise + self.own_allowance) / np.where(self.noise > 0, self.noise, 1)
            targets = np.sqrt(own_share)[:, None] * targets
        return wanted.of(targets + later)

    def later(self, targets: Floats) -> Floats:
        """The error in what follows each pair's first step, under the greedy policy."""
        return self.kernel @ self.greedy_value(targets[self.model.greedy])

    @cached_property
    def tied_draws(self) -> tuple[Floats, Floats, Floats] | None:
        """Draws of ξ, and of the later error: with one best action, and if all plausible actions tied exactly.

        Whichever are truly best, the real error lies below the last.
        """
        model = self.model
        if self.plausible.sum() == len(model.states):
            return None
        targets = self.draws(DRAWS)
        tied = plain = self.later(targets)
        rivals = np.flatnonzero(self.plausible)
        firsts = np.flatnonzero(np.diff(model.state[rivals], prepend=-1))
        for _ in range(SWEEPS):
            before, tied = tied, self.kernel @ np.maximum.reduceat(targets[rivals] + tied[rivals], firsts)
        return targets, plain, before + self.carried(tied - before)  # what is left moves slowly, as under one policy

    def tie_effect(self, wanted: Contrasts, of: str) -> tuple[Floats, Floats]:
        """How far ties can shift each contrast's error, and by what factor they can spread it."""
        if self.tied_draws is None:
            return np.zeros(len(wanted.plus)), np.ones(len(wanted.plus))
        targets, later, later_tied = self.tied_draws
        plain, tied = self.drawn(wanted, targets, later), self.drawn(wanted, targets, later_tied)
        if of == "v":
            tied = np.maximum.reduceat(
                np.where(self.plausible[:, None], targets + later_tied, -np.inf), self.model.first
            )
        shift = np.abs(tied - plain).mean(1)
        return shift, np.maximum(1, tied.std(1) / (plain.std(1) + 1e-300))
