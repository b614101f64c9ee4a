"""Arrays as formulas: an array is a function from an index to a scalar node, so most of them never take memory."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .graph import BOOL, I64, Node, Range, Store, ancestors
from .rows import short_row
from .scalars import Scalars

UNROLL = 16  # longer runs of entries become loops
FILLS_A_VECTOR = 8
SHORT_ROW = 6
MOST_WAITING = 2  # writes to a table, each of which every read is compared with
LARGEST_KEPT = 512  # entries

Index = tuple[Node, ...]


class Patch(NamedTuple):
    """A write: a Store, with an index as its `place`."""

    place: Index
    value: Node
    valid: Node
    counters: Index = ()
    combine: str | None = None
    rare: bool = False
    window: bool = False

    @property
    def can_wait(self) -> bool:
        """Whether a read can tell what it finds after this write, by one comparison."""
        return not self.counters and self.combine is None


class Array:
    """`formula` is only ever asked for an index inside the shape."""

    def __init__(self, graph: Scalars, shape: Sequence[int], dtype: Any, formula: Callable[[Index], Node]) -> None:
        self.graph, self.shape, self.dtype, self.formula = graph, tuple(shape), dtype, formula
        self.entries: dict[Index, Node] = {}
        self.memory: Node | None = None  # where its entries lie in order, if they do
        self.history: tuple[Array, ...] = (self,)  # the arrays that it was written from, and itself
        self.patches: Sequence[Patch] = ()  # which made it from the one before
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
        """The array after some writes. If they can wait, reads consult them first. If not, they are made in memory."""
        graph = self.graph

        def formula(index: Index) -> Node:
            value = self[index]
            for patch in patches:
                same = is_same_place(graph, index, patch.place, self.shape)
                value = graph.select(graph.both(patch.valid, same), patch.value, value)
            return value

        if all(patch.can_wait for patch in patches) and self.can_hold(len(patches)):
            patched = Array(graph, self.shape, self.dtype, formula)
        else:
            patched = from_memory(graph, graph.updated(self.writable, self.stores(patches)), self.shape)
        patched.history, patched.patches = (*self.history, patched), patches
        return patched

    def can_hold(self, more: int) -> bool:
        """Whether so many more writes may wait. Any number may if the array is small, or is yet to be computed."""
        is_table = self.size > UNROLL and self.last_in_memory()[0].memory
        return not is_table or len(patches_of(self.history)) + more <= MOST_WAITING

    def last_in_memory(self) -> tuple["Array", list[Patch]]:
        """The latest array of its history that lies in memory, or else the first, and the writes that wait since."""
        last = max((k for k, array in enumerate(self.history) if array.memory), default=0)
        return self.history[last], patches_of(self.history[last + 1 :])

    @cached_property
    def writable(self) -> Node:
        """Its entries in memory that has room for each lane."""
        start, waiting = self.last_in_memory()
        if self.size > UNROLL and waiting:
            return self.graph.updated(start.writable, self.stores(waiting))
        if self.size > UNROLL and self.memory and self.memory.varying:
            return self.memory
        stores = fillings([self]) if self.size > UNROLL else list(map(self.filling, self.indices()))
        return self.graph.scratch(self.size, self.dtype, stores, varying=True)

    def stores(self, patches: Sequence[Patch]) -> list[Store]:
        return [
            Store(counters, flat_offset(self.graph, place, self.shape), value, valid, combine, rare, window)
            for place, value, valid, counters, combine, rare, window in patches
        ]

    def filling(self, index: Index) -> Store:
        """The store of this entry, in the loops that its index depends on."""
        offset = flat_offset(self.graph, index, self.shape)
        counters = tuple(sorted(offset.loops, key=lambda counter: counter.number))
        return Store(counters, offset, self[index], self.graph.constant(True, BOOL))

    def in_memory(self) -> "Array":
        """The array, computed once into scratch memory."""
        (store,) = fillings([self])
        known = self.graph.known
        if store not in known:
            known[store] = self.graph.scratch(self.size, self.dtype, [store], range=store.value.range)
        return from_memory(self.graph, known[store], self.shape)

    def kept_for_loops(self) -> "Array":
        """For a costly formula, such as a layer of a network. Loops over all of it share one stored copy."""
        if not UNROLL < self.size <= LARGEST_KEPT or self.scalar:
            return self
        stored = self.in_memory()

        def formula(index: Index) -> Node:
            counters = {loop for i in index for loop in i.loops - i.rounds}
            return (stored if math.prod(loop.detail for loop in counters) >= self.size else self)[index]

        return Array(self.graph, self.shape, self.dtype, formula)

    def rounded_in_lanes(self) -> "Array":
        """For a few whole numbers that come from floats, as the active tiles of a coding do.

        One short loop finds them all in vector lanes. Written out, each would take a conversion and its checks.
        """
        if (
            self.dtype.kind not in "iu"
            or self.scalar
            or not FILLS_A_VECTOR <= max(self.shape, default=0) == self.size <= UNROLL
        ):
            return self
        in_loop = ancestors([fillings([self])[0].value], lambda node: node.in_entry_loop)
        if not any(node.op in ("convert", "saturated") and node.args[0].dtype.kind == "f" for node in in_loop):
            return self
        stored = self.in_memory()
        return Array(self.graph, self.shape, self.dtype, lambda index: (self if moving(index) else stored)[index])


def fillings(arrays: Sequence[Array]) -> list[Store]:
    """The stores of a loop over every entry of arrays of one shape.

    One long loop fills vector lanes best, but is of no use if each round must work out its row and its column.
    """
    graph, shape = arrays[0].graph, arrays[0].shape
    (flat,) = graph.entry_counters((arrays[0].size,))
    index = unflattened(graph, flat, shape)
    stores = [array.filling(index) for array in arrays]
    in_loop = ancestors([part for store in stores for part in store.parts], lambda node: flat in node.loops)
    if any(node.op in ("div", "rem") and node in index for node in in_loop):
        return [array.filling(graph.entry_counters(shape)) for array in arrays]
    return stores


def is_same_place(graph: Scalars, index: Index, place: Index, shape: Sequence[int]) -> Node:
    by_axis = [graph.compare("eq", i, j) for i, j in zip(index, place, strict=True)]
    if any(same.is_constant for same in by_axis):
        return graph.both(*by_axis)
    return graph.compare("eq", flat_offset(graph, index, shape), flat_offset(graph, place, shape))


def patches_of(arrays: Sequence[Array]) -> list[Patch]:
    return [patch for array in arrays for patch in array.patches]


def moving(index: Index) -> Index:
    return tuple(i for i in index if not i.is_constant)


def filled(graph: Scalars, shape: Sequence[int], value: Node) -> Array:
    array = Array(graph, shape, value.dtype, lambda index: value)
    array.scalar = value
    return array


def from_memory(graph: Scalars, memory: Node, shape: Sequence[int], is_alike: bool = False) -> Array:
    """If it `is_alike` in all lanes, as the state of a Process is, what follows from it is worked out for one."""

    def formula(index: Index) -> Node:
        if is_alike and not any(i.varying for i in index):
            return graph.first_lane(graph.load(memory, flat_offset(graph, index, shape)))
        last = index[-1] if index else None
        if last is None or not last.varying or any(i.varying for i in index[:-1]) or shape[-1] > SHORT_ROW:
            return graph.load(memory, flat_offset(graph, index, shape))
        # Each lane wants another entry, as after an argmax. Choosing among a short row beats loading lane by lane.
        chosen = formula((*index[:-1], graph.constant(0)))
        for i in range(1, shape[-1]):
            chosen = graph.select(graph.compare("eq", last, i), formula((*index[:-1], graph.constant(i))), chosen)
        return chosen

    array = Array(graph, shape, memory.dtype, formula)
    array.memory = memory
    return array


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
        whole = dividend(offset, i, length)
        offset = graph.convert(whole, I64) if whole else graph.add(graph.mul(offset, length), graph.convert(i, I64))
    return offset


def dividend(quotient: Node, remainder: Node, divisor: int) -> Node | None:
    """The number that gave these two, if one did."""
    a, b = (x.args[0] if x.op == "convert" and x.range == x.args[0].range else x for x in (quotient, remainder))
    are_parts = (a.op, b.op) == ("div", "rem") and a.args == b.args and a.args[1].range == (divisor, divisor)
    return a.args[0] if are_parts else None


def unflattened(graph: Scalars, offset: Node, shape: Sequence[int]) -> Index:
    index: Index = ()
    for length in reversed(shape):
        offset, index = graph.divide(offset, length), (graph.divide(offset, length, "rem"), *index)
    return index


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
