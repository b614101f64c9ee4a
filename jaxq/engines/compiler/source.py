"""From a graph of scalars to C++. native/plug_types.h defines the types and functions that the text uses."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .graph import BOOL, F64, Node, Store, ancestors
from .stores import Loop

INFIX = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "div": "/",
    "rem": "%",
    "and": "&",
    "or": "|",
    "xor": "^",
    "shl": "<<",
    "shr": ">>",
}
CALLED = {"max": "maximum", "min": "minimum", "eq": "equal", "lt": "less", "le": "at_most", "not": "is_false"}
RUN = "@"
STACK_BYTES = 2**14  # of scratch for each lane; more goes to memory that a thread keeps


def type_of(dtype: np.dtype, varying: bool) -> str:
    return ("flag" if dtype == BOOL else f"{dtype.kind}{8 * dtype.itemsize}") + "s" * varying


def literal(value: Any) -> str:
    dtype = value.dtype
    if dtype == BOOL:
        return "true" if value else "false"
    bits = f"u{8 * dtype.itemsize}({int(value.view(f'u{dtype.itemsize}')):#x}ull)"
    if dtype.kind == "f":  # as bits, which is exact and needs no names for infinity and NaN
        return f"bits_as<{type_of(dtype, False)}>({bits}) /* {float(value):.6g} */"
    return f"{type_of(dtype, False)}({int(value)})" if abs(int(value)) < 2**31 else f"{type_of(dtype, False)}({bits})"


def combined(op: str, a: str, b: str) -> str:
    return f"{CALLED[op]}({a}, {b})" if op in CALLED else f"{a} {INFIX[op]} {b}"


class Writer:
    """Writes one function. Each node is computed once, outside every loop that it does not depend on.

    In its lines, RUN stands for the number of a run, so that interleaving.py can write them out for several.
    """

    def __init__(self, given: dict[Node, str]) -> None:
        self.names = dict(given)  # the nodes that are in scope
        self.lines: list[str] = []
        self.depth, self.count, self.scratch_bytes = 1, 0, 0

    def line(self, text: str) -> None:
        self.lines.append("  " * self.depth + text)

    def new_name(self, node: Node) -> str:
        """With an underscore, which keeps it apart from the names of types, such as i64."""
        self.count += 1
        self.names[node] = f"round_{self.count}" if node.op == "counter" else f"x{self.count}_{RUN}"
        return self.names[node]

    def text(self, node: Node, varying: bool = False) -> str:
        """The node's value, in every lane if `varying`."""
        name = literal(node.detail) if node.is_constant else self.names[node]
        return f"spread({name})" if varying and not node.varying else name

    def compute(self, roots: Iterable[Node]) -> None:
        """Write all that the roots need, as far as the loops that are open allow."""
        for node in ancestors(roots, lambda node: node not in self.names, always_needed):
            if not node.is_constant and node not in self.names and all(loop in self.names for loop in node.loops):
                writers = {"reduce": self.reduction, "scratch": self.scratch, "rarely": self.branch}
                writers.get(node.op, self.assignment)(node)

    def assignment(self, node: Node) -> None:
        kind, op = type_of(node.dtype, node.varying), node.op
        args = [self.text(arg, node.varying and op != "load") for arg in node.args]
        if op in INFIX:
            value = combined(op, *args)
        elif op == "select" and compares_floats(node.args[0]):
            compared = [self.text(arg, node.varying) for arg in node.args[0].args]
            value = f"if_{CALLED[node.args[0].op]}({', '.join(compared + args[1:])})"
        elif op == "neg":
            value = f"-{args[0]}"
        else:
            generic = {"convert": f"convert<{kind}>", "bitcast": f"bits_as<{kind}>", "call": f"math::{node.detail}"}
            value = f"{(CALLED | generic).get(op, op)}({', '.join(args)})"
        self.line(f"const {kind} {self.new_name(node)} = {value};")

    def branch(self, node: Node) -> None:
        """What only the rare case needs goes in a function, on one line so that interleaving keeps it together."""
        condition, yes, no = node.args
        lines, names, self.lines = self.lines, dict(self.names), []
        self.compute([yes])
        body = " ".join([*map(str.strip, self.lines), f"return {self.text(yes, node.varying)};"])
        self.lines, self.names = lines, names
        arguments = self.text(condition, node.varying), f"[&] {{ {body} }}", self.text(no, node.varying)
        self.line(f"const {type_of(node.dtype, node.varying)} {self.new_name(node)} = rarely({', '.join(arguments)});")

    def loops(self, counters: tuple[Node, ...], roots: list[Node], body: Any) -> None:
        """Open a loop for each counter, with the roots computed, and call `body` inside."""
        self.compute(roots)
        if not counters:
            return body()
        outside, name = dict(self.names), self.new_name(counters[0])
        self.line(f"JAXQ_LOOP for (i64 {name} = 0; {name} < {counters[0].detail}; {name}++) {{")
        self.depth += 1
        self.loops(counters[1:], roots, body)
        self.depth -= 1
        self.line("}")
        self.names = outside

    def reduction(self, node: Node) -> None:
        (combine, counter), (start, term) = node.detail, node.args
        first, name = self.text(start, node.varying), self.new_name(node)
        self.line(f"{type_of(node.dtype, node.varying)} {name} = {first};")

        def body() -> None:
            self.line(f"{name} = {accumulated(combine, node, name, self.text(term, node.varying))};")

        self.loops((counter,), [term], body)

    def scratch(self, node: Node) -> None:
        size, stores = node.detail
        self.scratch_bytes += size * 8
        lasting = "JAXQ_LARGE " * (self.scratch_bytes > STACK_BYTES)
        self.line(f"{lasting}{type_of(node.dtype, node.varying)} {self.new_name(node)}[{size}];")
        for store in stores:
            self.store_loop(Loop(store.counters, [(node, store)]))

    def store_loop(self, loop: Loop) -> None:
        def body() -> None:
            for memory, store in loop.stores:
                self.store(memory, store)

        self.loops(loop.counters, roots_of([loop]), body)

    def store(self, memory: Node, store: Store) -> None:
        array, offset, value = self.names[memory], self.text(store.offset), self.text(store.value, memory.varying)
        if store.combine:
            lag = f" - ({store.lag})" if store.lag else ""
            value = accumulated(store.combine, memory, f"load({array}, {offset}{lag})", value)
        if not store.valid.is_constant:
            value = f"select({self.text(store.valid, memory.varying)}, {value}, load({array}, {offset}))"
        if not store.valid.is_constant or store.valid.detail:
            self.line(f"store({array}, {offset}, {value});")


def compares_floats(node: Node) -> bool:
    return node.op in ("eq", "lt", "le") and node.args[0].dtype == F64


def always_needed(node: Node) -> tuple[Node, ...]:
    return node.args[::2] if node.op == "rarely" else node.args


def accumulated(combine: str, total: Node, a: str, b: str) -> str:
    """One more term of a total whose range is not known, so that a signed integer must be made to wrap round."""
    kind = type_of(total.dtype, total.varying)
    if total.dtype == BOOL:
        combine = {"add": "or", "max": "or", "mul": "and", "min": "and"}.get(combine, combine)
    if total.dtype.kind == "i" and combine in INFIX:
        a, b = (f"convert<u{kind[1:]}>({value})" for value in (a, b))
        return f"convert<{kind}>({combined(combine, a, b)})"
    return f"{kind}({combined(combine, a, b)})"


def roots_of(loops: list[Loop]) -> list[Node]:
    return [node for loop in loops for _, store in loop.stores for node in (store.offset, store.value, store.valid)]
