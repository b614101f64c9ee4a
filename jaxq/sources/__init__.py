"""Where a study's transitions come from. This file alone asks which kind a source is; `source.py` says what all do."""

import numpy as np
from numpy.typing import NDArray

from ..common.messages import Message, Option
from ..core.behaviour import as_behaviour
from ..core.part import Stored
from ..problems import checks
from ..problems.behaviour import behaviour_table
from ..problems.checks import whole
from ..problems.log import Log
from ..problems.mdp import MDP
from .exploration import MAX_TIME_LIMIT, Exploration
from .iid import Independent
from .model import Model, stored_mdp
from .replay import Replay
from .source import Source
from .sweep import Sweep
from .walk import Walk

SAMPLINGS: dict[str, type[Model]] = {kind.sampling: kind for kind in (Walk, Sweep, Independent)}


def make_source(
    problem: MDP | Log,
    dims: tuple[str, ...],
    *,
    gamma: float | None = None,
    sampling: str = Walk.sampling,
    behaviour: object = None,
    time_limit: int | None = None,
) -> Source:
    """The source that these arguments of `simulate` or `replay` ask for, for an estimate along `dims`."""
    if not isinstance(sampling, str) or sampling not in SAMPLINGS:
        choices = " or ".join(f'"{name}"' for name in SAMPLINGS)
        raise ValueError(Option("sampling") + f" is {sampling!r}. Give {choices}.")
    if isinstance(problem, Log):
        if sampling != Walk.sampling:
            raise ValueError(f"A log is read in order. For {sampling} sampling, simulate log.to_mdp(gamma).")
        if behaviour is not None or time_limit is not None:
            raise ValueError(Replay.AS_RECORDED)
        return Replay(problem, dims, checks.discount(gamma))
    explores = as_behaviour(behaviour) is not None
    table = None if explores or behaviour is None else behaviour_table(problem, behaviour)  # type: ignore[arg-type]
    most = None if time_limit is None else whole(time_limit, "time_limit", least=1, most=MAX_TIME_LIMIT)
    return model_source(problem, dims, sampling, table, explores=explores, time_limit=most)


def restored_source(stored: Stored, dims: tuple[str, ...]) -> Source:
    if "log" in stored.groups:
        return Replay.restored(stored, dims)
    settings, table = stored.settings, stored.arrays.get("behaviour")
    explores, most = "explorer" in settings, settings.get("time_limit")
    return model_source(stored_mdp(stored), dims, settings["sampling"], table, explores=explores, time_limit=most)


def model_source(
    mdp: MDP,
    dims: tuple[str, ...],
    sampling: str,
    behaviour: NDArray[np.float64] | None,
    *,
    explores: bool,
    time_limit: int | None,
) -> Source:
    if not explores and time_limit is None:
        return SAMPLINGS[sampling](mdp, dims, behaviour)
    if sampling != Exploration.sampling:
        raise ValueError(
            Option("sampling", sampling)
            + Message(" follows no trajectory. Give a fixed behaviour, and no {}.", Option("time_limit"))
        )
    return Exploration(mdp, dims, behaviour, explores, time_limit)
