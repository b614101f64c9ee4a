"""A graph of scalar operations, in which equal expressions are one node.

Every integer node knows the range of its values. That removes the index checks that cannot fail, and it is how
`load` makes sure that the ones which remain keep every access inside its array.

Nothing in the graph ever changes: writing to an array gives a new *version* of it. in_place.py decides which versions
can share their memory.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

BOOL, F32, F64 = np.dtype(bool), np.dtype(np.float32), np.dtype(np.float64)
I32, I64, U32, U64 = map(np.dtype, (np.int32, np.int64, np.uint32, np.uint64))
DTYPES = BOOL, F32, F64, I32, I64, U32, U64
MAX_NODES = 200_000
# Given to the plug, filled in this step, written to, as a round of a loop finds it, and as the loop leaves it.
ARRAYS = "memory", "scratch", "updated", "carried", "result"

# The functions that are written out in plain operations, about so many, and can therefore run in vector lanes.
ELEMENTARY = {"exp", "log", "log1p", "tanh", "erf_inv", "sin", "cos", "moderate_sin", "moderate_cos"}
ELEMENTARY_COST = 25


class Unsupported(Exception):
    """The step holds something that the compiler cannot translate. The message completes "because …"."""


class Range(NamedTuple):
    low: int
    high: int

    @staticmethod
    def of(dtype: np.dtype) -> "Range | None":
        if dtype.kind == "f":
            return None
        return Range(0, 1) if dtype == BOOL else Range(int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))

    def holds(self, other: "Range") -> bool:
        return self.low <= other.low and other.high <= self.high


@dataclass(eq=False, repr=False)
class Node:
    """One number or, if `op` is among ARRAYS, an array to load from, whose size is `detail[0]`."""

    op: str
    args: tuple["Node", ...]
    dtype: np.dtype
    detail: Any  # a constant's value, an input's name, a loop's length, and so on
    number: int  # above those of its arguments
    range: Any = None  # a Range, for integers and booleans
    varying: bool = False  # whether it can differ from one stepsize to another
    loops: frozenset["Node"] = frozenset()  # the loop counters that it depends on

    @property
    def is_constant(self) -> bool:
        return self.op == "constant"

    @property
    def is_elementary(self) -> bool:
        return self.op == "call" and self.detail in ELEMENTARY

    @property
    def cost(self) -> int:
        """In operations, roughly, for each round of its loops."""
        return 0 if self.is_constant else ELEMENTARY_COST if self.is_elementary else 1

    @property
    def operations(self) -> int:
        return self.cost * math.prod(loop.detail for loop in self.loops)

    @property
    def rounds(self) -> frozenset["Node"]:
        """Those of its loops that the user wrote, where each round follows from the one before."""
        return frozenset(loop for loop in self.loops if loop.op == "round")

    @property
    def in_entry_loop(self) -> bool:
        return self.loops != self.rounds


class Store(NamedTuple):
    """For each value of the `counters`: if `valid`, combine `value` into the array at `offset`."""

    counters: tuple[Node, ...]
    offset: Node
    value: Node
    valid: Node
    combine: str | None = None  # "add", for one; None overwrites
    rare: bool = False  # `valid` is the same for all entries and seldom true, so the loop goes in a branch
    window: bool = False  # each round has an entry of its own
    lag: int = 0  # the value is combined with the entry that lies this far before `offset`

    @property
    def parts(self) -> tuple[Node, Node, Node]:
        return self.offset, self.value, self.valid


@dataclass
class Graph:
    nodes: list[Node] = field(default_factory=list)
    known: dict[Any, Node] = field(default_factory=dict)

    def new(self, op: str, args: tuple[Node, ...], dtype: Any, detail: Any = None, **facts: Any) -> Node:
        if dtype not in DTYPES:
            raise Unsupported(f"it computes in {dtype}")
        if len(self.nodes) > MAX_NODES:
            raise Unsupported(f"it takes more than {MAX_NODES:,} operations")
        inherited: dict[str, Any] = {
            "range": Range.of(dtype),
            "varying": any(arg.varying for arg in args),
            "loops": frozenset().union(*(arg.loops for arg in args)),
        }
        given = {name: fact for name, fact in facts.items() if fact is not None}
        self.nodes.append(Node(op, args, dtype, detail, len(self.nodes), **inherited | given))
        return self.nodes[-1]

    def node(self, op: str, args: tuple[Node, ...], dtype: Any, detail: Any = None, range: Any = None) -> Node:
        """The node for this expression: an earlier one if there is one, and a constant if it has one value."""
        if range is not None and range.low == range.high:
            return self.constant(range.low, dtype)
        key = op, args, dtype, detail
        if key not in self.known:
            self.known[key] = self.new(op, args, dtype, detail, range=range)
        return self.known[key]

    def constant(self, value: Any, dtype: Any = I64) -> Node:
        value = np.asarray(value).astype(dtype)[()]
        key = "constant", dtype, value.tobytes()
        if key not in self.known:
            exact = None if dtype.kind == "f" else Range(int(value), int(value))
            self.known[key] = self.new("constant", (), dtype, value, range=exact)
        return self.known[key]

    def counter(self, length: int) -> Node:
        """The counter of a new loop."""
        node = self.new("counter", (), I64, length, range=Range(0, length - 1))
        node.loops = frozenset({node})
        return node

    def entry_counters(self, shape: tuple[int, ...]) -> tuple[Node, ...]:
        """Those of a loop that stores an array. No such loop lies in another, so all of one shape share their nodes."""
        keys = [("entries", shape, axis) for axis in range(len(shape))]
        for key, length in zip(keys, shape, strict=True):
            if key not in self.known:
                self.known[key] = self.counter(length) if length > 1 else self.constant(0)
        return tuple(self.known[key] for key in keys)

    def round(self, length: int, within: frozenset[Node]) -> Node:
        """The counter of a user's loop, which lies within these others."""
        node = self.new("round", (), I64, length, range=Range(0, length - 1))
        node.loops = within | {node}
        return node

    def reduction(self, combine: str, counter: Node, *, start: Node, term: Node, range: Any = None) -> Node:
        loops = (term.loops | start.loops) - {counter}
        return self.new("reduce", (start, term), term.dtype, (combine, counter), loops=loops, range=range)

    def scratch(self, size: int, dtype: Any, stores: list[Store], **facts: Range | bool | None) -> Node:
        """An array that lives for one step, and is filled by these stores in order."""
        args = checked_parts(stores, size)
        return self.new("scratch", args, dtype, (size, tuple(stores)), loops=rounds_of(args), **facts)

    def updated(self, array: Node, stores: list[Store], within: frozenset[Node] = frozenset()) -> Node:
        """The version of the array that these stores leave."""
        size = array.detail[0]
        if can_share_a_loop(array, stores):
            array, stores = array.args[0], [*array.detail[1], *stores]
        args = array, *checked_parts(stores, size)
        return self.new("updated", args, array.dtype, (size, tuple(stores)), loops=rounds_of(args) | within)

    def load(self, array: Node, offset: Node) -> Node:
        require_inside(offset, array.detail[0])
        return self.node("load", (array, offset), array.dtype, range=array.range)

    def first_lane(self, value: Node) -> Node:
        node = self.node("first_lane", (value,), value.dtype, range=value.range)
        node.varying = False
        return node


def add_in_one_loop(stores: Sequence[Store]) -> bool:
    """Whether several stores all scatter by adding, in loops with the same counters."""
    kinds = {(store.counters, store.combine, store.window) for store in stores}
    return len(stores) > 1 and bool(stores[0].counters) and kinds == {(stores[0].counters, "add", False)}


def can_share_a_loop(version: Node, stores: list[Store]) -> bool:
    """Whether these can be made along with the stores that made this version."""
    if version.op != "updated" or not (version.detail[1] and stores and add_in_one_loop([*version.detail[1], *stores])):
        return False
    parts = tuple(part for store in stores for part in store.parts)
    return rounds_of(parts) == version.rounds and version not in ancestors(parts)


def require_inside(offset: Node, size: int) -> None:
    if not Range(0, size - 1).holds(offset.range):
        raise Unsupported("an index could not be shown to stay inside its array")


def checked_parts(stores: list[Store], size: int) -> tuple[Node, ...]:
    for store in stores:
        require_inside(store.offset, size)
    return tuple(part for store in stores for part in store.parts)


def rounds_of(nodes: tuple[Node, ...]) -> frozenset[Node]:
    return frozenset().union(*(node.rounds for node in nodes))


def ancestors(roots: Any, descend: Any = lambda node: True, args_of: Any = lambda node: node.args) -> list[Node]:
    """The roots and all that they depend on, arguments first. Nodes that fail `descend` are left out with theirs."""
    found: set[Node] = set()
    waiting = list(roots)
    while waiting:
        node = waiting.pop()
        if node not in found and descend(node):
            found.add(node)
            waiting += args_of(node)
    return sorted(found, key=lambda node: node.number)
