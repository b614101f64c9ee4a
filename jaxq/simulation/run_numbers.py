"""The numbers of a study's runs. Consecutive ones are a range, so that asking for many takes no memory."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..common.memory import RECORD_LESS, require_memory
from ..problems import checks

MAX_RUN = 2**32 - 1

RunNumbers: TypeAlias = range | NDArray[np.uint32]


def listed_runs(runs: Any) -> RunNumbers:
    if isinstance(runs, range) and runs.step == 1 and 0 <= runs.start < runs.stop <= MAX_RUN + 1:
        return runs
    if isinstance(runs, range):
        require_memory(64 * len(runs), f"A list of {len(runs):,} runs", "Give runs as a count.")
    numbers = checks.codes(runs, MAX_RUN + 1, "runs")
    if numbers.ndim != 1 or not numbers.size or len(np.unique(numbers)) < numbers.size:
        raise ValueError("runs must be a count, or a list of run numbers that names each run once.")
    if (np.diff(numbers) == 1).all():
        return range(int(numbers[0]), int(numbers[-1]) + 1)
    return numbers.astype(np.uint32)


def as_array(runs: RunNumbers) -> NDArray[np.uint32]:
    return np.arange(runs.start, runs.stop, dtype=np.uint32) if isinstance(runs, range) else runs


def next_run(runs: RunNumbers) -> int:
    return runs.stop if isinstance(runs, range) else int(runs.max()) + 1


def with_more(runs: RunNumbers, count: int) -> RunNumbers:
    """These runs, and then `count` that follow the highest."""
    if isinstance(runs, range):
        return range(runs.start, runs.stop + count)
    require_memory(64 * count, f"Recording {count:,} more runs", RECORD_LESS)
    return np.append(runs, as_array(range(next_run(runs), next_run(runs) + count)))
