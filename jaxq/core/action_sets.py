"""A small set of actions as the bits of a number, and a quick uniform draw from it."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int, UInt32

from .indexing import take
from .philox import high_product
from .tracing import named_for_the_compiler

MOST_IN_A_MASK = 10
MOST_SHARES = 60  # which serves six actions
GREEDY_MASK = "jaxq.greedy_mask"  # by which the compiler knows it, and can compare a whole row at once
# 2³² over the golden ratio. The pairs (bits, bits × this) form a lattice that fills the square evenly, so the
# product is independent, to within 10⁻⁸, of whether `bits` lie below a threshold.
GOLDEN = np.uint32(0x9E3779B9)


def as_mask(members: Bool[Array, " action"]) -> Int[Array, ""]:
    return (members * (1 << jnp.arange(len(members)))).sum()


@named_for_the_compiler(GREEDY_MASK)
def greedy_mask(values: Float[Array, " action"]) -> Int[Array, ""]:
    """The actions of the largest value. It is never empty, even if a value is NaN."""
    # In pairs, and with a processor's own maximum, which is quicker because it need not pass a NaN on.
    leaders = list(values)
    while len(leaders) > 1:
        winners = [jnp.where(a > b, a, b) for a, b in zip(leaders[::2], leaders[1::2], strict=False)]
        leaders = winners + leaders[2 * len(winners) :]
    return as_mask(~(values < leaders[0]))


def draw_from_mask(mask: Int[Array, ""], bits: UInt32[Array, ""], size: int) -> Int[Array, ""]:
    """One of the mask's members."""
    members = (np.arange(2**size)[:, None] >> np.arange(size) & 1).astype(bool)
    in_order = np.sort(np.where(members, np.arange(size), size - 1)).astype(np.uint32)
    counts = members.sum(1, dtype=np.uint32)
    shares = math.lcm(*range(1, size + 1))
    if shares > MOST_SHARES:
        return take(in_order, (mask, high_product(bits * GOLDEN, take(counts, mask)).astype(int))).astype(int)
    # The same draw in one look-up. Any number of members divides the shares evenly.
    by_share = np.take_along_axis(in_order, np.arange(shares) * counts[:, None] // shares, axis=1)
    return take(by_share.T.copy(), (high_product(bits * GOLDEN, np.uint32(shares)).astype(int), mask)).astype(int)
