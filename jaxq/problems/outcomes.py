"""From outcomes in any order to an MDP. Every reader and built-in problem comes through here."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from . import checks
from .mdp import MDP


class Outcomes(NamedTuple):
    """Unchecked outcomes. Every pair that is listed must turn out to be a distribution, unless a reward is -inf."""

    pair: NDArray[np.int64]
    probability: NDArray[np.float64]
    successor: NDArray[np.int64]
    reward: NDArray[np.float64]
    terminated: NDArray[np.bool_]
    states: pd.Index
    actions: pd.Index

    @property
    def columns(self) -> tuple[NDArray, ...]:
        return self[:5]

    @property
    def state(self) -> NDArray[np.int64]:
        return self.pair // len(self.actions)

    def take(self, rows: NDArray) -> "Outcomes":
        if rows.dtype == bool and rows.all():
            return self
        return self.with_columns(column[rows] for column in self.columns)

    def plus(self, pair: NDArray, probability: Any, successor: Any, reward: Any, terminated: Any) -> "Outcomes":
        if not len(pair):
            return self
        added = np.broadcast_arrays(pair, probability, successor, reward, terminated)
        joined = (np.concatenate(parts) for parts in zip(self.columns, added, strict=True))
        return self.with_columns(joined)

    def with_columns(self, columns: Iterable[NDArray]) -> "Outcomes":
        pair, probability, successor, reward, terminated = columns
        return Outcomes(pair, probability, successor, reward, terminated, self.states, self.actions)


def from_rows(rows: list[tuple], n_states: int, n_actions: int) -> Outcomes:
    """Outcomes from tuples (state, action, probability, successor, reward, terminated) of numbered states."""
    state, action, probability, successor, reward, terminated = checks.numbers(rows, "The model").T
    return Outcomes(
        checks.codes(state, n_states, "state") * n_actions + checks.codes(action, n_actions, "action"),
        probability,
        checks.codes(successor, n_states, "next state"),
        reward,
        checks.flags(terminated, "terminated"),
        pd.RangeIndex(n_states),
        pd.RangeIndex(n_actions),
    )


def assemble(outcomes: Outcomes, gamma: float, *, start: Any = None, terminal: Any = None, **fields: Any) -> MDP:
    """Check outcomes and put them in one canonical form, so that equal models give equal random streams."""
    states, actions = outcomes.states, outcomes.actions
    checks.table_size(len(states), len(actions))
    declared = state_mask(terminal, states)
    outcomes = without_terminal_rows(without_forbidden_pairs(outcomes), declared)
    outcomes = outcomes._replace(probability=checks.probabilities(outcomes.probability, outcomes.pair, states, actions))
    outcomes = outcomes.take(outcomes.probability > 0)
    ends = declared | evidently_terminal(outcomes)
    outcomes = merged(ending_in(outcomes, ends))
    live = np.ones(len(states)) if ends.all() else ~ends
    first = live / live.sum() if start is None else start_distribution(start, states)
    return MDP(**outcomes._asdict(), gamma=gamma, start=first, **fields)


def without_forbidden_pairs(outcomes: Outcomes) -> Outcomes:
    return outcomes.take(~np.isin(outcomes.pair, outcomes.pair[np.isneginf(outcomes.reward)]))


def without_terminal_rows(outcomes: Outcomes, terminal: NDArray[np.bool_]) -> Outcomes:
    dropped = terminal[outcomes.state]
    paying = np.unique(outcomes.state[dropped & (np.abs(outcomes.reward) > 0)])
    if len(paying):
        warnings.warn(
            f"The rewards of terminal state {checks.some(outcomes.states[paying])} are never paid, as the episode "
            "ends on arrival. To pay them, put them on the transitions that lead there.",
            stacklevel=4,
        )
    return outcomes.take(~dropped)


def evidently_terminal(outcomes: Outcomes) -> NDArray[np.bool_]:
    """States that absorb and pay nothing, and states without actions that only terminated outcomes lead to."""

    def among(states: NDArray[np.int64]) -> NDArray[np.bool_]:
        return np.bincount(states, minlength=len(outcomes.states)) > 0

    state, successor, terminated = outcomes.state, outcomes.successor, outcomes.terminated
    lively = among(state[(successor != state) | (outcomes.reward != 0)])
    return np.where(among(state), ~lively, among(successor[terminated]) & ~among(successor[~terminated]))


def ending_in(outcomes: Outcomes, terminal: NDArray[np.bool_]) -> Outcomes:
    """Arriving in a terminal state ends the episode, and every action there stays put."""
    live = outcomes.take(~terminal[outcomes.state])
    live = live._replace(terminated=live.terminated | terminal[live.successor])
    pairs = np.flatnonzero(np.repeat(terminal, len(outcomes.actions)))
    return live.plus(pairs, 1.0, pairs // len(outcomes.actions), 0.0, True)


def merged(outcomes: Outcomes) -> Outcomes:
    """Sort, and add up outcomes that are the same in every way. Different rewards stay apart: they are noise."""
    move = (outcomes.pair * len(outcomes.states) + outcomes.successor) * 2 + outcomes.terminated
    if (move[1:] > move[:-1]).all():
        return outcomes
    order = np.lexsort((outcomes.reward, move))
    move, reward = move[order], outcomes.reward[order]
    firsts = np.flatnonzero(np.concatenate([[True], (move[1:] != move[:-1]) | (reward[1:] != reward[:-1])]))
    return outcomes.take(order[firsts])._replace(probability=np.add.reduceat(outcomes.probability[order], firsts))


def positions(wanted: Any, states: pd.Index, name: str) -> NDArray[np.intp]:
    """Where the given labels are. Numbers and tuples also find the labels that are their text."""
    wanted = list(wanted)
    found = states.get_indexer([str(label) for label in wanted] if states.dtype == object else wanted)
    for missing in np.flatnonzero(found < 0)[:1]:
        raise ValueError(f"{name} names {wanted[missing]!r}, which is not a state. They are {checks.some(states)}.")
    return found


def state_mask(terminal: Any, states: pd.Index) -> NDArray[np.bool_]:
    mask = np.zeros(len(states), dtype=bool)
    if terminal is None:
        return mask
    items = np.atleast_1d(terminal).tolist() if np.isscalar(terminal) or hasattr(terminal, "dtype") else list(terminal)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        return checks.mask(items, mask.shape, "terminal")
    if len(items) == len(states) > 2 and set(items) <= {0, 1}:  # as labels, these would repeat
        return checks.mask(items, mask.shape, "terminal")
    mask[positions(items, states, "terminal")] = True
    return mask


def start_distribution(start: Any, states: pd.Index) -> NDArray[np.float64]:
    if isinstance(start, xr.DataArray) and start.ndim == 1:
        start = start.to_series()
    if isinstance(start, tuple) and str(start) in states:
        start = str(start)
    if not isinstance(start, Mapping | pd.Series):
        if np.ndim(start):
            return checks.numbers(start, "start")
        start = {np.asarray(start).item(): 1}
    weights = dict(start.items())
    places = positions(weights, states, "start")
    return np.bincount(places, checks.numbers(list(weights.values()), "start"), len(states)).astype(np.float64)
