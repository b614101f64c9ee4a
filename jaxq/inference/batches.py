"""Intervals from the learner's own iterates: batch means, and random scaling."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import integrate, optimize, stats

from ..results.result import Result
from ..running.again import rerun
from ..stepsizes.table import Stepsizes
from .model import Floats
from .plug_in import NEGLIGIBLE, Errors, Margins
from .quantities import Contrasts
from .reasons import Reason, first_reason

BATCHES = {"batch_means": 10, "batch_means_rr": 10, "random_scaling": 40}
RELAXATIONS_PER_TENTH = 10  # of the slowest error, in each tenth of the window


def batch_means(result: Result, method: str) -> tuple[Floats, Floats]:
    """The iterates' means over consecutive batches, as (run, stepsize, entry, batch), and the batches' lengths."""
    count, stepsizes = BATCHES[method], result._study.stepsizes
    if result.steps - result.burn_in < count:
        raise ValueError(
            f'{method} needs at least {count} steps after the burn-in. Run longer, or use method="plug_in".'
        )
    edges = np.array([result.burn_in + (result.steps - result.burn_in) * i // count for i in range(count + 1)])

    def means(chosen: Stepsizes | list[float]) -> Floats:
        options = {"at": edges, "record": "partial_sum", "test_function": None, "progress": False}
        sums = rerun(result, stepsizes=chosen, **options).partial_sum_at.values  # type: ignore[arg-type]
        return np.diff(sums.reshape(*sums.shape[:3], -1), axis=2).swapaxes(2, 3) / np.diff(edges)

    if method != "batch_means_rr":
        return means(stepsizes), np.diff(edges)
    usable = stepsizes.constants <= 0.5
    if not usable.any():
        raise ValueError('batch_means_rr needs a constant stepsize of at most 0.5. Or use method="plug_in".')
    alphas = np.where(usable, stepsizes.constants, stepsizes.constants[usable][0])
    needed, columns = np.unique([alphas, 2 * alphas], return_inverse=True)
    single, double = np.moveaxis(means(needed.tolist())[:, columns], 1, 0)
    return np.where(usable[:, None, None], 2 * single - double, np.nan), np.diff(edges)


@cache
def scaling_multiplier(level: float) -> float:
    """The two-sided quantile of W(1) / √∫(W(t) − tW(1))²dt, which is 6.747 at 95% (Lee, Liao, Seo and Shin, 2022).

    Craig's form of the normal tail turns its tail into an integral of the bridge's Laplace transform.
    """

    def tail(c: float) -> float:
        def transform(angle: float) -> float:
            x = c / np.sin(angle)
            return np.sqrt(2 * x / -np.expm1(-2 * x)) * np.exp(-x / 2)

        return 2 / np.pi * integrate.quad(transform, 0, np.pi / 2)[0]

    return optimize.brentq(lambda c: tail(c) - (1 - level), 1e-9, 200)


def centre_and_half_width(means: Floats, lengths: Floats, method: str, level: float) -> tuple[Floats, Floats]:
    """From batch means along the last axis."""
    share = lengths / lengths.sum()
    centre = means @ share
    apart = means - centre[..., None]
    apart = np.where(np.abs(apart) <= 1e-9 * np.abs(centre[..., None]), 0, apart)  # rounding is not evidence
    if method == "random_scaling":
        return centre, scaling_multiplier(level) * np.sqrt((apart * share).cumsum(-1) ** 2 @ share)
    return centre, stats.t.ppf((1 + level) / 2, len(share) - 1) * np.sqrt(apart**2 @ share / (len(share) - 1))


@dataclass(frozen=True)
class Iterates:
    """One run's batch means, as (stepsize, entry, batch), and what is needed to judge them."""

    means: Floats
    lengths: Floats
    method: str
    result: Result

    def margins(self, errors: Errors, wanted: Contrasts, of: str, level: float, simultaneous: bool) -> Margins:
        """`errors` are those of the empirical MDP of the same window, whose noise is the tail average's own.

        So whatever separates the two estimates is the learner's bias or transient.
        """
        model, study = errors.model, self.result._study
        means = np.moveaxis(wanted.of(np.moveaxis(self.means[:, model.pairs], 1, 0)), 0, 1)
        level = 1 - (1 - level) / max(1, len(wanted.plus)) if simultaneous else level
        centre, half = centre_and_half_width(means, self.lengths, self.method, level)
        error = np.sqrt(errors.variance(wanted, errors.noise))

        slowest = 1 / errors.carried(model.visits.sum() / model.visits).max()
        rates = study.stepsizes.at(np.linspace(0, study.steps - 1, 257).astype(np.int64))
        offset, exponent = study.stepsizes.visit_law
        busiest = np.linspace(1, study.steps * model.visits.max() / model.visits.sum(), 257)[:, None]
        rates = rates / (busiest + offset) ** exponent
        before = slowest * study.burn_in * rates[1 : 2 + 256 * study.burn_in // study.steps].mean(0)
        within = slowest * self.lengths.sum() * rates[-1]
        left = np.abs(study.q0.ravel()[model.pairs] - model.q).max() * np.exp(-before) / np.maximum(within, 1)
        biased = np.abs(centre - wanted.of(model.q)) > NEGLIGIBLE * error
        reasons = {
            Reason.DIVERGED if self.method != "batch_means_rr" else Reason.NO_PARTNER: np.isnan(centre),
            Reason.TRANSIENT: left[:, None] > NEGLIGIBLE * error,
            Reason.SHORT_BATCHES: within[:, None] < 10 * RELAXATIONS_PER_TENTH,
            Reason.BIAS: biased | (biased.mean(1, keepdims=True) > 0.5),  # among many biased, one looks fine by luck
        }
        return Margins(
            centre, half, half, first_reason(reasons, errors.doubts(wanted, error), errors.near_ties(wanted, of, error))
        )
