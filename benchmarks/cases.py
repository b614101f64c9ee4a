"""The work that every contender does: tail averages of Q-learning under uniform behaviour."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

import jaxq

SUCCESSORS = 3


def sparse_problem(n_states: int, n_actions: int = 4) -> jaxq.MDP:
    rng, rows = np.random.default_rng(0), np.repeat(np.arange(n_states), SUCCESSORS)
    moves = [
        sparse.csr_array(
            (rng.dirichlet(np.ones(SUCCESSORS), n_states).ravel(), (rows, rng.integers(n_states, size=len(rows)))),
            (n_states, n_states),
        )
        for _ in range(n_actions)
    ]
    return jaxq.MDP.from_arrays(moves, rng.random((n_states, n_actions)), 0.9)


@dataclass(frozen=True)
class Case:
    states: int
    runs: int
    width: int
    kind: str = "table"  # or "linear" or "replay"

    @cached_property
    def mdp(self) -> jaxq.MDP:
        built_in: dict[int, Any] = {3: jaxq.envs.gridworld_1x3, 16: jaxq.envs.gridworld_4x4, 20: jaxq.envs.random_mdp}
        return built_in[self.states]() if self.states in built_in else sparse_problem(self.states)

    @property
    def alphas(self) -> np.ndarray:
        return np.geomspace(0.1, 0.4, self.width)

    @cached_property
    def features(self) -> np.ndarray | None:
        return jaxq.envs.random_features(self.mdp, 10) if self.kind == "linear" else None

    def log(self, steps: int) -> jaxq.Log | None:
        return jaxq.trajectory(jaxq.simulate(self.mdp, 0.1, steps)) if self.kind == "replay" else None


CASES = [
    Case(16, 1, 1),
    Case(16, 1, 3),
    Case(16, 256, 1),
    Case(16, 256, 3),
    Case(16, 256, 16),
    Case(16, 65_536, 3),
    Case(3, 256, 3),
    Case(1000, 256, 3),
    Case(100_000, 8, 3),
    Case(20, 256, 3, "linear"),
    Case(16, 1, 3, "replay"),
]
