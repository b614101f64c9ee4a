"""Going on from work that the second release, or the first, stored."""

import numpy as np
from numpy.typing import NDArray

from ..core.rule import TABLE
from ..problems.log import Log
from .study import Study
from .windows import Windows, outweighed

SPOILT = 1e8  # a running sum that outweighs its iterate by this much has cost a window half of its digits


@np.errstate(all="ignore")  # unavailable actions hold −inf
def with_aside(study: Study, arrays: dict[str, NDArray]) -> dict[str, NDArray]:
    """They set no running sum aside, and a window that was open held the sum from step 0 to its start."""
    windows = Windows.of(study)
    if windows is None or "aside" in arrays or not {"moment", "learner0", "tail_average_at"} <= set(arrays):
        return arrays
    sums, moment, estimate, reached = windows.sums, arrays["moment"], arrays["learner0"], arrays["reached"]
    base, snapshots = arrays.get("base", np.zeros_like(moment)), arrays["tail_average_at"].copy()
    if {base.shape, estimate.shape, (*snapshots.shape[:2], *snapshots.shape[3:])} != {moment.shape}:
        return arrays  # to be refused
    for step in np.unique(reached[reached >= sums.first_step]):
        rows = reached == step
        total = base[rows] + (step - sums.origin(step)) * estimate[rows] - moment[rows]
        if outweighed(total, estimate[rows], step, SPOILT).any():
            return {"reached": reached[:0], "folded": np.array(0)}
        windows.open_after(snapshots, step)[rows] -= base[rows][:, :, None]
    kept = {name: array for name, array in arrays.items() if name != "base" or sums.has_base}
    return kept | {"aside": np.zeros_like(moment), "tail_average_at": snapshots}


def reads_log_episodes(study: Study) -> bool:
    """Their checkpoints do not say which episodes they went by."""
    return isinstance(study.problem, Log) and bool({"ended", "next_action"} & set(study.extras))


def summed_copies(study: Study) -> bool:
    """In a sweep they added up a change that every transition makes alike, which only a user's rule can have."""
    return study.synchronous and study.rule.traits.constructor is None


def lost_the_mask(study: Study, arrays: dict[str, NDArray]) -> bool:
    """Their replays kept q0 at the actions that a state never takes, and a user's rule could write over −inf."""
    estimate = arrays.get("learner0")
    could = isinstance(study.problem, Log) or study.rule.traits.constructor is None
    if not could or study.rule.dims != TABLE or estimate is None:
        return False
    return estimate.shape[2:] == study.shape and bool((estimate[:, :, ~study.available] != -np.inf).any())
