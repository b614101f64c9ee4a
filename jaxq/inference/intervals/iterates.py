"""Intervals from the learner's own iterates: batch means, and random scaling."""

from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import integrate, optimize, stats

from ...simulation.continuing import rerun
from ...simulation.result import Result, study_of
from ...simulation.study import Study
from ...stepsizes.table import Stepsizes
from ..empirical.mdp import Floats
from ..empirical.reliability import Reason, first_reason
from .doubts import NEGLIGIBLE, doubts, near_ties
from .errors import Errors
from .plug_in import Margins
from .solution import Contrasts

BATCHES = {"batch_means": 10, "batch_means_rr": 10, "random_scaling": 40}
RELAXATIONS_PER_TENTH = 10  # of the slowest error, in each tenth of the window


def batch_means(result: Result, method: str) -> tuple[Floats, Floats]:
    """The iterates' means over consecutive batches, as (run, stepsize, …, entry, batch), and the batches' lengths.

    Any swept parameters follow the stepsize.
    """
    count, stepsizes = BATCHES[method], study_of(result, method).stepsizes
    if result.steps - result.burn_in < count:
        raise ValueError(
            f'{method} needs at least {count} steps after the burn-in. Run longer, or use method="plug_in".'
        )
    edges = np.array([result.burn_in + (result.steps - result.burn_in) * i // count for i in range(count + 1)])

    def means(chosen: Stepsizes | list[float]) -> Floats:
        options = {"at": edges, "burn_in": result.burn_in, "record": "tail_sum", "test_function": None}
        sums = rerun(result, stepsizes=chosen, progress=False, **options).tail_sum_at  # type: ignore[arg-type]
        flat = sums.values.reshape(*sums.shape[: sums.get_axis_num("step") + 1], -1)
        return np.diff(flat.swapaxes(-2, -1)) / np.diff(edges)

    if method != "batch_means_rr":
        return means(stepsizes), np.diff(edges)
    usable = stepsizes.constants <= 0.5
    if not usable.any():
        raise ValueError('batch_means_rr needs a constant stepsize of at most 0.5. Or use method="plug_in".')
    alphas = np.where(usable, stepsizes.constants, stepsizes.constants[usable][0])
    needed, columns = np.unique([alphas, 2 * alphas], return_inverse=True)
    single, double = np.moveaxis(means(needed.tolist())[:, columns], 1, 0)
    combined = 2 * single - double
    combined[:, ~usable] = np.nan
    return combined, np.diff(edges)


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


class Relaxations(NamedTuple):
    """For each stepsize, how many times the slowest error falls by the factor e."""

    in_burn_in: Floats
    in_window: Floats


def relaxations(study: Study, *, slowest: float, busiest: float) -> Relaxations:
    """`slowest` is that error's rate at α = 1, and `busiest` is the largest share of the visits that a pair has."""
    rates = study.stepsizes.at(np.linspace(0, study.steps - 1, 257).astype(np.int64))
    offset, exponent = study.stepsizes.visit_law
    rates = rates / (np.linspace(1, study.steps * busiest, 257)[:, None] + offset) ** exponent
    return Relaxations(
        in_burn_in=slowest * study.burn_in * rates[1 : 2 + 256 * study.burn_in // study.steps].mean(0),
        in_window=slowest * (study.steps - study.burn_in) * rates[-1],
    )


def iterate_reasons(bias: Floats, error: Floats, distance: Any, faded: Relaxations) -> dict[Reason, Any]:
    """`bias` is (…, stepsize, entry), `error` is each entry's standard error, and `distance` is the first iterate's."""
    left = distance * np.exp(-faded.in_burn_in) / np.maximum(faded.in_window, 1)
    biased = np.abs(bias) > NEGLIGIBLE * error
    return {
        Reason.TRANSIENT: left[..., None] > NEGLIGIBLE * error,
        Reason.SHORT_BATCHES: faded.in_window[:, None] < 10 * RELAXATIONS_PER_TENTH,
        Reason.BIAS: biased | (biased.mean(-1, keepdims=True) > 0.5),  # among many biased, one looks fine by luck
    }


@dataclass(frozen=True)
class Iterates:
    """One run's batch means, as (stepsize, entry, batch), and what is needed to judge them."""

    means: Floats
    lengths: Floats
    method: str
    study: Study
    q0: Floats

    def margins(self, errors: Errors, wanted: Contrasts, of: str, level: float, simultaneous: bool) -> Margins:
        """`errors` are those of the empirical MDP of the same window, whose noise is the tail average's own.

        So whatever separates the two estimates is the learner's bias or transient.
        """
        model, study = errors.model, self.study
        means = np.moveaxis(wanted.of(np.moveaxis(self.means[:, model.pairs], 1, 0)), 0, 1)
        level = 1 - (1 - level) / max(1, len(wanted.plus)) if simultaneous else level
        centre, half = centre_and_half_width(means, self.lengths, self.method, level)
        error = errors.standard_error(wanted)

        slowest = 1 / errors.carried(model.visits.sum() / model.visits).max()
        faded = relaxations(study, slowest=slowest, busiest=model.visits.max() / model.visits.sum())
        distance = np.abs(self.q0.ravel()[model.pairs] - model.q).max()
        reasons = iterate_reasons(centre - wanted.of(model.q), error, distance, faded)
        reasons[Reason.DIVERGED if self.method != "batch_means_rr" else Reason.NO_PARTNER] = np.isnan(centre)
        return Margins(
            centre,
            half,
            half,
            first_reason(reasons, doubts(errors, wanted, error), near_ties(errors, wanted, of, error)),
        )
