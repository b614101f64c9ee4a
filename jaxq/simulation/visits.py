"""How often each run of a study met each outcome and each pair. The stream is walked again to count them."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ..core.rule import TABLE
from ..core.walk import Walk
from ..engines.walks import outcome_counts
from ..problems.log import Log
from .run_numbers import as_array
from .study import Study

COUNTED_TOGETHER = 2**23  # runs times outcomes


def counts_by_run(study: Study, steps: int) -> Iterator[NDArray[np.float64]]:
    """For each run of a simulated trajectory, how often it drew each of the MDP's outcomes."""
    walk = study.source
    assert isinstance(walk, Walk)
    together = max(1, COUNTED_TOGETHER // len(walk.slots))
    for first in range(0, len(study.runs), together):
        runs = as_array(study.runs[first : first + together])
        yield from outcome_counts(walk, len(study.problem.pair), seed=study.seed, runs=runs, steps=steps)


def pair_visits(study: Study) -> NDArray[np.int64]:
    """As (run, state, action)."""
    problem, size = study.problem, study.available.size
    if isinstance(problem, Log):
        counts = [np.bincount(study.replayed.pair[: study.steps], minlength=size)] * len(study.runs)
    elif not study.synchronous:
        counts = [np.bincount(problem.pair, row, size) for row in counts_by_run(study, study.steps)]
    elif study.rule.dims == TABLE:
        counts = [study.steps * study.learned] * len(study.runs)
    else:
        raise ValueError("A synchronous sweep over states visits each at every step, and does not count their actions.")
    return np.array(counts, np.int64).reshape(-1, *problem.shape)
