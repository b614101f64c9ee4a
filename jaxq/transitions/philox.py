"""Counter-based random bits: Philox 4×32-10 (Salmon, Moraes, Dror and Shaw, 2011).

The key is the seed, and the counter is (block low, block high, run, stream). Step k reads word k % 4 of block k // 4.
Stored runs depend on this layout, and `native/stream.h` must match it.
"""

from enum import IntEnum
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, dtypes, lax
from jax.typing import ArrayLike
from jaxtyping import UInt32
from numpy.typing import NDArray

ROUNDS = 10
MULTIPLIERS = np.uint32(0xD2511F53), np.uint32(0xCD9E8D57)
KEY_INCREMENTS = np.uint32(0x9E3779B9), np.uint32(0xBB67AE85)


class Stream(IntEnum):
    TRANSITION = 0
    RESTART = 1
    FIRST_STATE = 2
    RULE = 3


def seed_words(seed: int) -> NDArray[np.uint32]:
    return np.array([seed & 0xFFFFFFFF, seed >> 32], dtype=np.uint32)


def one_round(_: Any, state: tuple[Any, ...]) -> tuple[Any, ...]:
    k0, k1, x0, x1, x2, x3 = state
    high0, high1 = high_product(x0, MULTIPLIERS[0]), high_product(x2, MULTIPLIERS[1])
    words = high1 ^ x1 ^ k0, x2 * MULTIPLIERS[1], high0 ^ x3 ^ k1, x0 * MULTIPLIERS[0]
    return k0 + KEY_INCREMENTS[0], k1 + KEY_INCREMENTS[1], *words


def high_product(x: Any, factor: np.uint32) -> Any:
    if isinstance(x, np.ndarray) or dtypes.canonicalize_dtype(np.uint64) == np.uint64:  # JAX 0.10 cannot shard mulhi
        return (x.astype(np.uint64) * factor >> 32).astype(np.uint32)
    return lax.mulhi(x, jnp.full_like(x, factor))


def philox(key: UInt32[ArrayLike, "2"], *counter: ArrayLike) -> UInt32[Array, "4 ..."]:
    """The four output words for four counter words, which broadcast together."""
    words = jnp.broadcast_arrays(*(jnp.asarray(word).astype(jnp.uint32) for word in counter))
    # Fully unrolled, XLA would run all ten rounds afresh for each of the four words.
    return jnp.stack(lax.fori_loop(0, ROUNDS, one_round, (*jnp.asarray(key), *words), unroll=5)[2:])


def first_state_bits(seed: int, runs: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """The first word of each run's FIRST_STATE stream, in NumPy, so that starting a study compiles nothing."""
    zeros = np.zeros_like(runs)
    words = zeros, zeros, runs, zeros + int(Stream.FIRST_STATE)
    state = (*seed_words(seed)[:, None], *words)
    for i in range(ROUNDS):
        state = one_round(i, state)
    return state[2]


def block_bits(key: ArrayLike, run: ArrayLike, stream: Stream, block: ArrayLike) -> UInt32[Array, "4 ..."]:
    block = jnp.asarray(block)
    return philox(key, block, block >> 16 >> 16, run, int(stream))  # two shifts, as `block` may have only 32 bits


def step_bits(key: ArrayLike, run: ArrayLike, stream: Stream, first: ArrayLike, count: int) -> UInt32[Array, " count"]:
    """One word for each of the `count` steps from `first`."""
    first = jnp.asarray(first)
    blocks = first // 4 + jnp.arange((count + 6) // 4, dtype=first.dtype)
    return lax.dynamic_slice_in_dim(block_bits(key, run, stream, blocks).T.ravel(), first % 4, count)
