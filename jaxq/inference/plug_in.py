"""The error of the empirical MDP's solution, from the limit covariance, and widened where actions may tie."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from .model import Floats, Model
from .quantities import Contrasts
from .reasons import Codes, Reason, first_reason

MAX_ENTRIES = 60_000_000  # pairs times states
CHUNK = 2**22
PLAUSIBLE = 3.0  # an action this many standard errors behind may still be the best
DRAWS, BAND_DRAWS, SWEEPS = 256, 4000, 30
RARE_SHARE = 0.25  # the allowance for unseen outcomes, beside the observed variance
NEGLIGIBLE = 0.25  # in standard errors


class Margins(NamedTuple):
    """An interval is `estimate` less `below`, to `estimate` plus `above`, for each contrast."""

    estimate: Floats
    below: Floats
    above: Floats
    reason: Codes


class Errors:
    """To first order, the error of q is ξ + W·ξ[greedy], where ξ is the error of each pair's mean target."""

    def __init__(self, model: Model) -> None:
        self.model, self.noise = model, model.noise + model.allowance
        # With γ = 1 a policy can idle for ever. The factor then makes W huge, not infinite.
        system = np.eye(len(model.states)) - (1 - 1e-12) * model.kernel[model.greedy].toarray()
        self.occupancy = model.kernel @ np.linalg.inv(system)

    def carried(self, values: Floats) -> Floats:
        """What errors in the pairs' targets do to q under the greedy policy."""
        return values + self.occupancy @ values[self.model.greedy]

    def variance(self, wanted: Contrasts, noise: Floats) -> Floats:
        model, parts = self.model, []
        is_greedy = model.greedy[model.state] == np.arange(len(noise))
        direct = noise[wanted.plus] + (0 if wanted.minus is None else noise[wanted.minus])
        twice, state = 2 * wanted.of(noise * is_greedy), model.state[wanted.plus]
        together = max(1, CHUNK // len(model.states))
        for first in range(0, max(1, len(direct)), together):
            rows = slice(first, first + together)
            weights = wanted.of(self.occupancy, rows)
            parts.append(weights**2 @ noise[model.greedy] + twice[rows] * weights[np.arange(len(weights)), state[rows]])
        return np.maximum(direct + np.concatenate(parts), 0)

    @cached_property
    def plausible(self) -> NDArray[np.bool_]:
        """The pairs that the data cannot tell from their state's best."""
        model = self.model
        pairs = np.arange(len(model.pairs))
        behind = Contrasts(pairs, model.greedy[model.state], pairs)
        return model.gap <= PLAUSIBLE * np.sqrt(self.variance(behind, self.noise))

    def draws(self, count: int) -> Floats:
        half = self.model.generator().standard_normal((len(self.noise), count // 2))
        return np.sqrt(self.noise)[:, None] * np.hstack([half, -half])

    @cached_property
    def tied_draws(self) -> tuple[Floats, Floats] | None:
        """Draws of the error, as they are with one best action, and if all plausible actions tied exactly.

        Whichever are truly best, the real error lies below the second.
        """
        model = self.model
        if self.plausible.sum() == len(model.states):
            return None
        targets = self.draws(DRAWS)
        tied = plain = self.carried(targets)
        rivals = np.flatnonzero(self.plausible)
        firsts = np.flatnonzero(np.diff(model.state[rivals], prepend=-1))
        for _ in range(SWEEPS):
            before, tied = tied, targets + model.kernel @ np.maximum.reduceat(tied[rivals], firsts)
        return plain, before + self.carried(tied - before)  # what is left moves slowly, as under one policy

    def tie_effect(self, wanted: Contrasts, of: str) -> tuple[Floats, Floats]:
        """How far ties can shift each contrast's error, and by what factor they can spread it."""
        if self.tied_draws is None:
            return np.zeros(len(wanted.plus)), np.ones(len(wanted.plus))
        plain, tied = wanted.of(self.tied_draws[0]), wanted.of(self.tied_draws[1])
        if of == "v":
            tied = np.maximum.reduceat(np.where(self.plausible[:, None], self.tied_draws[1], -np.inf), self.model.first)
        shift = np.abs(tied - plain).mean(1)
        return shift, np.maximum(1, tied.std(1) / (plain.std(1) + 1e-300))

    def doubts(self, wanted: Contrasts, error: Floats) -> Codes:
        """The reasons that hold for any method."""
        model = self.model
        observed = self.variance(wanted, model.noise)
        leak, untried = model.unknown
        exposure = self.carried(leak) + self.occupancy @ untried
        exposure = exposure[wanted.plus] + (0 if wanted.minus is None else exposure[wanted.minus])
        stake = np.ptp(model.target) + np.abs(model.sample.reward).max()
        constant = observed <= 1e-12 * error**2
        return first_reason(
            {
                Reason.UNEXPLORED: exposure * stake > NEGLIGIBLE * error,
                Reason.RARE: (error**2 > (1 + RARE_SHARE) * observed) & ~constant,
                Reason.CONSTANT: constant,
            }
        )

    def near_ties(self, wanted: Contrasts, of: str, error: Floats) -> Codes:
        """For methods that do not allow for ties."""
        return first_reason({Reason.NEAR_TIE: self.tie_effect(wanted, of)[0] > NEGLIGIBLE * error})

    def band_multiplier(self, wanted: Contrasts, error: Floats, level: float) -> float:
        """The quantile of the largest standardised error, or Bonferroni's bound where draws would not resolve it."""
        bound = -special.ndtri((1 - level) / 2 / max(1, len(error)))
        if len(error) * BAND_DRAWS > MAX_ENTRIES or (1 - level) * BAND_DRAWS < 20 or not len(error):
            return float(bound)
        largest = (np.abs(wanted.of(self.carried(self.draws(BAND_DRAWS)))) / (error[:, None] + 1e-300)).max(0)
        return float(np.clip(np.quantile(largest, level), special.ndtri((1 + level) / 2), bound))


def plug_in(errors: Errors, wanted: Contrasts, of: str, level: float, simultaneous: bool) -> Margins:
    error = np.sqrt(errors.variance(wanted, errors.noise))
    multiplier = errors.band_multiplier(wanted, error, level) if simultaneous else special.ndtri((1 + level) / 2)
    shift, spread = errors.tie_effect(wanted, of)
    half = multiplier * error * spread
    # A maximum of noisy values is too high, so ties push q and v up. A difference can go either way.
    return Margins(
        wanted.of(errors.model.q), half + shift, half + shift * (of == "difference"), errors.doubts(wanted, error)
    )
