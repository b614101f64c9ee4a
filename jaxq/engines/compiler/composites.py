"""JAX's primitives that are written here in terms of others. Each takes the primitive's operands and parameters."""

from collections.abc import Callable
from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ...core.tracing import named_for_the_compiler

COMPUTED_ONCE = "jaxq.computed_once"


@named_for_the_compiler(COMPUTED_ONCE)
def computed_once(x: Array) -> Array:
    """The compiler keeps this array in memory. As a formula, it would be worked out again wherever it is read."""
    return x


def as_bits(x: Array) -> Array:
    return lax.bitcast_convert_type(x, f"i{x.dtype.itemsize}")


def in_order(x: Array) -> Array:
    """Integers in the order of these numbers, where −0 is below 0 and NaN lies beyond the infinity of its sign."""
    if x.dtype.kind != "f":
        return x
    bits = as_bits(x)
    return jnp.where(bits < 0, bits ^ jnp.iinfo(bits.dtype).max, bits)


def cumlogsumexp(x: Array, *, axis: int, reverse: bool) -> Array:
    """Each pass doubles the number of entries that a total covers."""
    x, covered = jnp.moveaxis(jnp.flip(x, axis) if reverse else x, axis, 0), 1
    while covered < len(x):
        x = computed_once(jnp.concatenate([x[:covered], jnp.logaddexp(x[:-covered], x[covered:])]))
        covered *= 2
    x = jnp.moveaxis(x, 0, axis)
    return jnp.flip(x, axis) if reverse else x


def nextafter(x: Array, toward: Array) -> Array:
    sign_bit = jnp.iinfo(as_bits(x).dtype).min
    away_from_zero = (in_order(x) < in_order(toward)) == (as_bits(x) >= 0)
    bits = jnp.where(away_from_zero, as_bits(x) + 1, as_bits(x) - 1)
    moved = lax.bitcast_convert_type(jnp.where(x == 0, as_bits(toward) & sign_bit | 1, bits), x.dtype)
    return jnp.where(jnp.isnan(x) | jnp.isnan(toward), jnp.nan, jnp.where(x == toward, toward, moved))


def sinpi(x: Array) -> Array:
    turn = jnp.fmod(jnp.abs(x), 2)
    part = jnp.where(turn > 1, turn - 1, turn)
    size = jnp.sin(np.pi * jnp.minimum(part, 1 - part))
    value = jnp.where(turn > 1, -size, size)
    return jnp.where(jnp.signbit(x), -value, value)


def cospi(x: Array) -> Array:
    turn = jnp.fmod(jnp.abs(x), 2)
    return jnp.sin(np.pi * (0.5 - jnp.minimum(turn, 2 - turn)))


def in_float64(function: Callable[..., Array], *operands: Array) -> Array:
    return function(*(x.astype(jnp.float64) for x in operands)).astype(operands[0].dtype)


REAL_FUNCTIONS: dict[str, Callable[..., Array]] = {
    **{f.__name__: f for f in (sinpi, cospi)},
    "tanpi": lambda x: sinpi(x) / cospi(x),
    "asinpi": lambda x: lax.asin(x) / np.pi,
    "acospi": lambda x: lax.acos(x) / np.pi,
    "atanpi": lambda x: lax.atan(x) / np.pi,
    "atan2pi": lambda y, x: jnp.arctan2(y, x) / np.pi,
    "exp2m1": lambda x: lax.expm1(x * np.log(2)),
    "log2p1": lambda x: lax.log1p(x) / np.log(2),
}
COMPOSITES: dict[str, Callable[..., Array | list[Array]]] = {
    **{f.__name__: f for f in (cumlogsumexp, nextafter)},  # type: ignore[attr-defined]
    **{name: partial(in_float64, function) for name, function in REAL_FUNCTIONS.items()},
}
