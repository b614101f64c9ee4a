"""Clocks, peak memory, and the check that two programs do the same work."""

import multiprocessing
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import ParamSpec, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Program = Callable[[int, int], Floats]  # given the runs and the steps, it returns what each run learned
Call = Callable[[], object]
Clock = Callable[[], float]
Cells = dict[str, str | float]  # a line of a table, by column
Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

STANDARD_ERRORS = 5


@dataclass(frozen=True)
class Budget:
    quick: bool = False
    clock: Clock = time.perf_counter

    @property
    def pairs(self) -> int:
        """How many times each of two calls is timed."""
        return 1 if self.quick else 5

    def of(self, size: int) -> int:
        return max(16, size // 100) if self.quick else size


Row = Callable[[Budget], list[Cells]]


class Disagreement(Exception):
    """A peer's results are not jaxq's, so their speeds cannot be compared."""


def seconds(call: Call, clock: Clock = time.perf_counter) -> float:
    started = clock()
    call()
    return clock() - started


def in_turns(first: Call, second: Call, pairs: int, clock: Clock) -> Floats:
    """Seconds as (pair, call), after a pair that compiles. The calls alternate, so that a busy spell slows both."""
    return np.array([[seconds(first, clock), seconds(second, clock)] for _ in range(1 + pairs)])[1:]


def peak_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def in_new_process(
    function: Callable[Arguments, Returned], *arguments: Arguments.args, **options: Arguments.kwargs
) -> Returned:
    # A spawned process would start with this one's peak memory on its record.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(function, *arguments, **options).result()


def require_agreement(ours: Floats, theirs: Floats) -> None:
    """Each has its own random numbers, so they agree in distribution. A single run, on a log, agrees to rounding."""
    runs = len(ours)
    weights = np.linspace(1, 2, ours[0].size)  # unequal, since a plain sum of probabilities is always the same
    first, second = (values.reshape(runs, -1) @ weights for values in (ours, theirs))
    error = np.sqrt((first.var() + second.var()) / max(1, runs - 1))
    if not abs(first.mean() - second.mean()) <= STANDARD_ERRORS * error + 1e-9 * abs(first.mean()):
        raise Disagreement(
            f"jaxq gives {first.mean():.6g} and its peer {second.mean():.6g}, with a standard error of {error:.2g}."
        )
