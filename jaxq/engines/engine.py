"""What both engines share: the state that they are given, and its place on the devices."""

from collections.abc import Callable, Hashable, Sequence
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
ESTIMATE = "learner0"
BY_RUN, SHARED = PartitionSpec("run"), PartitionSpec()


class Engine:
    """Subclasses give `kernel(options, averaging, state, runs, constants, clock, rates) -> state` and its arguments.

    The clock is (seed, first step, count, the first step's age in the average, its row in `rates`).
    """

    name: str
    kernel: Callable[..., Any]
    options: Hashable
    bytes_per_run: int
    cautious_rate: float  # updates a second, to size the first call by

    def __init__(self, study: Study, devices: Sequence[jax.Device]) -> None:
        self.study, self.devices = study, list(devices)
        self.mesh = Mesh(np.array(devices), ("run",))
        self.constants: Any = None

    def pack(self, carry: Carry) -> Any:
        raise NotImplementedError

    def unpack(self, state: Any) -> Carry:
        raise NotImplementedError

    def pack_rates(self, rates: NDArray[np.float64]) -> NDArray[np.float64]:
        return rates

    def place(self, arrays: Any, spec: PartitionSpec = SHARED) -> Any:
        return jax.device_put(arrays, NamedSharding(self.mesh, spec))

    def load(self, carry: Carry, runs: NDArray[np.uint32], size: int) -> tuple[Any, Any]:
        """Put a wave on the devices, padded to `size` runs with copies of its last."""
        rows = np.minimum(np.arange(size), len(runs) - 1)
        return self.place((self.pack({name: array[rows] for name, array in carry.items()}), runs[rows]), BY_RUN)

    def unload(self, wave: tuple[Any, Any], count: int) -> Carry:
        return {name: array[:count] for name, array in self.unpack(jax.tree.map(np.asarray, wave[0])).items()}

    def advance(self, wave: tuple[Any, Any], first: int, count: int, rates: Any, rate_row: int) -> tuple[Any, Any]:
        origin = self.study.origin(first)
        clock = np.array([self.study.seed, first, count, first + 1 - (origin or 0), rate_row], np.uint64)
        call = compiled(type(self).kernel, self.options, origin is not None, self.mesh)
        return jax.block_until_ready(call(*wave, self.constants, clock, rates)), wave[1]


@lru_cache(maxsize=64)
def compiled(kernel: Callable[..., Any], options: Hashable, averaging: bool, mesh: Mesh) -> Callable[..., Any]:
    call: Callable[..., Any] = partial(kernel, options, averaging)
    if mesh.size > 1:
        specs = BY_RUN, BY_RUN, SHARED, SHARED, SHARED
        call = jax.shard_map(call, mesh=mesh, in_specs=specs, out_specs=BY_RUN, check_vma=False)
    return jax.jit(call, donate_argnums=0, out_shardings=NamedSharding(mesh, BY_RUN))
