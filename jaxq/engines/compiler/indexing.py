"""JAX's primitives that read and write by index, with JAX's handling of indices that are out of range."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from jax import lax

from .arrays import (
    FILLS_A_VECTOR,
    UNROLL,
    Array,
    Index,
    Patch,
    elementwise,
    flat_offset,
    from_memory,
    moving,
    unflattened,
)
from .graph import BOOL, I64, U64, Node, Range, Unsupported
from .scalars import Scalars
from .shapes import interleaved, rearranged

Mode = lax.GatherScatterMode


def require_known(mode: Any) -> None:
    if mode not in (Mode.CLIP, Mode.FILL_OR_DROP, Mode.PROMISE_IN_BOUNDS):
        raise Unsupported(f"it indexes with {mode}")


def clamped_starts(
    graph: Scalars, starts: dict[int, Node], shape: Sequence[int], window: Sequence[int]
) -> tuple[list[Node], Node]:
    """The nearest corner at which the window fits in the array, and whether that is the corner that was asked for."""
    corner, inside = [graph.constant(0)] * len(shape), []
    for axis, start in starts.items():
        corner[axis], fits = clamped(graph, start, shape[axis] - window[axis])
        inside.append(fits)
    return corner, graph.both(*inside)


def clamped(graph: Scalars, index: Node, last: int) -> tuple[Node, Node]:
    """The nearest index from 0 to `last`, and whether that is the one that was given."""
    if not Range(0, last).holds(index.range) and (found := among_others(graph, index)):
        return clamped_in_lanes(*found, last)
    nearest = graph.clamp(index, 0, last)
    fits = graph.both(graph.compare("ge", index, 0), graph.compare("le", index, min(last, index.range.high)))
    given = graph.convert(as_given(index, last), I64)
    if given.range.low >= 0 or given.range.high <= last or index.in_entry_loop:
        return nearest, fits
    # Nothing is known of this index. It is most likely in range, and then one comparison replaces all the rest.
    strays = graph.compare("gt", graph.convert(given, U64), last)
    return graph.rarely(strays, nearest, given, nearest.range), graph.rarely(strays, fits, graph.like(True, fits))


def among_others(graph: Scalars, index: Node) -> tuple[Array, Node] | None:
    """If this index is one of a few that were found in vector lanes: all of them, and its place among them."""
    if index.op == "convert" and index.args[0].range and (found := among_others(graph, index.args[0])):
        return elementwise(lambda one: graph.convert(one, index.dtype), index.dtype, found[0]), found[1]
    if index.op != "load" or index.args[0].op != "scratch" or not index.args[1].is_constant:
        return None
    memory, place = index.args
    size = memory.detail[0]
    return (from_memory(graph, memory, [size]), place) if FILLS_A_VECTOR <= size <= UNROLL else None


def clamped_in_lanes(indices: Array, place: Node, last: int) -> tuple[Node, Node]:
    graph = indices.graph

    def stored(part: int) -> Node:
        parts = elementwise(lambda index: graph.convert(clamped(graph, index, last)[part], I64), I64, indices)
        return parts.in_memory()[[place]]

    return stored(0), graph.node("usually", (graph.compare("ne", stored(1), 0),), BOOL)


def as_given(index: Node, last: int) -> Node:
    """The index before it was wrapped, clipped or converted, in so far as that leaves 0 to `last` as they are."""
    if index.op == "convert" and index.args[0].range and last < 2**31:
        return as_given(index.args[0], last)
    if index.op == "select":
        condition, _, unchanged = index.args
        if condition.op == "lt" and condition.args[0] is unchanged and condition.args[1].range.high <= 0:
            return as_given(unchanged, last)
    if index.op in ("max", "min"):
        for bound, other in (index.args, index.args[::-1]):
            if bound.range.high <= 0 if index.op == "max" else bound.range.low >= last:
                return as_given(other, last)
    return index


def dynamic_slice(result: Any, operand: Array, *starts: Array, slice_sizes: Sequence[int]) -> Array:
    graph = operand.graph
    corner, _ = clamped_starts(graph, {axis: s[()] for axis, s in enumerate(starts)}, operand.shape, slice_sizes)
    return rearranged(result, operand, lambda index: list(map(graph.add, corner, index)))


def dynamic_update_slice(result: Any, operand: Array, update: Array, *starts: Array) -> Array:
    graph = operand.graph
    corner, _ = clamped_starts(graph, {axis: s[()] for axis, s in enumerate(starts)}, operand.shape, update.shape)
    return written(operand, update, lambda index: (tuple(map(graph.add, corner, index)), graph.constant(True, BOOL)))


def gather(
    result: Any,
    operand: Array,
    indices: Array,
    *,
    dimension_numbers: Any,
    slice_sizes: Sequence[int],
    mode: Any,
    fill_value: Any = None,
) -> Array:
    require_known(mode)
    graph, dims = operand.graph, dimension_numbers
    dropped = {*dims.collapsed_slice_dims, *dims.operand_batching_dims}
    window_axes = [axis for axis in range(len(slice_sizes)) if axis not in dropped]

    def locate(index: Index) -> tuple[list[Node], Node]:
        batch = [i for axis, i in enumerate(index) if axis not in dims.offset_dims]
        starts = {axis: indices[*batch, k] for k, axis in enumerate(dims.start_index_map)}
        place, inside = clamped_starts(graph, starts, operand.shape[: len(slice_sizes)], slice_sizes)
        for axis, among in zip(dims.operand_batching_dims, dims.start_indices_batching_dims, strict=True):
            place[axis] = batch[among]
        for axis, among in zip(window_axes, dims.offset_dims, strict=True):
            place[axis] = graph.add(place[axis], index[among])
        return place, inside

    found = rearranged(result, operand, lambda index: locate(index)[0])
    if mode != Mode.FILL_OR_DROP:
        return found

    def formula(index: Index) -> Node:
        inside = locate(index[: len(result.shape)])[1]
        return graph.select(inside, found[index], graph.constant(fill_value, operand.dtype))

    return Array(graph, found.shape, operand.dtype, formula)


def scatter(
    combine: str | None,
    result: Any,
    operand: Array,
    indices: Array,
    updates: Array,
    *,
    dimension_numbers: Any,
    mode: Any,
    update_jaxpr: Any = None,
) -> Array:
    require_known(mode)
    if update_jaxpr is not None and combine is None:
        raise Unsupported("it writes with .at[…].apply")
    graph, dims = operand.graph, dimension_numbers
    dropped = {*dims.inserted_window_dims, *dims.operand_batching_dims}
    window_axes = [axis for axis in range(len(operand.shape)) if axis not in dropped]
    window = interleaved(window_axes, [updates.shape[axis] for axis in dims.update_window_dims], [1] * len(dropped))

    def locate(index: Index) -> tuple[Index, Node]:
        batch = [i for axis, i in enumerate(index) if axis not in dims.update_window_dims]
        starts = {axis: indices[*batch, k] for k, axis in enumerate(dims.scatter_dims_to_operand_dims)}
        place, inside = clamped_starts(graph, starts, operand.shape, window)
        for axis, among in zip(dims.operand_batching_dims, dims.scatter_indices_batching_dims, strict=True):
            place[axis] = batch[among]
        for axis, among in zip(window_axes, dims.update_window_dims, strict=True):
            place[axis] = graph.add(place[axis], index[among])
        return tuple(place), graph.constant(True, BOOL) if mode == Mode.CLIP else inside

    return written(operand, updates, locate, combine, places=math.prod(indices.shape[:-1]))


def written(
    operand: Array,
    updates: Array,
    locate: Callable[[Index], tuple[Index, Node]],
    combine: str | None = None,
    *,
    places: int = 1,
) -> Array:
    """The operand with each update combined into it, at the place that `locate` gives, if that says it is valid."""
    graph = operand.graph

    def patch(index: Index) -> Patch:
        place, valid = locate(index)
        return Patch(place, updates[index], valid, moving(index), combine)

    if not operand.size or not updates.size:
        return operand
    if updates.size > UNROLL:
        index = graph.entry_counters(updates.shape)
        looped = patch(index)._replace(window=places == 1)
        in_order = flat_offset(graph, looped.place, operand.shape) is flat_offset(graph, index, updates.shape)
        if in_order and updates.size == operand.size and looped.valid is graph.constant(True, BOOL):
            return written_whole(operand, updates, combine)
        return operand.with_patches([looped])
    patches = list(map(patch, updates.indices()))
    # A write that waits is compared with those before it. For several, that costs more than making them in memory.
    if not operand.can_hold(len(patches)) or (combine and places**2 > max(operand.size, UNROLL)):
        return operand.with_patches(patches)
    for place, update, valid, *_ in patches:
        value = update if combine is None else graph.arithmetic(combine, operand[place], update)
        operand = operand.with_patches([Patch(place, value, valid)])
    return operand


def written_whole(operand: Array, updates: Array, combine: str | None) -> Array:
    """Where each entry gets one update, in order, as in a synchronous sweep."""
    graph = operand.graph

    def formula(index: Index) -> Node:
        update = updates[unflattened(graph, flat_offset(graph, index, operand.shape), updates.shape)]
        return update if combine is None else graph.arithmetic(combine, operand[index], update)

    return Array(graph, operand.shape, operand.dtype, formula)


INDEXING: dict[str, Callable[..., Any]] = {
    "dynamic_slice": dynamic_slice,
    "dynamic_update_slice": dynamic_update_slice,
    "gather": gather,
    "scatter": partial(scatter, None),
    **{f"scatter-{name}": partial(scatter, name) for name in ("add", "sub", "mul", "min", "max")},
}
