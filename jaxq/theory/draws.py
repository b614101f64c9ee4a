"""Evenly spread random bits, so that an average over a rule's own randomness needs few draws."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

MIXING_ROUNDS = 3


def is_key(value: Any) -> bool:
    return jax.dtypes.issubdtype(jax.typeof(value).dtype, jax.dtypes.prng_key)


def key_of_draw(key: Array, draw: Array) -> Array:
    """Another key for each draw."""
    return jax.random.wrap_key_data(jax.random.key_data(key) ^ (draw + 1), impl=jax.random.key_impl(key))


def stratified(shared: Array, own: Array, draw: Array, depth: Array) -> Array:
    """The random bits `own` of one of 2^depth draws, changed so that the draws form a Latin hypercube.

    Their first `depth` bits take every value once, and so do their last. So a fair coin is exactly fair, whichever end
    it reads. The order of the values comes from `shared`, random bits that are the same for all the draws.
    """
    stratum = shuffled(draw, depth, seed=shared.astype(jnp.uint32)).astype(own.dtype)
    depth = depth.astype(own.dtype)
    middle = (own >> depth << 2 * depth) >> depth
    return stratum << (8 * own.dtype.itemsize - depth) | middle | stratum


def shuffled(number: Array, depth: Array, seed: Array) -> Array:
    """A permutation of the numbers below 2^depth. Each step of a round can be undone."""
    for turn in range(MIXING_ROUNDS):
        number = (number * (seed >> 5 * turn | 1) + (seed >> 7 * turn + 9)) & (1 << depth) - 1
        number ^= number >> (depth + 1) // 2
    return number
