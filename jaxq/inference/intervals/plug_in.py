"""Normal intervals around the empirical MDP's solution, widened where actions may tie."""

import numpy as np
from scipy import special

from ..empirical.reliability import Reason, first_reason
from ..empirical.transitions import Floats
from .contrasts import Contrasts
from .errors import MAX_ENTRIES, Errors
from .margins import Margins, limited, plug_in_reasons

BAND_DRAWS = 4000
ENDLESS = 1e9  # discounted steps


def plug_in(errors: Errors, wanted: Contrasts, of: str, *, level: float, simultaneous: bool) -> Margins:
    """Normal intervals from the limit covariance, widened where actions may tie."""
    error = errors.standard_error(wanted)
    normal = band_multiplier(errors, wanted, error.size, level) if simultaneous else special.ndtri((1 + level) / 2)
    shift, spread = errors.tie_effect(wanted, of)
    half = error.half_width(special.ndtr(-normal)) * spread
    # With γ = 1, the error of a policy that never ends adds up without limit.
    endless = (wanted.total(errors.carried(1.0 * (errors.variance > 0))) > ENDLESS) & (half > 0)
    half[endless] = np.inf
    # A maximum of noisy values is too high, so ties push q and v up. A difference can go either way.
    below, above = half + shift, half + shift * (of == "difference")
    reason = first_reason({Reason.ENDLESS: endless}, plug_in_reasons(errors, wanted, error))
    return limited(Margins(wanted.of(errors.solution.q), below, above, reason), errors, wanted, error)


def band_multiplier(errors: Errors, wanted: Contrasts, error: Floats, level: float) -> float:
    """The quantile of the largest standardised error, or Bonferroni's bound where draws would not resolve it."""
    bound = -special.ndtri((1 - level) / 2 / max(1, len(error)))
    size = max(len(error), errors.noise.pairs.by_unit.nnz)
    if size * BAND_DRAWS > MAX_ENTRIES or (1 - level) * BAND_DRAWS < 20 or not len(error):
        return float(bound)
    targets = errors.draws(BAND_DRAWS)
    largest = (np.abs(errors.drawn(wanted, targets, errors.later(targets))) / (error[:, None] + 1e-300)).max(0)
    return float(np.clip(np.quantile(largest, level), special.ndtri((1 + level) / 2), bound))
