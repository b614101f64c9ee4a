"""Walking a run's stream again, without learning."""

from collections.abc import Iterator

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh
from numpy.typing import NDArray

from ..common.forks import require_unforked
from ..common.jax_settings import cpu_backend, in_float64
from ..core.philox import Clock, Stream, seed_words, step_normal
from ..core.walk import Walk
from .library import call_in_place, library_fault
from .programs import program_for

CALL = 2**26  # run-steps, so that Ctrl-C is heard between calls
BLOCK = 2**16


def count_natively(restarts: bool, state: tuple[Array, Array], *arguments: Array) -> tuple[Array, ...]:
    return tuple(call_in_place("jaxq_count", arguments, state, restarts=restarts))


@jax.jit
def walk_block(walk: Walk, position: Array, seed: Array, run: Array, first: Array) -> tuple[Array, Array]:
    slots, positions = walk.draw(position, Clock.at(seed, run, first), BLOCK)
    return slots, positions[-1]


def drawn_outcomes(walk: Walk, seed: int, *, run: int, steps: int) -> Iterator[NDArray[np.int32]]:
    """The number of the MDP's outcome at each step of one run, a block at a time."""
    require_unforked()
    position = walk.first_positions(seed, np.array([run], np.uint32))[0]
    with in_float64():
        placed = jax.device_put(walk, jax.local_devices(backend=cpu_backend())[0])
    for first in range(0, steps, BLOCK):
        with in_float64():
            slots, position = walk_block(placed, position, seed_words(seed), np.uint32(run), np.int64(first))
        yield walk.origin[np.asarray(slots)[: steps - first]]


@jax.jit
def noise_block(seed: Array, run: Array, first: Array) -> Array:
    return jax.vmap(lambda step: step_normal(Clock.at(seed, run, step), Stream.REWARD_NOISE))(first + np.arange(BLOCK))


def drawn_noise(seed: int, *, run: int, steps: int) -> NDArray[np.float64]:
    """The standard normal number in the reward of each step of one run."""
    with in_float64():
        blocks = [noise_block(seed_words(seed), np.uint32(run), np.int64(first)) for first in range(0, steps, BLOCK)]
    return np.concatenate(blocks)[:steps]


def outcome_counts(walk: Walk, size: int, *, seed: int, runs: NDArray[np.uint32], steps: int) -> NDArray[np.float64]:
    """How often each run drew each of the MDP's `size` outcomes in its first `steps` steps, as (run, outcome)."""
    require_unforked()
    counts = np.zeros((len(runs), size))
    if library_fault() or not cpu_backend():
        for row, run in zip(counts, runs, strict=True):
            for block in drawn_outcomes(walk, seed, run=int(run), steps=steps):
                row += np.bincount(block, minlength=size)
        return counts
    with in_float64():
        cpu = jax.local_devices(backend="cpu")[0]
        start = walk.cursors[walk.first_positions(seed, runs)], np.zeros((len(runs), len(walk.slots)))
        state, slots, starts = jax.device_put((start, walk.slots, walk.starts), cpu)
        length = max(1, CALL // len(runs))
        for first in range(0, steps, length):
            clock = np.array([seed, first, min(length, steps - first), 0, 0], np.uint64)
            arguments = state, runs, clock, slots, starts
            program = program_for(count_natively, walk.restarts, Mesh([cpu], ("run",)), *arguments)
            state = program(*arguments)
    for row, by_slot in zip(counts, np.asarray(state[1]), strict=True):
        row += np.bincount(walk.origin, by_slot, size)
    return counts
