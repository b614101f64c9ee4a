"""Walking a run's stream again, without learning."""

from collections.abc import Iterator
from functools import partial

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from ..transitions.philox import seed_words
from ..transitions.sampler import Sampler, first_states, walk
from .choice import cpu_backend
from .fused import call_in_place
from .library import native_library

CALL = 2**26  # run-steps, so that Ctrl-C is heard between calls
BLOCK = 2**16


@partial(jax.jit, static_argnames="restarts", donate_argnums=0)
def count_natively(state: tuple[Array, Array], *arguments: Array, restarts: bool) -> tuple[Array, ...]:
    return tuple(call_in_place("jaxq_count", arguments, state, restarts=restarts))


walk_block = jax.jit(partial(walk, count=BLOCK))


def drawn_outcomes(source: Sampler, seed: int, run: int, steps: int) -> Iterator[NDArray[np.int32]]:
    """The number of the MDP's outcome at each step of one run, a block at a time."""
    state = first_states(source, seed, np.array([run], np.uint32))[0]
    with jax.enable_x64(True):
        placed = jax.device_put(source, jax.local_devices(backend=cpu_backend())[0])
    for first in range(0, steps, BLOCK):
        with jax.enable_x64(True):
            slots, state = walk_block(placed, seed_words(seed), np.uint32(run), state, np.int64(first))
        yield source.origin[np.asarray(slots)[: steps - first]]


def outcome_counts(source: Sampler, size: int, seed: int, runs: NDArray[np.uint32], steps: int) -> NDArray[np.float64]:
    """How often each run drew each of the MDP's `size` outcomes in its first `steps` steps, as (run, outcome)."""
    counts = np.zeros((len(runs), size))
    if not (native_library() and cpu_backend()):
        for row, run in zip(counts, runs, strict=True):
            for block in drawn_outcomes(source, seed, int(run), steps):
                row += np.bincount(block, minlength=size)
        return counts
    with jax.enable_x64(True):
        start = source.cursors[first_states(source, seed, runs)], np.zeros((len(runs), len(source.slots)))
        state, slots, starts = jax.device_put((start, source.slots, source.starts), jax.local_devices(backend="cpu")[0])
        length = max(1, CALL // len(runs))
        for first in range(0, steps, length):
            clock = np.array([seed, first, min(length, steps - first), 0, 0], np.uint64)
            state = jax.block_until_ready(count_natively(state, runs, clock, slots, starts, restarts=source.restarts))
    for row, by_slot in zip(counts, np.asarray(state[1]), strict=True):
        row += np.bincount(source.origin, by_slot, size)
    return counts
