from . import envs as envs
from .problems.mdp import MDP as MDP
from .problems.solve import solve as solve

__version__: str
