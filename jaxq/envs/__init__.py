"""Ready-made problems."""

from .grids import frozen_lake, gridworld_1x3, gridworld_4x4
from .gym import from_gymnasium
from .random import random_features, random_mdp

__all__ = ["from_gymnasium", "frozen_lake", "gridworld_1x3", "gridworld_4x4", "random_features", "random_mdp"]
