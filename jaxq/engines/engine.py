"""What both engines share: putting a wave of runs on the devices, advancing it, and bringing it back."""

from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.typing import NDArray

from .programs import BY_RUN, SHARED, program_for
from .task import Carry, Task


class Part(NamedTuple):
    """One thread's share of a wave, on the devices."""

    state: Any
    runs: Any


Wave = list[Part]


class Engine:
    """A subclass gives `kernel(options, state, runs, constants, clock, rates) -> state`, and what goes into it.

    The clock is (seed, first step, count, the first step's age in the average, its row in `rates`).
    """

    name: str
    kernel: Callable[..., Any]
    constants: Any
    threads = 1
    runs_together = 1  # each device takes a multiple of this many
    bytes_per_run: int
    cautious_rate: float  # updates a second, to size the first call by

    def __init__(self, task: Task, devices: Sequence[jax.Device]) -> None:
        self.task, self.devices = task, list(devices)
        self.mesh = Mesh(np.array(devices), ("run",))

    def options(self, step: int) -> Hashable:
        """What the kernel is compiled for, in a call that starts at this step."""
        raise NotImplementedError

    def constants_at(self, step: int) -> Any:
        return self.constants

    def age(self, step: int) -> int:
        return 0

    def pack(self, carry: Carry) -> Any:
        """The kernel's state, in arrays of its own that it may overwrite."""
        raise NotImplementedError

    def unpack(self, state: Any) -> Carry:
        """The carry, with None for any part that the kernel leaves alone."""
        raise NotImplementedError

    def pack_rates(self, rates: NDArray[np.float64]) -> NDArray[np.float64]:
        """From (step, column)."""
        return rates

    def place(self, arrays: Any, spec: PartitionSpec = SHARED) -> Any:
        return jax.device_put(arrays, NamedSharding(self.mesh, spec))

    def load(self, carry: Carry, runs: NDArray[np.uint32], size: int) -> Wave:
        """Put a wave on the devices, padded to `size` runs with copies of its last."""
        shares = np.split(np.minimum(np.arange(size), len(runs) - 1), self.threads)
        parts = (Part(self.pack(jax.tree.map(itemgetter(rows), carry)), runs[rows]) for rows in shares)
        return [self.place(part, BY_RUN) for part in parts]

    def unload(self, wave: Wave, carry: Carry) -> None:
        """Copy a wave back into the arrays that it was loaded from."""
        share = len(wave[0].runs)
        for number, part in enumerate(wave):

            def copy_back(new: Any, held: Any, first: int = number * share) -> None:
                if new is not None:
                    rows = held[first : first + share]
                    rows[...] = new[: len(rows)]

            unpacked = self.unpack(jax.tree.map(np.asarray, part.state))
            jax.tree.map(copy_back, unpacked, carry, is_leaf=lambda node: node is None)

    def advance(self, wave: Wave, first: int, count: int, *, rates: Any, rate_row: int) -> Wave:
        clock = np.array([self.task.seed, first, count, self.age(first), rate_row], np.uint64)
        shared = self.constants_at(first), clock, rates
        program = program_for(type(self).kernel, self.options(first), self.mesh, *wave[0], *shared)

        def run(part: Part) -> Part:
            return Part(program(*part, *shared), part.runs)

        if len(wave) == 1:
            return [run(wave[0])]
        with ThreadPoolExecutor(len(wave)) as pool:
            return list(pool.map(run, wave))
