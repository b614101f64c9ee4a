"""Computing a value once for each state, where a loop would compute it again for every transition into that state."""

import math

from .graph import BOOL, I64, Node, Store, ancestors
from .scalars import Scalars


def is_loaded_index(node: Node) -> bool:
    return node.op == "load" and node.dtype.kind in "iu" and not node.varying


def tabulated(graph: Scalars, value: Node) -> Node:
    """`value`, read from a table if it depends on its loops only through one index with fewer values than they have."""
    between = ancestors([value], lambda node: node.loops and not is_loaded_index(node))
    indices = {arg for node in between for arg in node.args if arg.loops and is_loaded_index(arg)}
    if len(indices) != 1 or any(node.op in ("counter", "reduce", "first_lane") or node.rounds for node in between):
        return value
    (index,), rounds = indices, math.prod(loop.detail for loop in value.loops)
    if index.range.low != 0 or index.range.high >= rounds // 2:
        return value
    counter = graph.counter(index.range.high + 1)
    copies = {index: graph.convert(counter, index.dtype)}
    for node in between:
        args = tuple(copies.get(arg, arg) for arg in node.args)
        copies[node] = graph.node(node.op, args, node.dtype, node.detail, node.range)
    filling = Store((counter,), counter, copies[value], graph.constant(True, BOOL))
    table = graph.scratch(counter.detail, value.dtype, [filling], range=value.range)
    return graph.load(table, graph.convert(index, I64))
