"""`recommend`: what to do in each state, how much better that is, and how sure the log is of it."""

import os
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr

from ...common.messages import counted
from ...common.writing import write_csv
from ...problems.log import Log
from ..empirical.mdp import EmpiricalMDP
from ..empirical.reliability import checked_level
from ..empirical.transitions import Floats, Integers, Transitions, shares
from ..empirical.values import PolicyValues
from .clusters import Clusters, numbered_by_content
from .evaluation import (
    Evaluation,
    Start,
    checked_arguments,
    checked_dependence,
    evaluation_of,
    fixed_start_of,
    with_cautions,
)
from .improvement import AS_LOGGED, as_policy, departures
from .influence import PolicyErrors, start_shares

PRINTED_ROWS = 20


@dataclass(frozen=True, eq=False, repr=False)
class Recommendation:
    """A policy, and its worth on the half of the log that did not choose it. Printed, it is a decision table.

    Attributes:
        policy: (state, action) probabilities: one action in each `changed` state, and elsewhere as logged.
        changed: The states where it departs from the logged behaviour.
        value: Its value, as from `evaluate`.
        logged: The value of the logged behaviour.
        gain: The difference of the two.
        table: The decision table, with a row for each state that the log leaves. Changed states come first, and the
            most visited first among them. `difference`, `lower` and `upper` tell how much better it is to take the
            `recommended` action than the one it is set `against`, and then follow the policy. That one is the `usual`
            action or, if the two are the same, the next most usual. A state that stays as logged has none of these.
    """

    policy: xr.DataArray
    changed: pd.Index
    value: Evaluation
    logged: Evaluation
    gain: Evaluation
    table: pd.DataFrame

    @property
    def gain_shown(self) -> bool:
        """Whether the gain's interval is reliable and lies above 0."""
        return self.gain.reliable and self.gain.lower > 0

    def __repr__(self) -> str:
        return self.to_string()

    def verdict(self) -> str:
        """What the log shows, in a sentence or two."""
        if not len(self.changed):
            return "No gain is shown: the log supports no departure from the logged behaviour."
        change = f"The policy departs from the logged behaviour in {len(self.changed):,} of "
        change += counted(len(self.table), "state")
        if self.gain_shown:
            return f"{change}, and a gain is shown."
        return f"{change}, but no gain is shown. Do not act on it without more data."

    def to_string(self, max_rows: int = PRINTED_ROWS) -> str:
        """The verdict, the values, and the first rows of the decision table."""
        values = {"Recommended": self.value, "Logged": self.logged, "Gain": self.gain}
        lines = [self.verdict(), *(f"  {name:12}{value.summary()}" for name, value in values.items())]
        lines += [*self.value.notes, "", readable(self.table.head(max_rows), self.gain.level).to_string(index=False)]
        if len(self.table) > max_rows:
            lines.append(f"… and {counted(len(self.table) - max_rows, 'more state')}. The CSV has them all.")
        return "\n".join(lines)

    def to_dataframe(self) -> pd.DataFrame:
        """A copy of the decision table."""
        return self.table.copy()

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write the decision table. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
        write_csv(self.table, path)


def recommend(log: Log, gamma: float, level: float = 0.95, *, start: Start = None) -> Recommendation:
    """A policy that departs from the logged behaviour only where the log supports it, with its value and its gain.

    The log's units, or else its episodes, are split at random into halves, the same way at every call. One half
    chooses, in each state, an action or the logged behaviour. An action's advantage is shrunk by its noise, to a
    degree that the log itself sets, so there is nothing to tune. The other half gives every estimate and interval,
    as `evaluate` does, so they are free of the luck that made an action look good.

    Args:
        log: Its states must hold all that drove both the action and the outcome.
        gamma: The discount, from 0 to 1. 1 is for episodes that end.
        level: The chance that an interval covers. It does not affect the policy.
        start: A state or {state: probability} to take the values from, in place of the log's own starts.

    >>> import jaxq, pandas as pd
    >>> rows = pd.DataFrame({"s": "lead", "a": ["call", "mail"] * 200, "r": [5, 1, 3, 2] * 100, "sp": "end", "done": 1})
    >>> found = jaxq.recommend(jaxq.read_log(rows), gamma=1)
    >>> found.policy.sel(state="lead", action="call").item(), found.gain_shown
    (1.0, True)
    """
    gamma, level = checked_arguments("recommend", log, gamma), checked_level(level)
    rows = Transitions.of_log(log if log.unit is None else replace(log, unit=numbered_by_content(log)), gamma)
    fixed_start, as_logged = fixed_start_of(rows, start), np.zeros(log.shape)
    dependence = checked_dependence(PolicyValues(EmpiricalMDP(rows), as_logged))
    choice, judging = np.full(len(log.states), AS_LOGGED), Clusters.of(rows)
    if len(judging.copies) > 1:
        choosing, judging = judging.halves()
        choice = departures(choosing)
    if fixed_start is None and not judging.rows.starts.any():
        fixed_start = start_shares(rows)
    changed, actions, mdp = choice != AS_LOGGED, as_policy(choice, log.shape), EmpiricalMDP(judging.rows)

    errors = PolicyErrors(PolicyValues(mdp, actions), dependence)
    new, old = errors.value(fixed_start), PolicyErrors(PolicyValues(mdp, as_logged), dependence).value(fixed_start)
    value, logged = (evaluation_of(each, level, log.states, log.actions) for each in (new, old))
    value, logged = (with_cautions(found, dependence, log, start) for found in (value, logged))
    gain = Evaluation(0.0, 0.0, 0.0, "", level)  # exact, since the policy is the logged one
    if changed.any():
        gain = with_cautions(Evaluation(*(new - old).interval(level), level, value.outside), dependence, log, start)
    table = decision_table(log, choice, errors, judging, level)
    if np.isnan(value.estimate):  # the differences rest on the same policy's values
        table[["difference", "lower", "upper"]] = np.nan
    return Recommendation(
        policy=log.visits.copy(data=np.where(changed[:, None], actions, logged_everywhere(log))).rename("policy"),
        changed=log.states[changed],
        value=value,
        logged=logged,
        gain=gain,
        table=table,
    )


def logged_everywhere(log: Log) -> Floats:
    """The logged frequencies. A state that no row leaves gets those of the whole log, among its available actions."""
    visits = log.visits.values.astype(np.float64)
    available = np.ones(log.shape) if log.available is None else log.available.astype(np.float64)
    overall = available * visits.sum(0)
    fallback = np.where(overall.any(1, keepdims=True), overall, available)
    return shares(np.where(visits.any(1, keepdims=True), visits, fallback))


def decision_table(log: Log, choice: Integers, errors: PolicyErrors, judging: Clusters, level: float) -> pd.DataFrame:
    visits, states, mdp = log.visits.values, np.flatnonzero(choice != AS_LOGGED), errors.mdp
    usage = np.lexsort((mdp.as_table(errors.values.q), visits)).argsort(1)  # of two as usual, the better comes first
    against = np.where(as_policy(choice, log.shape), -1, usage)[states].argmax(1)
    pairs = states * len(log.actions) + np.stack([choice[states], against])
    clusters = judging.per_pair.flat[pairs].min(0)
    difference, margin = np.full((2, len(states)), np.nan)
    if (seen := clusters > 0).any():
        recommended, other = np.searchsorted(mdp.pairs, pairs[:, seen])
        difference[seen], margin[seen] = errors.differences(recommended, other, clusters[seen], level)
    labels = log.actions.astype(object)  # so that whole numbers stay whole beside empty cells
    changes = {
        "recommended": pd.Series(labels[choice[states]], states, object),
        "against": pd.Series(labels[against], states, object),
        "difference": difference,
        "lower": difference - margin,
        "upper": difference + margin,
    }
    table = pd.DataFrame({"state": log.states, "usual": log.actions[usage.argmax(1)]})
    table = table.join(pd.DataFrame(changes, states)).assign(visits=visits.sum(1), changed=choice != AS_LOGGED)
    return table[table.visits > 0].sort_values(["changed", "visits"], ascending=False, ignore_index=True)


def readable(table: pd.DataFrame, level: float) -> pd.DataFrame:
    """The decision table as text, with one column for the interval."""
    lines = []
    for row in table.itertuples():
        difference = "" if np.isnan(row.difference) else f"{row.difference:+.3g}"
        if difference and row.against != row.usual:
            difference += f" over {row.against}"
        lines.append(
            {
                "state": str(row.state),
                "usual action": str(row.usual),
                "recommended action": str(row.recommended) if row.changed else "as logged",
                "difference": difference,
                f"{100 * level:g}% interval": "" if np.isnan(row.lower) else f"{row.lower:+.3g} to {row.upper:+.3g}",
                "visits": f"{row.visits:,.10g}",
            }
        )
    # pandas leaves one space between columns, which would run headings of two words together.
    return pd.DataFrame(lines).map(" {}".format).rename(columns=" {}".format)
