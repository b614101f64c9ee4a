"""`evaluate`: what a policy is worth, from a log."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ...common.messages import counted, some, warn
from ...problems import checks
from ...problems.log import Log
from ..empirical.clustered import Floats, Rows
from ..empirical.dependence import dependence, variance_inflation
from ..empirical.reliability import TEXT, Reason
from ..intervals.table import checked_level
from .influence import Influence
from .policies import policy_for
from .policy_values import PolicyModel

NO_STARTS = "the log does not show where episodes start"


@dataclass(frozen=True, repr=False)
class Evaluation:
    """A policy's value from the episodes' starts, or its gain over another's.

    Attributes:
        estimate, lower, upper: The estimate and its interval. Each is NaN where the data allow none.
        reason: Why the interval should not be trusted, or "" if it is `reliable`.
        level: The chance that the interval covers.
        outside: The share of the policy's discounted steps that are taken where the log has no row.
        notes: Where the policy leaves the data, and anything else that was assumed.
    """

    estimate: float
    lower: float
    upper: float
    reason: str
    level: float
    outside: float = 0.0
    notes: tuple[str, ...] = ()

    @property
    def reliable(self) -> bool:
        """Whether nothing in the log speaks against the interval."""
        return not self.reason

    def __repr__(self) -> str:
        return "\n".join([self.summary(), *self.notes])

    def summary(self) -> str:
        """The numbers in one line."""
        if np.isnan(self.estimate):
            return f"no estimate: {self.reason}"
        interval = f"{100 * self.level:g}% interval {self.lower:.5g} to {self.upper:.5g}"
        numbers = f"{self.estimate:.5g} ({'no interval' if np.isnan(self.lower) else interval})"
        return numbers if self.reliable else f"{numbers}, not reliable: {self.reason}"


def evaluate(log: Log, policy: Any, gamma: float, level: float = 0.95, *, start: Any = None) -> Evaluation:
    """The value of a policy from the starts of a log's episodes, with an interval.

    The estimate is d₀ᵀ(I − γP̂)⁻¹r̂ in the log's empirical MDP. To first order its error is a sum over the rows, of
    w(s, a)·δ: the TD error, times how much more often the policy is at that pair than the log is. Those terms are
    summed within each unit, or each episode if the log has no units, so rows of one unit may depend on each other.
    It warns if the rows show that the units or episodes depend on each other.

    Where the policy goes beyond what the log shows, the interval allows for that. If it could move the value by a
    standard error, the estimate is NaN, and `notes` says which pairs to log.
    The policy must not have been chosen on this log, or its value is optimistic: `recommend` sees to that.

    Args:
        log: Its states must hold all that drove both the action and the outcome.
        policy: None for the logged policy; (state, action) probabilities, as a labelled table or an array in the
            order of `log.states` and `log.actions`; {state: action}; or one action for every state. In a state
            that it leaves out, it acts as logged.
        gamma: The discount, from 0 to 1. 1 is for episodes that end.
        level: The chance that the interval covers.
        start: A state or {state: probability}, in place of the log's own starts.

    >>> import jaxq, pandas as pd
    >>> rows = pd.DataFrame({"s": "lead", "a": ["call", "mail"] * 200, "r": [5, 1, 3, 2] * 100, "sp": "end", "done": 1})
    >>> jaxq.evaluate(jaxq.read_log(rows), {"lead": "call"}, gamma=1)
    4 (95% interval 3.857 to 4.143)
    """
    gamma, level = checked_arguments("evaluate", log, gamma), checked_level(level)
    given, rows = policy_for(log, policy), Rows.of(log, start)
    n_actions = len(given.actions)  # more than the log's, if the policy has actions of its own
    rows = replace(rows, pair=rows.pair + rows.state * (n_actions - log.shape[1]), shape=given.probabilities.shape)
    model = PolicyModel(rows, given.probabilities, gamma)
    found = doubted(evaluation_of(model, level, log.states, given.actions), warn_of_dependence(log, rows, model))
    return with_starts(replace(found, notes=(*found.notes, *given.notes)), log, start)


def checked_arguments(function: str, log: Log, gamma: float) -> float:
    """The discount, if the log has values under it."""
    if not isinstance(log, Log):
        raise TypeError(f"{function} takes a Log, not {type(log).__name__}. Get one from jaxq.read_log.")
    gamma = checks.discount(gamma)
    checks.squarable(log.reward)
    if gamma == 1 and not log.terminated.any():
        raise ValueError(
            "With gamma = 1 episodes must end, and no row of this log is terminated. "
            "Use gamma below 1, or name the states that end an episode with terminal=."
        )
    return gamma


def evaluation_of(model: PolicyModel, level: float, states: pd.Index, actions: pd.Index) -> Evaluation:
    """The value of the model's policy, with where it leaves the data."""
    value = Influence.of_value(model)
    pairs, unknown, steps = value.unseen_pairs, value.unknown_states, model.occupancy.sum()
    notes = []
    if pairs.any():
        named = (checks.pair_name(pair, states, actions) for pair in largest(pairs.ravel()))
        notes.append(
            f"{100 * pairs.sum() / steps:.3g}% of the policy's steps take an action that the log never shows "
            f"in that state, in {counted(np.count_nonzero(pairs), 'pair')}: {some(f'({name})' for name in named)}."
        )
    if unknown.any():
        notes.append(
            f"{100 * unknown.sum() / steps:.3g}% of the policy's steps are in a state whose future the log does "
            f"not show: {some(states[largest(unknown)])}."
        )
    bounds = value.bounds(level)
    return Evaluation(*bounds, level=level, outside=float((pairs.sum() + unknown.sum()) / steps), notes=tuple(notes))


def warn_of_dependence(log: Log, rows: Rows, model: PolicyModel) -> list[str]:
    """The warning that was given, if the log's clusters are not independent."""
    target = log.reward + model.gamma * model.v[log.next_state] * ~log.terminated
    episode = rows.cluster if log.unit is None else None
    cautions = dependence(
        variance_inflation(target, log.pair, log.state, log.next_state, episode=episode, unit=log.unit)
    )
    for caution in cautions:
        warn(caution)
    return cautions


def doubted(found: Evaluation, cautions: list[str]) -> Evaluation:
    """The evaluation, marked not reliable if there is a warning of dependence."""
    if not cautions:
        return found
    return replace(found, reason=found.reason or TEXT[Reason.DEPENDENT], notes=(*found.notes, *cautions))


def largest(values: Floats) -> np.ndarray:
    """The places of the positive values, largest first."""
    places = np.flatnonzero(values > 0)
    return places[np.argsort(-values[places], kind="stable")]


def with_starts(found: Evaluation, log: Log, start: Any) -> Evaluation:
    """The evaluation, with what had to be assumed about where episodes start."""
    if start is not None or not log.breaks.any() or (log.is_shuffled and log.starts is not None):
        return found
    note = (
        "Some rows do not carry on from the row before, and each of those counts as the start of an episode. "
        "If the rows are not in order, give the starting state with start=."
    )
    return replace(found, reason=found.reason or (NO_STARTS if log.is_shuffled else ""), notes=(*found.notes, note))
