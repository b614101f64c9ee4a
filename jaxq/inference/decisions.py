"""`estimate`: from a log to values, intervals and a policy."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from ..logs.log import Log
from ..problems import checks
from .intervals import EMPIRICAL
from .model import Model
from .plug_in import MAX_ENTRIES, plug_in
from .quantities import Contrasts
from .reasons import Reason
from .sample import Sample
from .tables import Fit, Intervals, checked_level, labelled


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Intervals):
    """Intervals for q* along (state, action), and what follows from them.

    Attributes:
        v: Intervals for v*.
        policy: The greedy action in each state, or None where the log has no action.
        undecided: The states where the data cannot show that action to be the best.
        notes: What was left out, and why.
    """

    v: Intervals
    policy: xr.DataArray
    undecided: pd.Index
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        names = f": {checks.some(self.undecided, 10)}" if len(self.undecided) else ""
        undecided = f"The best action is undecided in {checks.counted(len(self.undecided), 'state')}{names}"
        return "\n".join([super().__repr__(), undecided, *self.notes])


def estimate(log: Log, gamma: float, level: float = 0.95, *, simultaneous: bool = False) -> Estimate:
    """q* with plug-in intervals, the greedy policy, and the states where the log cannot tell the best action.

    It solves the log's empirical MDP, so there is no stepsize, and the order of the rows does not matter. Past
    60 million pairs times states it gives the estimates and the policy alone, and says so in `notes`.

    >>> import jaxq
    >>> log = jaxq.trajectory(jaxq.simulate(jaxq.envs.gridworld_1x3(), 0.1, steps=100_000))
    >>> found = jaxq.estimate(log, gamma=0.9)
    >>> found.policy.values.tolist(), len(found.undecided)
    ([1, 1, 0], 0)
    """
    if not isinstance(log, Log):
        raise TypeError(f"estimate takes a Log, not {type(log).__name__}. Get one from jaxq.read_log.")
    level, sample = checked_level(level), Sample.of_log(log, checks.discount(gamma))
    fit = Fit.of(sample)
    model = fit.model or Model(sample)  # raises the reason why it failed
    common: dict[str, Any] = {"level": level, "method": "plug_in", "estimator": EMPIRICAL}
    q = labelled(fit.margins(plug_in, "q", level, simultaneous), {"state": log.states, "action": log.actions})
    v = labelled(fit.margins(plug_in, "v", level, simultaneous), {"state": log.states})
    policy = np.full(len(log.states), None, object)
    policy[model.states] = log.actions[model.pairs[model.greedy] % len(log.actions)].tolist()
    notes = []
    if fit.errors is None:
        notes.append(
            f"Intervals are left out, and no state counts as decided: {len(model.pairs):,} pairs times "
            f"{len(model.states):,} states is past the limit of {MAX_ENTRIES:,}."
        )
    if len(unknown := log.states[log.successor_only]):
        notes.append(f"States seen only as a successor count as worth 0: {checks.some(unknown, 10)}.")
    return Estimate(
        **q | common,
        v=Intervals(**v | common),
        policy=v["estimate"].copy(data=policy).rename("policy"),
        undecided=log.states[model.states[~decided(fit, model, level)]],
        notes=tuple(notes),
    )


def decided(fit: Fit, model: Model, level: float) -> np.ndarray:
    """Whether each state's greedy action leads every other, by intervals that hold together within the state."""
    if fit.errors is None:
        return np.zeros(len(model.states), bool)
    pairs = np.arange(len(model.pairs))
    best = model.greedy[model.state]
    leads = Contrasts(pairs, best, pairs)
    error = np.sqrt(fit.errors.variance(leads, fit.errors.noise))
    shift, spread = fit.errors.tie_effect(leads, "difference")
    rivals = np.maximum(np.bincount(model.state)[model.state] - 1, 1)
    clear = model.gap > shift - special.ndtri((1 - level) / 2 / rivals) * error * spread
    sound = (fit.errors.doubts(leads, error) != Reason.UNEXPLORED) & (model.visits > 1) & (model.visits[best] > 1)
    return np.logical_and.reduceat((clear & sound) | (pairs == best), model.first) & ~model.unknown[1]
