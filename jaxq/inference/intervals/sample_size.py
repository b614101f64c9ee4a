"""Whether the data show each state's greedy action to be the best, and how much more data would."""

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from ...problems.graphs import steps_to
from ..empirical.mdp import Floats
from ..empirical.reliability import Reason
from .doubts import BARELY_SEEN, FEW_UNITS, FEW_VISITS, barely_seen, plug_in_doubts
from .errors import Errors
from .plug_in import multiplier
from .solution import leads

POWER = 0.8


class Leads:
    """How far its state's greedy action is ahead of each pair, by intervals that hold together within the state.

    A lead must exceed `margin` to count, and it is `sound` if its interval is reliable.
    """

    def __init__(self, errors: Errors, level: float) -> None:
        self.errors, model, wanted = errors, errors.model, leads(errors.model)
        self.error = errors.standard_error(wanted)
        shift, spread = errors.tie_effect(wanted, "difference")
        rivals = np.maximum(np.bincount(model.state)[model.state] - 1, 1)
        self.margin = shift + multiplier(errors, wanted, (1 - level) / 2 / rivals) * self.error * spread
        self.sound = plug_in_doubts(errors, wanted, self.error) == Reason.NONE
        self.settled = (self.sound & (model.gap > self.margin)) | (wanted.plus == wanted.minus)

    @property
    def decided(self) -> NDArray[np.bool_]:
        """For each of the model's states."""
        model = self.errors.model
        return np.logical_and.reduceat(self.settled, model.first) & ~model.unknown[1]

    @property
    def fewest_visits(self) -> Floats:
        """For each pair, enough visits for a reliable interval, if new ones come from new units like the log's."""
        visits, units = self.errors.model.visits, self.errors.units
        return np.maximum(FEW_VISITS, visits if units is None else visits * FEW_UNITS / units.effective)

    def visits_needed(self, state: int) -> Floats:
        """The visits in all, as (state, action), that would settle one of the model's states."""
        model = self.errors.model
        own, needed = model.states[state], model.sample.visits.copy()
        flat = needed.reshape(-1)
        for rival in np.flatnonzero((model.state == state) & ~self.settled).tolist():
            influence = self.influence(rival)
            visits = self.allocation(rival, influence)
            if not self.sound[rival]:
                visits = np.maximum(visits, self.fewest_visits * (influence > 0))
                needed[:] = np.maximum(
                    needed, BARELY_SEEN * (barely_seen(model.sample) & self.reachable(state)[:, None])
                )
            flat[model.pairs] = np.maximum(flat[model.pairs], visits)
        needed[own] = np.maximum(needed[own], FEW_VISITS * barely_seen(model.sample)[own])
        return needed

    def influence(self, rival: int) -> Floats:
        """How much the error of each pair's mean target moves the lead over `rival`, in absolute value."""
        errors, model = self.errors, self.errors.model
        best = model.greedy[model.state[rival]]
        influence = np.zeros(len(model.pairs))
        influence[model.greedy] = errors.occupancy[best] - errors.occupancy[rival]
        influence[[best, rival]] += [1, -1]
        return np.abs(influence)

    def allocation(self, rival: int, influence: Floats) -> Floats:
        """The fewest visits in all at which the lead over `rival`, if it is real, shows with the chance POWER.

        Each pair's visits go with its influence times the spread of its target (Neyman, 1934), and none are taken away.
        """
        errors, model = self.errors, self.errors.model
        if model.gap[rival] > self.margin[rival]:
            return model.visits
        if model.gap[rival] <= 1e-9 * self.margin[rival]:
            return np.where(np.isin(np.arange(len(influence)), [rival, model.greedy[model.state[rival]]]), np.inf, 0)
        shrink = model.gap[rival] / (self.margin[rival] + special.ndtri(POWER) * self.error[rival])
        weight = influence * np.sqrt(errors.noise / model.visits)

        def growth(log_scale: float) -> Floats:
            return np.maximum(1, np.exp(log_scale) * weight / weight.max())

        def variance(log_scale: float) -> float:
            return influence**2 @ (
                errors.observed_noise / growth(log_scale) + errors.allowance / growth(log_scale) ** 2
            )

        grown = growth(optimize.brentq(lambda log_scale: variance(log_scale) / variance(0) - shrink**2, 0, 200))
        # An action that may yet prove the best in a later state must keep up with the greedy one there.
        follows = errors.plausible & (model.state != model.state[rival])
        return model.visits * np.where(follows, grown[model.greedy][model.state], grown)

    def reachable(self, state: int) -> NDArray[np.bool_]:
        """The sample's states that some policy can get to from one of the model's states."""
        model, sample = self.errors.model, self.errors.model.sample
        within = np.isfinite(steps_to(np.arange(len(model.states)) == state, self.errors.reach.moves))
        entered = sample.successor[within[model.state[model.row]] & ~sample.terminated]
        return np.bincount(entered, minlength=len(sample.states)) > 0
