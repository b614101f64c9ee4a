"""pymdptoolbox's Q-learning, in plain Python. It has one run, and fixes its own exploration and stepsize."""

import numpy as np
from mdptoolbox.mdp import PolicyIteration, QLearning

import jaxq

from ..measuring import Floats, require_agreement
from ..studies import GRID
from .in_jax import dense_grid

FEWEST_STEPS = 10**4  # that it accepts


def q_learning(runs: int, steps: int) -> Floats:
    """Its learner is not jaxq's, so it is its exact solver that must agree."""
    moves, rewards = (table.swapaxes(0, 1) for table in dense_grid())
    solver = PolicyIteration(moves, rewards, GRID.gamma)
    solver.run()
    require_agreement(jaxq.solve(GRID).v.values[None], np.array([solver.V]))
    learner = QLearning(moves, rewards, GRID.gamma, max(steps, FEWEST_STEPS))
    learner.run()
    return learner.Q
