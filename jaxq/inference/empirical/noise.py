"""Errors clustered by unit: rows of one unit may depend on each other in any way, and units are independent."""

import numpy as np
from scipy import sparse

from .mdp import Floats, Model

CHUNK = 2**22


class Units:
    """What each unit adds to the error of each pair's mean target (Liang and Zeger, 1986).

    `scores` is (pair, unit), and `scores @ scores.T` estimates the covariance of those errors. A unit pulls a mean
    towards itself, so its score is divided by √(1 − its share of the visits), as Bell and McCaffrey (2002) propose.
    With one row a unit, that gives the usual variance of a mean.

    A pair that one unit alone visited shows no spread between units. `lone_noise` is the variance of its rows.
    """

    def __init__(self, model: Model) -> None:
        sample = model.sample
        assert sample.unit is not None
        # As one complex number, a cell's visits and its errors are summed together.
        cells = sparse.csr_array((sample.count * (1 + 1j * model.td_error), (model.row, sample.unit)))
        n_units = np.diff(cells.indptr)
        pair = np.repeat(np.arange(len(model.pairs)), n_units)
        share = cells.data.real / model.visits[pair]
        score = cells.data.imag / model.visits[pair] / np.sqrt(np.where(share < 1, 1 - share, np.inf))
        self.scores = sparse.csr_array((score * (n_units[pair] > 1), cells.indices, cells.indptr), cells.shape)
        self.lone_noise = np.where(n_units == 1, model.noise, 0)
        self.noise = np.bincount(pair, self.scores.data**2) + self.lone_noise
        # Units of unequal size count for less (Kish, 1965).
        self.effective = np.minimum(1 / np.bincount(pair, share**2), np.maximum(model.visits, 1))
        self.greedy_scores = self.scores[model.greedy].T.tocsr()
        self.greedy_covariance = (self.greedy_scores.T @ self.greedy_scores).toarray()

    def variance(self, direct: sparse.csr_array, occupancy: Floats) -> Floats:
        """Of contrasts whose errors are their `direct` scores, plus `occupancy` times the greedy pairs' scores."""
        mixed = 2 * (direct @ self.greedy_scores).toarray() + occupancy @ self.greedy_covariance
        return direct.power(2).sum(1) + (mixed * occupancy).sum(1)

    def draws(self, count: int, generator: np.random.Generator) -> Floats:
        """Normal draws with the covariance of the scores, as (pair, draw)."""
        # In the order of their sizes, so that the units' labels do not matter.
        by_unit, together = self.scores.T.tocsr()[np.argsort(abs(self.scores).sum(0))], max(1, CHUNK // count)
        draws = np.zeros((self.scores.shape[0], count))
        for first in range(0, by_unit.shape[0], together):
            some = by_unit[first : first + together]
            draws += some.T @ generator.standard_normal((some.shape[0], count))
        return draws
