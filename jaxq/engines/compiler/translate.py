"""From a jaxpr to arrays of formulas, one equation at a time."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import JaxprEqn, Literal
from numpy.typing import NDArray

from ...core.action_sets import GREEDY_MASK
from ...core.indexing import RARELY
from .arrays import UNROLL, Array, elementwise, filled, from_memory
from .composites import COMPOSITES, COMPUTED_ONCE
from .control import Control, rarely, select
from .elementwise import COSTLY, ELEMENTWISE
from .graph import I64, U32, Node, Range, Unsupported
from .indexing import INDEXING
from .intervals import ANYWHERE, Interval
from .randomness import RANDOMNESS
from .rows import ROW, short_row
from .scalars import Scalars
from .shapes import SHAPES, iota

ON_ARRAYS = SHAPES | INDEXING | RANDOMNESS
PLAIN = {*ON_ARRAYS, *ELEMENTWISE, "iota"}  # their parameters hold no function of the user's
UNCHANGED = {"copy", "stop_gradient", "optimization_barrier", "name", "random_wrap", "random_unwrap", "random_clone"}
SEVERAL_RESULTS = {"split", "unstack"}
CALLS = {"jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "remat2", "checkpoint"}
# Parameters that are hints to XLA, or that the result's shape and type already tell. Any other must be understood.
REDUNDANT = {
    *("sharding", "out_sharding", "weak_type", "indices_are_sorted", "unique_indices", "update_consts", "impl"),
    *("new_sizes", "limit_indices", "reps", "dtype", "index_dtype", "preferred_element_type", "unroll", "accuracy"),
}


class Result(NamedTuple):
    """The shape and type of an equation's result, with a key as its words."""

    shape: tuple[int, ...]
    dtype: Any
    is_key: bool

    @staticmethod
    def of(aval: Any) -> "Result":
        is_key = jax.dtypes.issubdtype(aval.dtype, jax.dtypes.prng_key)
        if is_key and aval.dtype != jax.random.key_dtype("threefry2x32"):
            raise Unsupported("it uses a random generator other than Threefry")
        return Result(aval.shape, U32 if is_key else np.dtype(aval.dtype), is_key)

    @property
    def with_words(self) -> tuple[int, ...]:
        return (*self.shape, 2) if self.is_key else self.shape


class Translator:
    def __init__(self) -> None:
        self.graph = Scalars()
        self.control = Control(self.graph, self.evaluate)
        self.known: dict[Hashable, list[Array]] = {}  # the results of operations, and literals
        self.shared: list[NDArray[Any]] = []  # the arrays that all runs read, in the order in which the plug takes them

    def shared_array(self, values: NDArray[Any], range: Range | None = None, ends: Interval = ANYWHERE) -> Array:
        """An array that the plug is given when it runs, so that new values need no compilation."""
        detail = values.size, "shared", len(self.shared), ends
        memory = self.graph.new("memory", (), values.dtype, detail, range=range)
        self.shared.append(values)
        return from_memory(self.graph, memory, values.shape)

    def literal(self, value: Any, aval: Any) -> Array:
        values = np.asarray(jax.random.key_data(value) if Result.of(aval).is_key else value, Result.of(aval).dtype)
        key = values.dtype, values.shape, values.tobytes()
        if key not in self.known and values.shape:
            ends = (
                (values.min().item(), values.max().item()) if values.size and values.dtype.kind in "iuf" else ANYWHERE
            )
            whole = values.dtype.kind in "iu" and values.size and not Result.of(aval).is_key
            self.known[key] = [self.shared_array(values, Range(*ends) if whole else None, ends)]
        elif key not in self.known:
            self.known[key] = [filled(self.graph, (), self.graph.constant(values, values.dtype))]
        return self.known[key][0]

    def evaluate(self, program: Any, arguments: Sequence[Array]) -> list[Array]:
        jaxpr = getattr(program, "jaxpr", program)
        consts = [self.literal(c, v.aval) for c, v in zip(getattr(program, "consts", ()), jaxpr.constvars, strict=True)]
        values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*consts, *arguments], strict=True))

        def read(variable: Any) -> Array:
            return self.literal(variable.val, variable.aval) if isinstance(variable, Literal) else values[variable]

        for equation in jaxpr.eqns:
            outputs = self.apply_once(equation, list(map(read, equation.invars)))
            for output in outputs:  # small arrays are worked out at once, so that formulas do not nest deeply
                for index in output.indices() if output.size <= UNROLL else ():
                    output[index]
            values.update(zip(equation.outvars, outputs, strict=True))
        return list(map(read, jaxpr.outvars))

    def apply_once(self, equation: JaxprEqn, inputs: list[Array]) -> list[Array]:
        """The same operation on the same arrays gives the same array, as when a behaviour and a rule share a layer."""
        if equation.primitive.name not in PLAIN:
            return self.apply(equation, inputs)
        shapes = tuple(variable.aval for variable in equation.outvars)
        key = equation.primitive, repr(equation.params), shapes, *inputs
        if key not in self.known:
            self.known[key] = self.apply(equation, inputs)
        return self.known[key]

    def apply(self, equation: Any, inputs: list[Array]) -> list[Array]:
        name, params = equation.primitive.name, equation.params
        results = [Result.of(variable.aval) for variable in equation.outvars]
        if name in UNCHANGED:
            return inputs
        if name == "jit" and params["name"] == RARELY:
            return [rarely(self.evaluate(params["jaxpr"], inputs)[0], *inputs)]
        if name == "jit" and params["name"] == GREEDY_MASK and (row := whole_short_row(inputs[0])):
            return [filled(self.graph, (), self.graph.node("greedy_mask", row, I64, range=Range(0, 2**ROW - 1)))]
        if name == "jit" and params["name"] == COMPUTED_ONCE:
            return [inputs[0].in_memory() if inputs[0].size > UNROLL else inputs[0]]
        if name in CALLS:
            return self.evaluate(params.get("jaxpr", params.get("call_jaxpr")), inputs)
        if name == "call_hi_primitive":
            # A high-level primitive, such as `searchsorted` in newer JAX, gives the operations that it stands for.
            return self.evaluate(traced(partial(equation.primitive.to_lojax, **params), equation), inputs)
        if name == "platform_index":  # that of the CPU, whose scan engine a GPU's kernel is checked against too
            chosen = [platforms is None or "cpu" in platforms for platforms in params["platforms"]].index(True)
            return [filled(self.graph, (), self.graph.constant(chosen, results[0].dtype))]
        if name == "cond":
            return self.control.cond(inputs[0], inputs[1:], params["branches"])
        if name == "scan":
            stacked = [filled(self.graph, one.with_words, self.graph.constant(0, one.dtype)) for one in results]
            return self.control.scan(inputs, stacked, params["jaxpr"], params["length"], reverse=params["reverse"])
        if name == "while":
            return self.control.while_loop(inputs, **params)
        if name == "select_n":
            return [select(*inputs).rounded_in_lanes()]
        if name == "iota":
            return [iota(self.graph, results[0], params["dimension"])]
        if name == "empty":  # zeros, as in XLA
            return [filled(self.graph, results[0].with_words, self.graph.constant(0, results[0].dtype))]
        if name == "convert_element_type" and inputs[0].dtype == results[0].dtype:
            return inputs
        params = {key: value for key, value in params.items() if value is not None and key not in REDUNDANT}
        if name in ELEMENTWISE:
            array = elementwise(partial(ELEMENTWISE[name], self.graph, **params), results[0].dtype, *inputs)
            if name == "convert_element_type" and inputs[0].dtype.kind != "f":  # it costs nothing where it is read
                return [array]
            return [array.kept_for_loops() if name in COSTLY else array.rounded_in_lanes()]
        if name in COMPOSITES:
            return self.evaluate(traced(partial(COMPOSITES[name], **params), equation), inputs)
        if name not in ON_ARRAYS:
            raise Unsupported(f"it uses JAX's {name}")
        if name in SEVERAL_RESULTS:
            return ON_ARRAYS[name](results, *inputs, **params)
        return [ON_ARRAYS[name](results[0], *inputs, **params)]


def traced(function: Callable[..., Any], equation: Any) -> Any:
    """The jaxpr of a function that stands for this equation."""
    examples = [jax.ShapeDtypeStruct(variable.aval.shape, variable.aval.dtype) for variable in equation.invars]
    return jax.make_jaxpr(function)(*examples)


def whole_short_row(array: Array) -> tuple[Node, Node] | None:
    return short_row([array[index] for index in array.indices()])
