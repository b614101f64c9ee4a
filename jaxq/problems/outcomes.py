"""From outcomes in any order to the form that an MDP holds. Every reader and built-in problem comes through here."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from ..common.messages import Option, some
from . import checks


class Outcomes(NamedTuple):
    """Unchecked outcomes. Every pair that is listed must turn out to be a distribution, unless a reward is -inf."""

    pair: NDArray[np.int64]
    probability: NDArray[np.float64]
    successor: NDArray[np.int64]
    reward: NDArray[np.float64]
    terminated: NDArray[np.bool_]
    states: pd.Index
    actions: pd.Index
    reward_sd: Any = 0.0  # one number, or one for each outcome

    @property
    def columns(self) -> tuple[NDArray, ...]:
        return *self[:5], np.broadcast_to(self.reward_sd, self.pair.shape)

    @property
    def state(self) -> NDArray[np.int64]:
        return self.pair // len(self.actions)

    def take(self, rows: NDArray) -> "Outcomes":
        if rows.dtype == bool and rows.all():
            return self
        taken = self.with_columns(column[rows] for column in self.columns)
        return taken if np.ndim(self.reward_sd) else taken._replace(reward_sd=self.reward_sd)

    def plus(self, pair: NDArray, *, probability: Any, successor: Any, reward: Any, terminated: Any) -> "Outcomes":
        if not len(pair):
            return self
        added = np.broadcast_arrays(pair, probability, successor, reward, terminated, 0.0)
        joined = (np.concatenate(parts) for parts in zip(self.columns, added, strict=True))
        return self.with_columns(joined)

    def with_columns(self, columns: Iterable[NDArray]) -> "Outcomes":
        names = ("pair", "probability", "successor", "reward", "terminated", "reward_sd")
        return self._replace(**dict[str, Any](zip(names, columns, strict=True)))


def from_rows(rows: list[tuple], n_states: int, n_actions: int) -> Outcomes:
    """Outcomes from tuples (state, action, probability, successor, reward, terminated) of numbered states."""
    state, action, probability, successor, reward, terminated = checks.numbers(rows, "The model").T
    return Outcomes(
        pair=checks.codes(state, n_states, "state") * n_actions + checks.codes(action, n_actions, "action"),
        probability=probability,
        successor=checks.codes(successor, n_states, "next state"),
        reward=reward,
        terminated=checks.flags(terminated, "terminated"),
        states=pd.RangeIndex(n_states),
        actions=pd.RangeIndex(n_actions),
    )


def canonical(outcomes: Outcomes, start: Any, terminal: Any) -> tuple[Outcomes, NDArray[np.float64]]:
    """Checked outcomes in one fixed form, so that equal models give equal random streams, and the start's law."""
    states, actions = outcomes.states, outcomes.actions
    checks.table_size(len(states), len(actions))
    declared = state_mask(terminal, states)
    outcomes = outcomes._replace(reward_sd=noise_by_outcome(outcomes))
    outcomes = without_terminal_rows(without_forbidden_pairs(outcomes), declared)
    outcomes = outcomes._replace(
        probability=checks.probabilities(outcomes.probability, outcomes.pair, states=states, actions=actions)
    )
    outcomes = outcomes.take(outcomes.probability > 0)
    ends = declared | evidently_terminal(outcomes)
    outcomes = merged(ending_in(outcomes, ends))
    live = np.ones(len(states)) if ends.all() else ~ends
    first = live / live.sum() if start is None else start_distribution(start, states)
    return outcomes, first


def noise_by_outcome(outcomes: Outcomes) -> NDArray[np.float64]:
    """Each outcome's `reward_sd`. One number for all spares the terminal states, if there are any others."""
    noise = checks.standard_deviations(outcomes.reward_sd)
    if noise.ndim:
        return noise
    if noise == 0:
        return np.zeros(len(outcomes.pair))
    possible = outcomes.take((outcomes.probability > 0) & ~np.isneginf(outcomes.reward))
    spared = evidently_terminal(possible._replace(reward_sd=0.0))[outcomes.state]
    return np.where(spared & ~spared.all(), 0, noise)


def without_forbidden_pairs(outcomes: Outcomes) -> Outcomes:
    return outcomes.take(~np.isin(outcomes.pair, outcomes.pair[np.isneginf(outcomes.reward)]))


def without_terminal_rows(outcomes: Outcomes, terminal: NDArray[np.bool_]) -> Outcomes:
    dropped = terminal[outcomes.state]
    refuse_unpaid(outcomes.reward, dropped & (outcomes.probability > 0), outcomes.state, outcomes.states)
    return outcomes.take(~dropped)


def refuse_unpaid(
    reward: NDArray[np.float64], leaves: NDArray[np.bool_], state: NDArray[np.int64], states: pd.Index
) -> None:
    """Refuse to lose a reward that only rows which leave a terminal state pay. A cost of every step is no such one."""
    paying = np.flatnonzero(leaves & (np.abs(reward) > 0))
    if len(paying) and len(lost := paying[~np.isin(reward[paying], reward[~leaves])]):
        raise ValueError(
            f"The reward {reward[lost[0]]:g} of terminal state {states[state[lost[0]]]} would never be paid, as the "
            "episode ends on arrival. To pay it, add it to the moves that lead there. If it means nothing, make it 0."
        )


def evidently_terminal(outcomes: Outcomes) -> NDArray[np.bool_]:
    """States that absorb and pay nothing, and states without actions that only terminated outcomes lead to."""

    def among(states: NDArray[np.int64]) -> NDArray[np.bool_]:
        return np.bincount(states, minlength=len(outcomes.states)) > 0

    state, successor, terminated = outcomes.state, outcomes.successor, outcomes.terminated
    active = among(state[(successor != state) | (outcomes.reward != 0) | (outcomes.reward_sd != 0)])
    return np.where(among(state), ~active, among(successor[terminated]) & ~among(successor[~terminated]))


def ending_in(outcomes: Outcomes, terminal: NDArray[np.bool_]) -> Outcomes:
    """Arriving in a terminal state ends the episode, and every action there stays put."""
    live = outcomes.take(~terminal[outcomes.state])
    live = live._replace(terminated=live.terminated | terminal[live.successor])
    pairs = np.flatnonzero(np.repeat(terminal, len(outcomes.actions)))
    return live.plus(pairs, probability=1.0, successor=pairs // len(outcomes.actions), reward=0.0, terminated=True)


def merged(outcomes: Outcomes) -> Outcomes:
    """Sort, and add up outcomes that are the same in every way. Different rewards stay apart: they are noise."""
    move = (outcomes.pair * len(outcomes.states) + outcomes.successor) * 2 + outcomes.terminated
    if (move[1:] > move[:-1]).all():
        return outcomes
    keys = outcomes.reward_sd, outcomes.reward, move
    order = np.lexsort(keys)
    differs = np.any([key[order[1:]] != key[order[:-1]] for key in keys], axis=0)
    firsts = np.flatnonzero(np.append(True, differs))
    return outcomes.take(order[firsts])._replace(probability=np.add.reduceat(outcomes.probability[order], firsts))


def positions(wanted: Any, labels: pd.Index, name: str, kind: str = "a state") -> NDArray[np.intp]:
    """Where the given labels are. Numbers and tuples also find the labels that are their text."""
    wanted = [checks.plain_label(label) for label in wanted]
    found = labels.get_indexer([str(label) for label in wanted] if labels.dtype.kind == "O" else wanted)
    if (missing := found < 0).any():
        raise ValueError(
            Option(name) + f" names {wanted[missing.argmax()]!r}, which is not {kind}. They are {some(labels)}."
        )
    return found


def state_mask(terminal: Any, states: pd.Index) -> NDArray[np.bool_]:
    mask = np.zeros(len(states), dtype=bool)
    if terminal is None:
        return mask
    if isinstance(terminal, tuple | Mapping) and str(checks.plain_label(terminal)) in states:
        terminal = [terminal]
    items = np.atleast_1d(terminal).tolist() if np.isscalar(terminal) or hasattr(terminal, "dtype") else list(terminal)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        return checks.mask(items, mask.shape, "terminal")
    if len(items) == len(states) > 2 and set(map(checks.plain_label, items)) <= {0, 1}:  # as labels, these would repeat
        return checks.mask(items, mask.shape, "terminal")
    mask[positions(items, states, "terminal")] = True
    return mask


def start_distribution(start: Any, states: pd.Index) -> NDArray[np.float64]:
    if isinstance(start, xr.DataArray) and start.ndim == 1:
        start = start.to_series()
    if isinstance(start, tuple | Mapping) and str(checks.plain_label(start)) in states:
        start = str(checks.plain_label(start))
    if not isinstance(start, Mapping | pd.Series):
        if np.ndim(start):
            return checks.numbers(start, "start")
        start = {np.asarray(start).item(): 1}
    weights = dict(start.items())
    places = positions(weights, states, "start")
    return np.bincount(places, checks.numbers(list(weights.values()), "start"), len(states)).astype(np.float64)
