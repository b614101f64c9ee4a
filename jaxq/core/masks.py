"""A small set of actions as the bits of a number, and a quick uniform draw from it."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int, UInt32

from .indexing import take
from .philox import high_product

MOST_IN_A_MASK = 10
GREEDY_MASK = "jaxq.greedy_mask"  # by which the compiler knows it, and can compare a whole row at once
# 2³² over the golden ratio. The pairs (bits, bits × this) form a lattice that fills the square evenly, so the
# product is independent, to within 10⁻⁸, of whether `bits` lie below a threshold.
GOLDEN = np.uint32(0x9E3779B9)


def as_mask(members: Bool[Array, " action"]) -> Int[Array, ""]:
    return (members * (1 << jnp.arange(len(members)))).sum()


def named_for_the_compiler(function: Any) -> Any:
    function.__name__ = GREEDY_MASK
    return jax.jit(function)


@named_for_the_compiler
def greedy_mask(values: Float[Array, " action"]) -> Int[Array, ""]:
    """The actions of the largest value, or all of them if one is NaN."""
    return as_mask(~(values < values.max()))


def draw_from_mask(mask: Int[Array, ""], bits: UInt32[Array, ""], size: int) -> Int[Array, ""]:
    """One of the mask's members."""
    members = (np.arange(2**size)[:, None] >> np.arange(size) & 1).astype(bool)
    in_order = np.sort(np.where(members, np.arange(size), size - 1)).astype(np.uint32)
    rank = high_product(bits * GOLDEN, take(members.sum(1, dtype=np.uint32), mask))
    return take(in_order, (mask, rank.astype(int))).astype(int)
