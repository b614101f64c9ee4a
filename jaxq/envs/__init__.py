"""Ready-made problems."""

from .grids import frozen_lake, gridworld_1x3, gridworld_4x4
from .random import random_features, random_mdp

__all__ = ["frozen_lake", "gridworld_1x3", "gridworld_4x4", "random_features", "random_mdp"]
