from . import envs as envs
from . import theory as theory
from .logs.log import Log as Log
from .problems.mdp import MDP as MDP
from .problems.solve import solve as solve

__version__: str
