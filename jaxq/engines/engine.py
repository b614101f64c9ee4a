"""What both engines share: the state that they are given, and its place on the devices."""

import os
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.typing import NDArray

from ..studies.study import Study

# Arrays along "run": position, learner0 (the estimate), learner1, …, and if needed moment, visits and test_sum.
# `moment` adds up each change of the estimate times its age, so that the mean of n iterates is q − moment / n.
Carry = dict[str, NDArray[Any]]
Wave = list[tuple[Any, Any]]  # (state, run numbers) on the devices, for each thread
ESTIMATE = "learner0"
BY_RUN, SHARED = PartitionSpec("run"), PartitionSpec()


class Engine:
    """Subclasses give `kernel(options, averaging, state, runs, constants, clock, rates) -> state` and its arguments.

    The clock is (seed, first step, count, the first step's age in the average, its row in `rates`).
    """

    name: str
    kernel: Callable[..., Any]
    options: Hashable
    threads = 1
    bytes_per_run: int
    cautious_rate: float  # updates a second, to size the first call by

    def __init__(self, study: Study, devices: Sequence[jax.Device]) -> None:
        self.study, self.devices = study, list(devices)
        self.mesh = Mesh(np.array(devices), ("run",))
        self.constants: Any = None
        self.compiled: set[Callable[..., Any]] = set()

    def pack(self, carry: Carry) -> Any:
        raise NotImplementedError

    def unpack(self, state: Any) -> Carry:
        raise NotImplementedError

    def pack_rates(self, rates: NDArray[np.float64]) -> NDArray[np.float64]:
        return rates

    def place(self, arrays: Any, spec: PartitionSpec = SHARED) -> Any:
        return jax.device_put(arrays, NamedSharding(self.mesh, spec))

    def load(self, carry: Carry, runs: NDArray[np.uint32], size: int) -> Wave:
        """Put a wave on the devices, padded to `size` runs with copies of its last."""
        parts = np.split(np.minimum(np.arange(size), len(runs) - 1), self.threads)
        return [
            self.place((self.pack({name: array[rows] for name, array in carry.items()}), runs[rows]), BY_RUN)
            for rows in parts
        ]

    def unload(self, wave: Wave, count: int) -> Carry:
        parts = [self.unpack(jax.tree.map(np.asarray, state)) for state, _ in wave]
        return {name: np.concatenate([part[name] for part in parts])[:count] for name in parts[0]}

    def advance(self, wave: Wave, first: int, count: int, rates: Any, rate_row: int) -> Wave:
        origin = self.study.origin(first)
        clock = np.array([self.study.seed, first, count, first + 1 - (origin or 0), rate_row], np.uint64)
        call = compiled(type(self).kernel, self.options, origin is not None, self.mesh)

        def run(part: tuple[Any, Any], clock: NDArray[np.uint64] = clock) -> tuple[Any, Any]:
            with jax.enable_x64(True):  # the setting belongs to a thread
                return jax.block_until_ready(call(*part, self.constants, clock, rates)), part[1]

        if len(wave) == 1:
            return [run(wave[0])]
        if call not in self.compiled:  # a call of no steps, so that the threads do not each compile
            wave = [run(wave[0], np.zeros_like(clock)), *wave[1:]]
            self.compiled.add(call)
        with ThreadPoolExecutor(len(wave)) as pool:
            return list(pool.map(run, wave))


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@lru_cache(maxsize=64)
def compiled(kernel: Callable[..., Any], options: Hashable, averaging: bool, mesh: Mesh) -> Callable[..., Any]:
    call: Callable[..., Any] = partial(kernel, options, averaging)
    if mesh.size > 1:
        specs = BY_RUN, BY_RUN, SHARED, SHARED, SHARED
        call = jax.shard_map(call, mesh=mesh, in_specs=specs, out_specs=BY_RUN, check_vma=False)
    return jax.jit(call, donate_argnums=0, out_shardings=NamedSharding(mesh, BY_RUN))
