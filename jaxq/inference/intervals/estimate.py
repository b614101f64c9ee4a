"""`estimate`: from a log to values, intervals and a policy."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...common.messages import counted, some, warn
from ...problems import checks
from ...problems.log import Log
from ..empirical.dependence import dependence
from ..empirical.mdp import Model, without_traps
from ..empirical.transitions import Sample
from .confidence_interval import EMPIRICAL
from .errors import MAX_ENTRIES
from .notes import notes_on, optimism
from .plug_in import plug_in
from .restrictions import informed
from .sample_size import Leads
from .table import Fit, Intervals, checked_level, labelled


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Intervals):
    """Intervals for q* along (state, action), and what follows from them.

    Attributes:
        v: Intervals for v*.
        policy: The greedy action in each state, or None where the log has no action or gives the state no value.
        undecided: The states where the data cannot show that action to be the best.
        notes: What was left out or is in doubt, and why.
    """

    v: Intervals
    policy: xr.DataArray
    undecided: pd.Index
    notes: tuple[str, ...]
    _sample: Sample

    def __repr__(self) -> str:
        undecided = f"The best action is undecided in {counted(len(self.undecided), 'state')}"
        if len(self.undecided):
            undecided += f": {some(self.undecided, 10)}. data_needed(state) says what would settle one."
        return "\n".join([super().__repr__(), undecided, *self.notes])

    def data_needed(self, state: Any) -> pd.DataFrame:
        """How many `more` visits to which pairs would settle the best action in `state`, the most first.

        If the estimated leads are the true ones, each then shows with a chance of about 80%. A lead half as large needs
        four times the visits, and an exact tie needs infinitely many. Where the log has units, the visits must come
        from new units like those. The table is empty if the state is decided.

        >>> import jaxq, pandas as pd
        >>> rewards = [0, 2] * 50 + [0.2, 2.2] * 50
        >>> rows = pd.DataFrame({"s": "new", "a": ["wait"] * 100 + ["call"] * 100, "r": rewards, "sp": "new"})
        >>> jaxq.estimate(jaxq.read_log(rows), gamma=0.9).data_needed("new")
          state action  visits   more
        0   new   call   100.0  300.0
        1   new   wait   100.0  300.0
        """
        states, actions, fit = self._sample.states, self.estimate.indexes["action"], Fit.of(self._sample)
        if state not in states:
            raise ValueError(
                f"There is no state {state!r}. The undecided states are {some(map(repr, self.undecided))}."
            )
        if fit.errors is None:
            raise ValueError(
                f"Without intervals the data needed is unknown. Keep pairs times states to {MAX_ENTRIES:,}."
            )
        if fit.errors.inflation > 1:
            raise ValueError(f"The data needed is unknown. {dependence(fit.errors.inflation)[0]}")
        visits = needed = self._sample.visits
        if state in self.undecided:
            number = int(np.searchsorted(fit.errors.model.states, states.get_loc(state)))
            needed = Leads(fit.errors, self.level).visits_needed(number)
        row, column = np.nonzero(needed > visits)
        table = {"state": states[row], "action": actions[column], "visits": visits[row, column]}
        table["more"] = np.ceil(needed - visits)[row, column]
        return pd.DataFrame(table).sort_values("more", ascending=False, kind="stable", ignore_index=True)


def estimate(
    log: Log,
    gamma: float,
    level: float = 0.95,
    *,
    simultaneous: bool = False,
    available: Any = None,
    reward_range: tuple[float, float] | None = None,
) -> Estimate:
    """q* with plug-in intervals, the greedy policy, and the states where the log cannot tell the best action.

    It solves the log's empirical MDP, so there is no stepsize, and the order of the rows changes no bound. Errors are
    clustered by the log's units, and a row counts as often as its count says. An estimate is NaN where a state that
    no row leaves could move it by a standard error. Past 60 million pairs times states it gives the estimates and the
    policy alone, and says so in `notes`.

    It warns if rows depend on each other beyond their units. It also warns where the greedy policy's value is
    optimistic, because the same rows chose that policy. `recommend` does not have that fault.

    Args:
        log: From `read_log` or `trajectory`.
        gamma: The discount.
        level: The chance that an interval covers.
        simultaneous: Whether all the intervals of one table are to cover together.
        available: The actions that q* may choose from: a list of actions, {state: such a list}, or a (state, action)
            mask such as `log.visits >= 40`. Rows with other actions are left out.
        reward_range: The least and the most that one reward can be. Without it, the intervals take no reward to be
            more extreme than those that were seen.

    >>> import jaxq
    >>> log = jaxq.trajectory(jaxq.simulate(jaxq.envs.gridworld_1x3(), 0.1, steps=100_000))
    >>> found = jaxq.estimate(log, gamma=0.9)
    >>> found.policy.values.tolist(), len(found.undecided)
    ([1, 1, 0], 0)
    """
    if not isinstance(log, Log):
        raise TypeError(f"estimate takes a Log, not {type(log).__name__}. Get one from jaxq.read_log.")
    level, sample = checked_level(level), Sample.of_log(log, checks.discount(gamma))
    sample = informed(sample, log.actions, available=available, reward_range=reward_range)
    fit = Fit.of(sample)
    model = fit.model or Model(without_traps(sample))  # raises the reason why it failed
    common: dict[str, Any] = {"level": level, "method": "plug_in", "estimator": EMPIRICAL}
    q = labelled(
        fit.margins(plug_in, "q", level, simultaneous=simultaneous), {"state": log.states, "action": log.actions}
    )
    v = labelled(fit.margins(plug_in, "v", level, simultaneous=simultaneous), {"state": log.states})
    policy = np.full(len(log.states), None, object)
    policy[model.states] = log.actions[model.pairs[model.greedy] % len(log.actions)].tolist()
    policy[np.isnan(v["estimate"].values)] = None
    decided, cautions = np.zeros(len(model.states), bool), []
    if fit.errors is not None:
        decided = Leads(fit.errors, level).decided
        cautions = dependence(fit.errors.inflation) + optimism(fit.errors, v["reliable"].values)
    for caution in cautions:
        warn(caution)
    return Estimate(
        **q | common,
        v=Intervals(**v | common),
        policy=v["estimate"].copy(data=policy).rename("policy"),
        undecided=log.states[model.states[~decided]],
        notes=(*notes_on(log, fit), *cautions),
        _sample=sample,
    )
