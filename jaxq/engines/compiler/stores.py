"""From the new tables of a step, or of a round of a loop, to the stores that update the old ones in place."""

from collections import defaultdict
from itertools import starmap
from typing import NamedTuple

from .arrays import UNROLL, Array, fillings
from .graph import Node, Store, Unsupported, ancestors, require_inside


class Table(NamedTuple):
    """An array of the state: its memory before the step, and its entries after."""

    memory: Node
    after: Array


class Loop(NamedTuple):
    """Stores with the same counters. In each round, every value is found before any is stored."""

    counters: tuple[Node, ...]
    stores: list[tuple[Node, Store]]

    @property
    def roots(self) -> list[Node]:
        return [node for _, store in self.stores for node in store.parts]


class Plan(NamedTuple):
    """All that does not depend on a loop's counters is found before the first store, so it reads the old tables."""

    versions: list[Node]  # the last of each table, which the loops then store to
    loops: list[Loop]

    @property
    def roots(self) -> list[Node]:
        return [*self.versions, *(node for loop in self.loops for node in loop.roots)]


def lineage(version: Node) -> list[Node]:
    """The version and those that it was written from, latest first."""
    versions = [version]
    while versions[-1].op in ("updated", "result"):
        versions.append(versions[-1].args[0])
    return versions


def plan_stores(tables: list[Table]) -> Plan:
    """First the loops over windows, then one for each shape of table that is rewritten whole, then single entries."""
    versions, by_shape, singles = [], defaultdict(list), []
    for memory, after in tables:
        start, waiting = after.last_in_memory()
        version, stores = memory, after.stores(waiting)
        if start.memory and lineage(start.memory)[-1] is memory:
            version = start.memory
        elif start.size > UNROLL:
            by_shape[start.shape].append(Table(memory, start))
        else:
            stores = [*map(start.filling, start.indices()), *stores]
        require_in_range(memory, version)
        versions.append(version)
        singles += [(version, store) for store in stores]

    overwritten = {table.memory for group in by_shape.values() for table in group}
    loops = [*(whole_loop(group, overwritten) for group in by_shape.values()), Loop((), singles)]
    for loop in loops:
        for version, store in loop.stores:
            require_inside(store.offset, version.detail[0])
            require_in_range(lineage(version)[-1], store.value)
    return with_windows_fused(Plan(versions, loops))


def with_windows_fused(plan: Plan) -> Plan:
    """A table's last write joins the loops if it is to a window, such as a row, and nothing else is in the way.

    The row and its average then share one loop, and the old row needs no copy.
    """
    windows = {
        version: store
        for version in plan.versions
        if version.op == "updated" and len(version.detail[1]) == 1
        for store in version.detail[1]
        if store.window
    }
    read = set(ancestors(arg for root in plan.roots for arg in root.args))
    stores = [*windows.items(), *(pair for loop in plan.loops for pair in loop.stores)]
    loads = [(load.args, store) for _, store in stores for load in loads_in_loop(store)]

    def can_join(version: Node, own: Store) -> bool:
        others = (not store.window or at is not own.offset for (array, at), store in loads if array is version.args[0])
        return version not in read and not any(others)

    joining = {version: store for version, store in windows.items() if can_join(version, store)}
    by_counters = defaultdict(list)
    for version, store in joining.items():
        by_counters[store.counters].append((version.args[0], store))
    before = {version: version.args[0] for version in joining}
    later = [Loop(loop.counters, [(before.get(at, at), store) for at, store in loop.stores]) for loop in plan.loops]
    return Plan([before.get(one, one) for one in plan.versions], [*starmap(Loop, by_counters.items()), *later])


def loads_in_loop(store: Store) -> list[Node]:
    return [node for node in ancestors(store.parts, lambda node: node.in_entry_loop) if node.op == "load"]


def require_in_range(memory: Node, value: Node) -> None:
    if memory.range and not memory.range.holds(value.range):
        raise Unsupported("an index that it keeps for the next step could not be shown to stay in range")


def whole_loop(group: list[Table], overwritten: set[Node]) -> Loop:
    own, arrays = {table.memory for table in group}, [table.after for table in group]

    def is_safe(store: Store) -> bool:
        """In place, a round may read only the entries that it is itself about to overwrite."""
        loads = (load.args for load in loads_in_loop(store))
        return all(memory in own and at is store.offset for memory, at in loads if memory in overwritten)

    stores = fillings(arrays)
    while not all(map(is_safe, stores)):
        stores = fillings(
            arrays := [x if is_safe(one) else x.in_memory() for x, one in zip(arrays, stores, strict=True)]
        )
    return Loop(stores[0].counters, [(table.memory, store) for table, store in zip(group, stores, strict=True)])
