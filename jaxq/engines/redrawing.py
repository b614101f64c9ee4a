"""Drawing a run's rows again, without learning."""

from collections.abc import Iterator

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh
from numpy.typing import NDArray

from ..common.forks import require_unforked
from ..common.jax_settings import cpu_backend, in_float64
from ..core.philox import Clock, Stream, seed_words, step_normal
from ..core.rows import MarkovRows
from .cpu import Constants, RowOptions, advance
from .lanes import CpuPlug
from .library import library_fault, wheel_plug
from .programs import program_for

CALL = 2**26  # run-steps, so that Ctrl-C is heard between calls
BLOCK = 2**16
COUNTED_TOGETHER = 2**23  # runs times rows


@jax.jit
def row_block(rows: MarkovRows, position: Array, seed: Array, run: Array, first: Array) -> tuple[Array, Array]:
    drawn, positions = rows.draw(position, Clock.at(seed, run, first), BLOCK)
    return drawn, positions[-1]


def drawn_rows(rows: MarkovRows, seed: int, *, run: int, steps: int) -> Iterator[NDArray[np.uint32]]:
    """The row of each step of one run, a block at a time."""
    require_unforked()
    position = rows.first_positions(seed, np.array([run], np.uint32))[0]
    with in_float64():
        placed = jax.device_put(rows, jax.local_devices(backend=cpu_backend())[0])
    for first in range(0, steps, BLOCK):
        with in_float64():
            drawn, position = row_block(placed, position, seed_words(seed), np.uint32(run), np.int64(first))
        yield np.asarray(drawn)[: steps - first]


@jax.jit
def noise_block(seed: Array, run: Array, first: Array) -> Array:
    return jax.vmap(lambda step: step_normal(Clock.at(seed, run, step), Stream.REWARD_NOISE))(first + np.arange(BLOCK))


def drawn_noise(seed: int, *, run: int, steps: int) -> NDArray[np.float64]:
    """The standard normal number in the reward of each step of one run."""
    with in_float64():
        blocks = [noise_block(seed_words(seed), np.uint32(run), np.int64(first)) for first in range(0, steps, BLOCK)]
    return np.concatenate(blocks)[:steps]


def row_counts(rows: MarkovRows, seed: int, *, runs: NDArray[np.uint32], steps: int) -> Iterator[NDArray[np.float64]]:
    """For each run, how often it draws each row in its first `steps` steps."""
    require_unforked()
    if library_fault() or not cpu_backend():
        for run in runs:
            blocks = drawn_rows(rows, seed, run=int(run), steps=steps)
            yield sum(
                (np.bincount(block, minlength=rows.count).astype(float) for block in blocks), np.zeros(rows.count)
            )
    else:
        together = max(1, COUNTED_TOGETHER // rows.count)
        for first in range(0, len(runs), together):
            yield from counted_natively(rows, seed, runs[first : first + together], steps)


@in_float64()
def counted_natively(rows: MarkovRows, seed: int, runs: NDArray[np.uint32], steps: int) -> NDArray[np.float64]:
    """By the CPU's time loop, with the plug that only counts."""
    cpu, unused = jax.local_devices(backend="cpu")[0], np.zeros((1, 1, 1))
    plug = CpuPlug(wheel_plug("count_rows"), [np.array(rows.count, np.uint64)], operations=8)
    start = [rows.cursors_at(rows.first_positions(seed, runs)), np.zeros((len(runs), rows.count))]
    state, constants = jax.device_put((start, Constants.of(rows, unused, plug)), cpu)
    length = max(1, CALL // len(runs))
    for first in range(0, steps, length):
        arguments = state, runs, constants, np.array([seed, first, min(length, steps - first), 0], np.uint64), unused
        state = program_for(advance, RowOptions.of(rows), Mesh([cpu], ("run",)), *arguments)(*arguments)
    return np.asarray(state[1])
