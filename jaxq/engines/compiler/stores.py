"""From a step's new tables to the stores that update the old ones in place."""

from collections import defaultdict
from typing import NamedTuple

from .arrays import UNROLL, Array, flat_offset, new_counters
from .graph import BOOL, Node, Store, Unsupported, ancestors, require_inside


class Table(NamedTuple):
    """An array of the state: its memory, its entries before the step, and those after."""

    memory: Node
    before: Array
    after: Array


class Loop(NamedTuple):
    """Stores with the same counters. In each round, every value is found before any is stored."""

    counters: tuple[Node, ...]
    stores: list[tuple[Node, Store]]


def plan_stores(tables: list[Table]) -> list[Loop]:
    """First a loop for each shape of table that is rewritten whole, and then the single entries.

    All that does not depend on a loop's counters is found before the first store, so it reads the old tables.
    """
    rewritten = [table for table in tables if table.after.base is not table.before]
    large = [table for table in rewritten if table.after.size > UNROLL]
    by_shape = defaultdict(list)
    for table in large:
        by_shape[table.after.shape].append(table)
    loops = [whole_loop(group, {table.memory for table in large}) for group in by_shape.values()]

    singles = []
    for memory, before, after in tables:
        graph = after.graph
        whole = after.base is not before and after.size <= UNROLL
        entries = [(index, after.base[index], graph.constant(True, BOOL)) for index in after.indices()] if whole else []
        for index, value, valid in [*entries, *after.patches]:
            singles.append((memory, Store((), flat_offset(graph, index, after.shape), value, valid)))
    loops.append(Loop((), singles))
    for loop in loops:
        for memory, store in loop.stores:
            require_inside(store.offset, memory.detail[0])
            if memory.range and not memory.range.holds(store.value.range):
                raise Unsupported("an index that it keeps for the next step could not be shown to stay in range")
    return loops


def whole_loop(group: list[Table], overwritten: set[Node]) -> Loop:
    counters = new_counters(group[0].after.graph, group[0].after.shape)
    own, stores = {table.memory for table in group}, []
    for table in group:
        store = table.after.base.filling(counters)
        # In place, a round may read only the entries that it is itself about to overwrite.
        loads = [node.args for node in ancestors([store.value], lambda node: node.loops) if node.op == "load"]
        if any(memory in overwritten and (memory not in own or at is not store.offset) for memory, at in loads):
            store = table.after.base.in_memory().filling(counters)
        stores.append((table.memory, store))
    return Loop(stores[0][1].counters, stores)
