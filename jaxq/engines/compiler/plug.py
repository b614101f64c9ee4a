"""The plug: one step of one run, as the C++ that a time loop includes. native/plug_types.h describes its interface."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from ...core.philox import BLOCK_STREAMS
from .arrays import filled, from_memory
from .graph import ARRAYS, BOOL, F64, I64, U32, Node, Range, Unsupported, ancestors
from .interleaving import Interleaving, interleaved, learn_function
from .source import Writer, always_needed
from .spelling import RUN, line_count, type_of
from .stores import Plan, Table, plan_stores
from .table_uses import Use, table_uses
from .translate import Translator

WORTH_DRAWING_AHEAD = 30  # operations
MAX_LINES = 20_000
BITS = f"ahead[{RUN}].bits"


class Given(NamedTuple):
    """A table, or an array that all runs read."""

    shape: tuple[int, ...]
    dtype: np.dtype
    range: Range | None  # of its values, if they are integers that the step indexes with
    is_alike: bool  # at all stepsizes of a run


class Plug(NamedTuple):
    text: str  # for one run
    lines: list[str]  # of `learn`, which the CPU writes out again for several runs
    constants: list[NDArray[Any]]  # the arrays in the step's own code, which follow the shared ones as arguments
    operations: int  # in a step, with loops multiplied out
    operations_in_lanes: int  # those of them for which a loop can put the entries of one column in vector lanes
    scratch_bytes: int  # for each lane
    rounds_vary: bool  # whether a loop's length can depend on the column, so that columns cannot share a vector
    uses: tuple[Use, ...]  # of each table


def compile_step(
    step: Callable[..., Any],
    tables: Sequence[Given],
    shared: Sequence[Given],
    *,
    rows: int,
    settings: Sequence[Range | None],
) -> Plug:
    """Translate `step(tables, shared, settings, alpha, row, now) -> tables`.

    `now` lists the fields of a Now, and then the four words of each of `BLOCK_STREAMS`.

    `tables` gives the shapes and types of the state. A table that has a range must start inside it, and the step must
    keep it there. `row` lies below `rows`. Settings are numbers that are fixed for each stepsize: floats, or integers
    within a range.
    """
    translator = Translator()
    graph = translator.graph

    def given(name: str, dtype: Any, **facts: Any) -> Any:
        node = graph.new("input", (), dtype, name, **facts)
        return filled(graph, (), graph.constant(node.range.low, dtype) if is_known(node) else node)

    memories = [
        graph.new("memory", (), table.dtype, (math.prod(table.shape), "table", k), varying=True, range=table.range)
        for k, table in enumerate(tables)
    ]
    before = [from_memory(graph, at, table.shape, table.is_alike) for at, table in zip(memories, tables, strict=True)]
    arguments = (
        before,
        [translator.shared_array(np.broadcast_to(np.zeros((), one.dtype), one.shape), one.range) for one in shared],
        [
            given(f"convert<i64s>(in[{RUN}].settings[{k}])", I64, varying=True, range=reach)
            if reach
            else given(f"in[{RUN}].settings[{k}]", F64, varying=True)
            for k, reach in enumerate(settings)
        ],
        given("alpha", F64, varying=True),
        given(f"row[{RUN}]", I64, range=Range(0, rows - 1)),
        [
            *(given(f"now[{RUN}].{name}", U32) for name in ("seed_low", "seed_high", "run")),
            given(f"now[{RUN}].step", I64, range=Range(0, 2**62)),
            *(given(f"{BITS}{stream:d}[4 * k + {word}]", U32) for stream in BLOCK_STREAMS for word in range(4)),
        ],
    )
    examples = jax.tree.map(lambda array: jax.ShapeDtypeStruct(array.shape, array.dtype), arguments)
    program = jax.make_jaxpr(step)(*examples)  # an error here is the rule's own
    try:
        after = translator.evaluate(program, jax.tree.leaves(arguments))
        plan = plan_stores([Table(*parts) for parts in zip(memories, after, strict=True)])
        return written_out(plan, memories, translator.shared, given_arrays=len(shared), settings=len(settings))
    except Unsupported:
        raise
    except RecursionError:
        raise Unsupported("it chains too many operations on whole tables") from None
    except Exception as error:  # such as a parameter that a later JAX gives a primitive
        raise Unsupported(f"its translation failed ({type(error).__name__}: {str(error)[:200]})") from error


def written_out(
    plan: Plan, memories: list[Node], shared: list[NDArray[Any]], *, given_arrays: int, settings: int
) -> Plug:
    """The plug that makes these stores. The `shared` arrays after the first `given_arrays` are the step's own."""
    nodes = ancestors([*plan.roots, *memories])
    names = {node: node.detail for node in nodes if node.op == "input"}
    names |= {node: f"in[{RUN}].{node.detail[1]}{node.detail[2]}" for node in nodes if node.op == "memory"}
    ahead = drawn_ahead(nodes, plan.roots)
    drawing = Writer(names, in_lanes=True)
    drawing.compute(ahead)
    for k, node in enumerate(ahead):
        drawing.line(f"ahead[{RUN}].drawn{k}[k] = {drawing.text(node)};")
    learning = Writer(names | {node: f"ahead[{RUN}].drawn{k}[k]" for k, node in enumerate(ahead)})
    learning.carry_out(plan)
    if line_count([*learning.lines, *drawing.lines]) > MAX_LINES:
        raise Unsupported(f"it would take more than {MAX_LINES:,} lines of C++")

    operations = sum(node.operations for node in nodes)
    text = TEMPLATE.format(
        tables=" ".join(f"X({k}, {type_of(m.dtype, True)}, {m.detail[0]})" for k, m in enumerate(memories)),
        shared=" ".join(f"X({k}, {type_of(a.dtype, False)}, {int(a.size == 1)})" for k, a in enumerate(shared)),
        ahead=" ".join(f"X({k}, {type_of(node.dtype, False)})" for k, node in enumerate(ahead)),
        streams=" ".join(f"X({s:d})" for s in BLOCK_STREAMS if any(f"{BITS}{s:d}[" in name for name in names.values())),
        settings=settings,
        drawing=interleaved(drawing.lines, 1),
    )
    text += learn_function(learning.lines, Interleaving(runs=1, lines=1))
    rounds_vary = any(node.op == "loop" and node.detail.goes_on for node in nodes)
    return Plug(
        text,
        learning.lines,
        shared[given_arrays:],
        operations,
        learning.operations_in_lanes,
        learning.scratch_bytes,
        rounds_vary,
        table_uses(plan, memories, nodes),
    )


def is_known(node: Node) -> bool:
    return node.range is not None and node.range.low == node.range.high


def drawn_ahead(nodes: list[Node], roots: list[Node]) -> list[Node]:
    """The values that depend on the clock alone and are costly or random, where the rest of the step takes them.

    The CPU finds these for many steps at once, in vector lanes, before it learns from any.
    """
    from_clock: set[Node] = set()
    for node in nodes:
        plain = node.op not in (*ARRAYS, "input", "counter", "round", "reduce", "rarely")
        timed = node.op == "input" and node.detail.startswith(("now", BITS))
        if timed or node.is_constant or (plain and all(arg in from_clock for arg in node.args)):
            from_clock.add(node)
    taken = {arg for node in nodes if node not in from_clock for arg in node.args} | set(roots)
    # A comparison is left to the step, which can then make a choice by it without first storing the answer.
    comparisons = ancestors(taken & from_clock, lambda node: node.dtype == BOOL)
    taken |= {arg for node in comparisons for arg in node.args}
    candidates = sorted((node for node in taken & from_clock if node.dtype != BOOL), key=lambda node: node.number)
    in_every_step = set(ancestors(roots, args_of=always_needed))

    def is_worth_it(node: Node) -> bool:
        parts = ancestors([node])
        random = any(part.op == "input" and part.detail.startswith(BITS) for part in parts[:-1])
        return node in in_every_step and (random or sum(part.cost for part in parts) > WORTH_DRAWING_AHEAD)

    return list(filter(is_worth_it, candidates))


TEMPLATE = """\
#define JAXQ_TABLES(X) {tables}
#define JAXQ_SHARED(X) {shared}
#define JAXQ_STREAMS(X) {streams}
#define JAXQ_AHEAD(X) {ahead}
#define JAXQ_SETTINGS {settings}
#include "plug_types.h"
using namespace jaxq;

JAXQ_INLINE void draw_ahead(const Now* now, Ahead* ahead, int k) {{
{drawing}
}}
"""
