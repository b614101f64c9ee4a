"""JAX's primitives that are written here in terms of others. Each takes the primitive's operands and parameters."""

from collections.abc import Callable, Sequence
from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import ndtri

from ...core.interpreting import named_for_the_compiler
from .graph import Unsupported

COMPUTED_ONCE = "jaxq.computed_once"
LONGEST_SORT = 256  # each entry is compared with every other
DIGAMMA_SHIFT = 10
DIGAMMA_SERIES = 1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12, 0  # in 1/x², highest power first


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


def sorting_order(keys: Sequence[Array], axis: int) -> Array:
    """A stable `argsort` by several keys. An entry's rank is the number of entries that come before it."""
    keys = [computed_once(jnp.moveaxis(key, axis, -1)) for key in keys]
    if keys[0].shape[-1] > LONGEST_SORT:
        raise Unsupported(f"it sorts more than {LONGEST_SORT} entries")
    places = jnp.arange(keys[0].shape[-1])
    before = places < places[:, None]
    for key in reversed(keys):
        other, own = key[..., None, :], key[..., None]
        before = (other < own) | ((other == own) & before)
    order = jnp.put_along_axis(jnp.zeros(keys[0].shape, int), before.sum(-1), places, -1, inplace=False, mode="clip")
    return jnp.moveaxis(order, -1, axis)


def sort(*operands: Array, dimension: int, num_keys: int, is_stable: bool) -> list[Array]:
    def key(x: Array) -> Array:
        """JAX's sort takes both zeros as equal, and every NaN as the largest."""
        return in_order(jnp.where(x == 0, 0, jnp.where(x != x, jnp.nan, x))) if x.dtype.kind == "f" else x

    order = sorting_order(list(map(key, operands[:num_keys])), dimension)
    return [jnp.take_along_axis(x, order, dimension, mode="clip") for x in operands]


def top_k(x: Array, *, k: int, axis: int, is_stable: bool = True) -> list[Array]:
    order = lax.slice_in_dim(sorting_order([~in_order(x)], axis), 0, k, axis=axis)
    return [jnp.take_along_axis(x, order, axis, mode="clip"), order.astype(jnp.int32)]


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


def erf_inv(x: Array) -> Array:
    """From the normal law's lower tail, where its quantile is accurate, or near 0 from the series."""
    from_tail = -jnp.sign(x) * ndtri((1 - jnp.abs(x)) / 2) / np.sqrt(2)
    series = np.sqrt(np.pi) / 2 * x * (1 + x**2 * (np.pi / 12 + x**2 * (7 * np.pi**2 / 480)))
    return jnp.where(jnp.abs(x) < 4e-3, series, from_tail)


def digamma(x: Array) -> Array:
    """The asymptotic series at a larger argument, brought back by ψ(x) = ψ(x + 1) − 1/x and by reflection."""
    positive = jnp.where(x < 0, 1 - x, x)
    far = positive + DIGAMMA_SHIFT
    value = jnp.log(far) - 0.5 / far - jnp.polyval(jnp.array(DIGAMMA_SERIES), far**-2)
    value -= sum(1 / (positive + k) for k in range(1, DIGAMMA_SHIFT)) + 1 / positive
    reflected = jnp.where(x == jnp.floor(x), jnp.nan, value - np.pi * cospi(x) / sinpi(x))
    return jnp.where(x < 0, reflected, value)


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
    **{f.__name__: f for f in (erf_inv, digamma, sinpi, cospi)},
    "tanpi": lambda x: sinpi(x) / cospi(x),
    "asinpi": lambda x: lax.asin(x) / np.pi,
    "acospi": lambda x: lax.acos(x) / np.pi,
    "atanpi": lambda x: lax.atan(x) / np.pi,
    "atan2pi": lambda y, x: jnp.arctan2(y, x) / np.pi,
    "exp2m1": lambda x: lax.expm1(x * np.log(2)),
    "log2p1": lambda x: lax.log1p(x) / np.log(2),
}
COMPOSITES: dict[str, Callable[..., Array | list[Array]]] = {
    **{f.__name__: f for f in (sort, top_k, cumlogsumexp, nextafter)},  # type: ignore[attr-defined]
    **{name: partial(in_float64, function) for name, function in REAL_FUNCTIONS.items()},
}
