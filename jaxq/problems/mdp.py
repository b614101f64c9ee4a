"""The MDP type: a list of outcomes for each (state, action)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True, eq=False)
class MDP:
    """A finite Markov decision process.

    Outcome `i` belongs to the pair `pair[i] = state * n_actions + action`. Outcomes are sorted by pair and have
    positive probability. A pair with no outcome is unavailable. A terminated outcome pays, does not bootstrap, and
    sends the walk back to `start`.
    """

    pair: NDArray[np.int64]
    probability: NDArray[np.float64]
    successor: NDArray[np.int64]
    reward: NDArray[np.float64]
    terminated: NDArray[np.bool_]
    gamma: float
    start: NDArray[np.float64]
    states: pd.Index
    actions: pd.Index
    name: str = "MDP"
    grid: tuple[str, ...] | None = None  # one string a row, one character a state, for maps

    @property
    def n_states(self) -> int:
        return len(self.states)

    @property
    def n_actions(self) -> int:
        return len(self.actions)

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_states, self.n_actions

    @cached_property
    def available(self) -> NDArray[np.bool_]:
        """Which actions can be taken, as (state, action)."""
        return np.bincount(self.pair, minlength=self.n_states * self.n_actions).reshape(self.shape) > 0

    @cached_property
    def terminal(self) -> NDArray[np.bool_]:
        """The states where nothing more happens: every outcome stays put, pays nothing and ends the episode."""
        state = self.pair // self.n_actions
        lively = (self.successor != state) | (self.reward != 0) | ~self.terminated
        return np.bincount(state[lively], minlength=self.n_states) == 0

    @cached_property
    def restart(self) -> NDArray[np.float64]:
        """Where a walk begins: `start` without terminal states, as an episode of no length spends no step."""
        live = np.where(self.terminal, 0, self.start)
        return live / live.sum() if live.any() else self.start

    def table(self, values: ArrayLike, name: str | None = None) -> xr.DataArray:
        """Label one value for each pair as a (state, action) array."""
        coords = {"state": self.states, "action": self.actions}
        return xr.DataArray(np.reshape(values, self.shape), coords, ("state", "action"), name)
