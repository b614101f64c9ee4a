"""Arrays as formulas: an array is a function from an index to a scalar node, so most of them never take memory."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .graph import BOOL, I64, Node, Range, Store, require_inside
from .rows import short_row
from .scalars import Scalars

UNROLL = 16  # longer runs of entries become loops
SHORT_ROW = 6

Index = tuple[Node, ...]


class Patch(NamedTuple):
    """A write that is still pending: if `valid`, the entry at `place` is `value`."""

    place: Index
    value: Node
    valid: Node


class Array:
    """`formula` is only ever asked for an index inside the shape."""

    def __init__(self, graph: Scalars, shape: Sequence[int], dtype: Any, formula: Callable[[Index], Node]) -> None:
        self.graph, self.shape, self.dtype, self.formula = graph, tuple(shape), dtype, formula
        self.entries: dict[Index, Node] = {}
        self.base, self.patches = self, tuple[Patch, ...]()
        self.scalar: Node | None = None  # its one value, if it is known to hold the same everywhere

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __getitem__(self, index: Sequence[Node | int]) -> Node:
        nodes = tuple(i if isinstance(i, Node) else self.graph.constant(i) for i in index)
        if nodes not in self.entries:
            self.entries[nodes] = self.formula(nodes)
        return self.entries[nodes]

    def indices(self) -> list[Index]:
        return every_index(self.graph, self.shape)

    def with_patches(self, patches: Sequence[Patch]) -> "Array":
        """The array after some writes. Reads consult the writes first, so nothing is copied."""
        graph = self.graph

        def formula(index: Index) -> Node:
            value = self[index]
            for patch in patches:
                same = (graph.compare("eq", i, j) for i, j in zip(index, patch.place, strict=True))
                value = graph.select(graph.both(patch.valid, *same), patch.value, value)
            return value

        patched = Array(graph, self.shape, self.dtype, formula)
        patched.base, patched.patches = self.base, (*self.patches, *patches)
        return patched

    def filling(self, counters: Index | None = None) -> Store:
        """The loop that stores every entry."""
        graph = self.graph
        index = counters or new_counters(graph, self.shape)
        offset = flat_offset(graph, index, self.shape)
        return Store(tuple(i for i in index if not i.is_constant), offset, self[index], graph.constant(True, BOOL))

    def in_memory(self, *later: Store) -> "Array":
        """The array, computed once into scratch memory and then changed by the `later` stores."""
        return from_stores(self.graph, [self.filling(), *later], self.shape)


def from_stores(graph: Scalars, stores: list[Store], shape: Sequence[int]) -> Array:
    """The array that these stores leave in scratch memory. They must set every entry."""
    size, first = math.prod(shape), stores[0].value
    for store in stores:
        require_inside(store.offset, size)
        require_inside(graph.sub(store.offset, store.lag), size)
    memory = graph.scratch(size, first.dtype, stores, range=first.range if len(stores) == 1 else None)
    return from_memory(graph, memory, shape)


def filled(graph: Scalars, shape: Sequence[int], value: Node) -> Array:
    array = Array(graph, shape, value.dtype, lambda index: value)
    array.scalar = value
    return array


def from_memory(graph: Scalars, memory: Node, shape: Sequence[int]) -> Array:
    def formula(index: Index) -> Node:
        last = index[-1] if index else None
        if last is None or not last.varying or any(i.varying for i in index[:-1]) or shape[-1] > SHORT_ROW:
            return graph.load(memory, flat_offset(graph, index, shape))
        # Each lane wants another entry, as after an argmax. Choosing among a short row beats loading lane by lane.
        chosen = formula((*index[:-1], graph.constant(0)))
        for i in range(1, shape[-1]):
            chosen = graph.select(graph.compare("eq", last, i), formula((*index[:-1], graph.constant(i))), chosen)
        return chosen

    return Array(graph, shape, memory.dtype, formula)


def elementwise(function: Callable[..., Node], dtype: Any, *arrays: Array) -> Array:
    """Operands are broadcast along axes of length 1, and along any last axes that they lack."""
    graph, rank = arrays[0].graph, max(len(array.shape) for array in arrays)
    shape = np.broadcast_shapes(*(array.shape + (1,) * (rank - len(array.shape)) for array in arrays))
    if all(array.scalar is not None or not array.shape for array in arrays):
        return filled(graph, shape, function(*(array.scalar or array[()] for array in arrays)))

    def formula(index: Index) -> Node:
        return function(*(a[[i if n > 1 else 0 for i, n in zip(index, a.shape, strict=False)]] for a in arrays))

    return Array(graph, shape, dtype, formula)


def every_index(graph: Scalars, shape: Sequence[int]) -> list[Index]:
    return [tuple(map(graph.constant, index)) for index in itertools.product(*map(range, shape))]


def new_counters(graph: Scalars, shape: Sequence[int]) -> Index:
    return tuple(graph.counter(length) if length > 1 else graph.constant(0) for length in shape)


def flat_offset(graph: Scalars, index: Sequence[Node], shape: Sequence[int]) -> Node:
    offset = graph.constant(0)
    for i, length in zip(index, shape, strict=True):
        offset = graph.add(graph.mul(offset, length), graph.convert(i, I64))
    return offset


def unflattened(graph: Scalars, offset: Node, shape: Sequence[int]) -> Index:
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    return tuple(graph.divide(graph.divide(offset, s), n, "rem") for s, n in zip(strides, shape, strict=True))


def fold(graph: Scalars, combine: str, start: Node, *, shape: Sequence[int], term: Callable[[Index], Node]) -> Node:
    """Combine `term(index)` over all indices of `shape`: one after another if they are few, and otherwise in a loop."""
    if not shape:
        return term(())
    if not math.prod(shape):
        return start

    def row(i: Node) -> Node:
        return fold(graph, combine, start, shape=shape[1:], term=lambda rest: term((i, *rest)))

    if math.prod(shape) > UNROLL and shape[0] > 1:
        counter = graph.counter(shape[0])
        value = row(counter)
        picks = combine in ("max", "min") and value.range is not None
        reach = Range(min(value.range.low, start.range.low), max(value.range.high, start.range.high)) if picks else None
        return graph.reduction(combine, counter, start=start, term=value, range=reach)
    # In pairs, so that the processor can work on several at once.
    values = [row(graph.constant(i)) for i in range(shape[0])]
    if combine == "max" and (found := short_row(values)):
        return graph.node("row_maximum", found, values[0].dtype)
    operation = graph.bitwise if combine in ("and", "or", "xor") else graph.arithmetic
    while len(values) > 1:
        pairs = zip(values[::2], values[1::2], strict=False)
        values = [operation(combine, a, b) for a, b in pairs] + values[len(values) // 2 * 2 :]
    return values[0]
