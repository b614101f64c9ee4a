"""`jax.random`, bit for bit: Threefry 2×32-20 (Salmon, Moraes, Dror and Shaw, 2011), counted as JAX counts it.

An array of keys is an array of 32-bit words, with one more axis of length 2.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax

from .arrays import UNROLL, Array, Index, elementwise, flat_offset
from .graph import U32, U64, Node, Unsupported
from .scalars import Scalars

ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
PARITY = 0x1BD11BDA

Words = tuple[Node, Node]


def threefry(graph: Scalars, key: Words, counter: Words) -> Words:
    keys = *key, graph.bitwise("xor", graph.bitwise("xor", *key), PARITY)
    x, y = graph.add(counter[0], keys[0]), graph.add(counter[1], keys[1])
    for group in range(5):
        for distance in ROTATIONS[group % 2]:
            x = graph.add(x, y)
            turned = graph.bitwise("or", graph.shift("left", y, distance), graph.shift("logical", y, 32 - distance))
            y = graph.bitwise("xor", x, turned)
        x, y = graph.add(x, keys[(group + 1) % 3]), graph.add(graph.add(y, keys[(group + 2) % 3]), group + 1)
    return x, y


def hashed(keys: Array, index: Index, shape: Sequence[int]) -> Words:
    """The two words for one entry of an array of this shape, drawn with each of the keys."""
    graph, rank = keys.graph, len(keys.shape) - 1
    if not jax.config.values.get("jax_threefry_partitionable", True):
        raise Unsupported("jax_threefry_partitionable is off")
    count = flat_offset(graph, index[rank:], shape)
    counter = graph.convert(graph.shift("logical", count, 32), U32), graph.convert(count, U32)
    return threefry(graph, (keys[*index[:rank], 0], keys[*index[:rank], 1]), counter)


def as_keys(graph: Scalars, shape: Sequence[int], words: Callable[[Index], Words]) -> Array:
    def formula(index: Index) -> Node:
        return graph.select(graph.compare("eq", index[-1], 0), *words(index[:-1]))

    return Array(graph, (*shape, 2), U32, formula)


def random_bits(result: Any, keys: Array, *, bit_width: int, shape: Sequence[int], num_streams: int = 1) -> Array:
    graph = keys.graph
    if num_streams != 1:
        raise Unsupported("it draws from several random streams at once")

    def formula(index: Index) -> Node:
        high, low = hashed(keys, index, shape)
        if bit_width < 64:
            return graph.convert(graph.bitwise("xor", high, low), result.dtype)
        return graph.bitwise("or", graph.shift("left", graph.convert(high, U64), 32), graph.convert(low, U64))

    bits = Array(graph, result.shape, result.dtype, formula)
    if bits.size <= 1:
        return bits
    stored = bits.in_memory()  # in a loop of nothing else, which runs in vector lanes, and not in each loop that reads

    def read(index: Index) -> Node:
        unrolled = bits.size <= UNROLL and all(i.is_constant for i in index)  # these can be drawn ahead
        return bits[index] if unrolled else stored[index]

    return Array(graph, result.shape, result.dtype, read)


def random_split(result: Any, keys: Array, *, shape: Sequence[int]) -> Array:
    return as_keys(keys.graph, result.shape, lambda index: hashed(keys, index, shape))


def random_fold_in(result: Any, keys: Array, data: Array) -> Array:
    graph = keys.graph
    halves = [Array(graph, keys.shape[:-1], U32, lambda index, k=k: keys[*index, k]) for k in (0, 1)]  # type: ignore[misc]

    def word(k: int) -> Array:
        return elementwise(lambda a, b, x: threefry(graph, (a, b), (graph.constant(0, U32), x))[k], U32, *halves, data)

    first, second = word(0), word(1)
    return as_keys(graph, result.shape, lambda index: (first[index], second[index]))


def random_seed(result: Any, seeds: Array) -> Array:
    graph = seeds.graph

    def words(index: Index) -> Words:
        return graph.convert(graph.shift("logical", seeds[index], 32), U32), graph.convert(seeds[index], U32)

    return as_keys(graph, result.shape, words)


RANDOMNESS: dict[str, Callable[..., Any]] = {
    f.__name__: f for f in (random_bits, random_split, random_fold_in, random_seed)
}
