"""From a graph of scalars to C++ statements. native/plug_types.h defines the types and functions that they use."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from .arrays import UNROLL
from .graph import F64, Node, Store, add_in_one_loop, ancestors
from .in_place import Scope
from .spelling import (
    ALL_AT_ONCE,
    CALLED,
    GIVEN_THEIR_TYPE,
    INFIX,
    OTHER_IN_LANES,
    RUN,
    accumulated,
    combined,
    literal,
    type_of,
)
from .splitting import all_in_order, worth_a_loop_of_their_own
from .stores import Loop, Plan, lineage

SHORT_LOOP = 4
STACK_BYTES = 2**14  # of scratch for each lane; more goes to memory that a thread keeps


class Writer:
    """Writes one function. Each node is computed once, outside every loop that it does not depend on."""

    def __init__(self, given: dict[Node, str], *, in_lanes: bool = False) -> None:
        """If `in_lanes`, the function is the body of a loop that the C++ compiler is to put in vector lanes."""
        self.scope, self.in_lanes = Scope(dict(given)), in_lanes
        self.runs_in_step = not in_lanes  # whether interleaved runs reach the next line together
        self.lines: list[str] = []
        self.depth, self.count, self.scratch_bytes, self.operations_in_lanes = 1, 0, 0, 0

    def line(self, text: str) -> None:
        self.lines.append("  " * self.depth + text)

    def unused_number(self) -> int:
        self.count += 1
        return self.count

    def unused_name(self) -> str:
        """With an underscore, which keeps it apart from the names of types, such as i64."""
        return f"x{self.unused_number()}_{RUN}"

    def new_name(self, node: Node) -> str:
        self.scope.names[node] = self.unused_name()
        return self.scope.names[node]

    def text(self, node: Node, varying: bool = False) -> str:
        """The node's value, in every lane if `varying`."""
        name = literal(node.detail) if node.is_constant else self.scope.names[node]
        return f"spread({name})" if varying and not node.varying else name

    @contextmanager
    def braces(self, opening: str, scope: Scope, *, shared: bool = True) -> Iterator[None]:
        """Unless interleaved runs can share them, all between the braces is one entry of `lines`."""
        first, outside, self.scope = len(self.lines), self.scope, scope
        self.line(opening + " {")
        self.depth += 1
        in_step, self.runs_in_step = self.runs_in_step, self.runs_in_step and shared
        yield
        self.runs_in_step = in_step
        self.depth -= 1
        self.line("}")
        self.scope = outside
        if not shared:
            self.lines[first:] = ["\n".join(self.lines[first:])]

    def rare_block(self, condition: Node, roots: list[Node]) -> AbstractContextManager[None]:
        return self.braces(f"if (rarely({self.text(condition)}))", self.scope.block(roots), shared=False)

    def carry_out(self, plan: Plan) -> None:
        self.scope.roots = plan.roots
        self.scope.tables = {version for last in plan.versions for version in lineage(last)}
        self.compute(plan.roots)
        for loop in plan.loops:
            self.store_loop(loop, apart=True)

    def compute(self, roots: Iterable[Node]) -> None:
        """Write all that the roots need, as far as the loops that are open allow."""
        writers = {
            **{"reduce": self.reduction, "rarely": self.branch, "loop": self.rounds},
            **{"scratch": self.scratch, "updated": self.update, "result": self.result},
        }

        def args_of(node: Node) -> tuple[Node, ...]:
            return () if node in self.scope.saved else always_needed(node)

        nodes = ancestors(roots, lambda node: node not in self.scope.names, args_of)
        for node in nodes:
            if node.is_constant or node in self.scope.names or self.scope.loops_to_come(node):
                continue
            if node.is_elementary and self.runs_in_step and not node.in_entry_loop:
                self.all_at_once(self.scope.calls_like(node, nodes))
            else:
                writers.get(node.op, self.assignment)(node)

    def all_at_once(self, calls: list[Node]) -> None:
        """Calls of one function, for all interleaved runs, which together fill wider vectors than each would."""
        kind, array = type_of(F64, calls[0].varying), f"arguments_{self.unused_number()}"
        places = [f"{array}[{RUN} * {len(calls)} + {k}]" for k in range(len(calls))]
        self.line(f"{kind} {array}[kRuns * {len(calls)}];")
        for call, place in zip(calls, places, strict=True):
            self.line(f"{place} = {self.text(call.args[0])};")
        self.line(f"{ALL_AT_ONCE}({calls[0].detail}, {array})")
        for call, place in zip(calls, places, strict=True):
            self.line(f"const {kind} {self.new_name(call)} = {place};")

    def assignment(self, node: Node) -> None:
        value = self.saved_entry(node) if node in self.scope.saved else self.expression(node)
        self.line(f"const {type_of(node.dtype, node.varying)} {self.new_name(node)} = {value};")

    def expression(self, node: Node) -> str:
        kind, op = type_of(node.dtype, node.varying), node.op
        args = [self.text(arg, node.varying and op != "load") for arg in node.args]
        if op in INFIX:
            return combined(op, *args)
        if op == "select" and compares_floats(node.args[0]) and not (self.in_lanes or node.in_entry_loop):
            compared = [self.text(arg, node.varying) for arg in node.args[0].args]
            return f"if_{CALLED[node.args[0].op]}({', '.join(compared + args[1:])})"
        if op in ("neg", "usually"):
            return "-" * (op == "neg") + args[0]
        name = f"math::{node.detail}" if op == "call" else CALLED.get(op, op)
        name += "_in_lanes" * (self.in_lanes and op in OTHER_IN_LANES) + f"<{kind}>" * (op in GIVEN_THEIR_TYPE)
        return f"{name}({', '.join(args)})"

    def branch(self, node: Node) -> None:
        """What only the rare case needs is computed inside an `if`, which other choices on this condition share."""
        choices = self.scope.choices_like(node)
        for choice in choices:
            first = self.text(choice.args[2], choice.varying)
            self.line(f"{type_of(choice.dtype, choice.varying)} {self.new_name(choice)} = {first};")
        with self.rare_block(node.args[0], [choice.args[1] for choice in choices]):
            for choice in choices:
                self.compute([choice.args[1]])
                happens, yes = (self.text(arg, choice.varying) for arg in choice.args[:2])
                self.line(f"{self.text(choice)} = select({happens}, {yes}, {self.text(choice)});")

    def loops(
        self, counters: tuple[Node, ...], roots: list[Node], body: Callable[[], None], *, apart: bool = False
    ) -> None:
        """Open a loop for each counter, with the roots computed, and call `body` inside."""
        self.compute(roots)
        if not counters:
            return body()
        first, *others = counters
        name, scope = f"round_{self.unused_number()}", self.scope.copy()
        scope.names[first] = name
        hint = "SHORT" if first.detail <= SHORT_LOOP and not others else "APART" if apart else "LOOP"
        hint = "FEW" if hint == "APART" and first.detail <= UNROLL and not others else hint
        nodes = self.scope.missing(roots)
        outside, self.in_lanes = self.in_lanes, apart and not others and all_in_order(first, nodes)
        if self.in_lanes and any(root.varying for root in roots):
            self.operations_in_lanes += sum(node.operations for node in nodes if first in node.loops)
        with self.braces(counting(hint, name, first.detail), scope):
            self.loops(tuple(others), roots, body, apart=apart)
        self.in_lanes = outside

    def reduction(self, node: Node) -> None:
        (combine, counter), (start, term) = node.detail, node.args
        first, name = self.text(start, node.varying), self.new_name(node)
        self.line(f"{type_of(node.dtype, node.varying)} {name} = {first};")

        def body() -> None:
            self.line(f"{name} = {accumulated(combine, node, name, self.text(term, node.varying))};")

        self.loops((counter,), [term], body)

    def rounds(self, node: Node) -> None:
        """A user's loop. Runs share it only if its length is fixed."""
        counter, counted, carried, goes_on, plan = node.detail
        name, scope = f"round_{self.unused_number()}", self.scope.block(plan.roots)
        scope.names |= {counter: name} | {one: self.text(start) for one, start in zip(carried, node.args, strict=False)}
        conditions = [f"{name} < {counter.detail}"] * counted + ([f"{scope.names[goes_on]}[0]"] if goes_on else [])
        with self.braces(
            f"JAXQ_ROUNDS for (i64 {name} = 0; {' && '.join(conditions)}; {name}++)", scope, shared=not goes_on
        ):
            self.carry_out(plan)
        self.scope.names[node] = ""

    def result(self, node: Node) -> None:
        self.scope.names[node] = self.text(node.args[0])

    def new_array(self, like: Node, size: int) -> str:
        self.scratch_bytes += size * 8
        lasting, name = "JAXQ_LARGE " * (size > UNROLL and self.scratch_bytes > STACK_BYTES), self.unused_name()
        self.line(f"JAXQ_ARRAY {lasting}{type_of(like.dtype, like.varying)} {name}[{size}];")
        return name

    def scratch(self, node: Node) -> None:
        self.scope.names[node] = self.new_array(node, node.detail[0])
        self.stores_of(node)
        if node.detail[0] <= UNROLL and node.detail[1][0].counters:
            self.line(f"JAXQ_IN_MEMORY({self.text(node)});")

    def update(self, node: Node) -> None:
        """A table stays where it is, so if there must be a copy, the old version moves to it."""
        old, reads = node.args[0], self.scope.reads_to_make_early(node)
        for read in reads or ():
            self.read_early(read)
        names = self.scope.names
        names[node] = names[old]
        if reads is None:
            copy = self.new_array(node, node.detail[0])
            self.line(f"{counting('APART', 'i', node.detail[0])} store({copy}, i, load({names[old]}, i));")
            names[old if node in self.scope.tables else node] = copy
        self.stores_of(node)

    def read_early(self, read: Node) -> None:
        if self.scope.loops_to_come(read):
            return self.save([read])
        self.compute([read])

    def save(self, nodes: list[Node]) -> None:
        """Compute what a loop to come needs in a loop of its own, and keep it in arrays."""
        arrays = {node: self.new_array(node, self.scope.entries(node)) for node in nodes}

        def body() -> None:
            for node, array in arrays.items():
                self.line(f"{array}[{self.place_among(node)}] = {self.text(node)};")

        self.loops(self.scope.loops_to_come(nodes[0]), nodes, body, apart=True)
        self.scope.saved |= arrays

    def saved_entry(self, read: Node) -> str:
        return f"{self.scope.saved[read]}[{self.place_among(read)}]"

    def place_among(self, read: Node) -> str:
        """Of the values that a read takes in its loops over entries."""
        place = "0"
        for counter in sorted(read.loops - read.rounds, key=lambda counter: counter.number):
            place = f"({place} * {counter.detail} + {self.text(counter)})"
        return place

    def stores_of(self, array: Node) -> None:
        stores = array.detail[1]
        for group in [stores] if add_in_one_loop(stores) else [[store] for store in stores]:
            store, loop = group[0], Loop(group[0].counters, [(array, store) for store in group])
            with self.rare_block(store.valid, loop.roots) if store.rare else nullcontext():
                self.store_loop(loop, apart=array.op == "scratch" and not store.combine)

    def store_loop(self, loop: Loop, *, apart: bool) -> None:
        """If `apart`, no round reads or writes what another writes, so they can run in vector lanes."""

        def body() -> None:
            for memory, store in loop.stores:
                self.store(memory, store)

        if len(loop.counters) == 1:
            self.compute(loop.roots)
            if apart_from_loop := worth_a_loop_of_their_own(loop, self.scope.missing(loop.roots)):
                self.save(apart_from_loop)
        self.loops(loop.counters, loop.roots, body, apart=apart)

    def store(self, memory: Node, store: Store) -> None:
        array, offset, value = self.text(memory), self.text(store.offset), self.text(store.value, memory.varying)
        if store.combine:
            lag = f" - ({store.lag})" if store.lag else ""
            value = accumulated(store.combine, memory, f"load({array}, {offset}{lag})", value)
        if store.valid.is_constant:
            return self.line(f"store({array}, {offset}, {value});") if store.valid.detail else None
        function = "store_if_as_usual" if is_usual(store.valid) else "store_if"
        self.line(f"{function}({self.text(store.valid, memory.varying)}, {array}, {offset}, {value});")


def is_usual(condition: Node) -> bool:
    """Whether it holds unless something rare happens, as that an index is in range does."""
    if condition.op == "and":
        return all(map(is_usual, condition.args))
    if condition.op == "rarely":
        return condition.args[2].is_constant and bool(condition.args[2].detail)
    return condition.op == "usually"


def counting(hint: str, name: str, length: int) -> str:
    return f"JAXQ_{hint} for (i64 {name} = 0; {name} < {length}; {name}++)"


def compares_floats(node: Node) -> bool:
    return node.op in ("eq", "lt", "le") and node.args[0].dtype == F64


def always_needed(node: Node) -> tuple[Node, ...]:
    """Its arguments, without those that only a rare branch takes."""
    if node.op == "updated":
        return node.args[0], *(part for one in node.detail[1] for part in ((one.valid,) if one.rare else one.parts))
    return node.args[::2] if node.op == "rarely" else node.args
