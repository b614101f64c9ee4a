"""JAX's primitives that work entry by entry. Each takes the graph, scalar nodes and the primitive's parameters."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from jax import lax

from .graph import Node, Unsupported
from .intervals import interval_of
from .scalars import Scalars

Operation = Callable[..., Node]

FUNCTIONS = (
    *("exp2", "expm1", "log2", "sqrt", "cbrt", "sinh", "cosh", "atanh", "asinh", "acosh"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "erf", "erfc", "floor", "ceil"),
    *("exp", "log", "log1p", "tanh", "erf_inv"),
)
MODERATE = 1e6  # as in native/plug_elementary.h
COSTLY = {*FUNCTIONS, "logistic"} - {"sqrt", "floor", "ceil"}  # each takes tens of operations
ROUNDINGS = {lax.RoundingMethod.TO_NEAREST_EVEN: "rint", lax.RoundingMethod.AWAY_FROM_ZERO: "round"}


def method(name: str, *first: Any) -> Operation:
    return lambda graph, *nodes: getattr(graph, name)(*first, *nodes)


def select_n(graph: Scalars, which: Node, *cases: Node) -> Node:
    if which.dtype.kind == "b":
        return graph.select(which, cases[-1], cases[0])
    chosen = cases[0]
    for number, case in enumerate(cases[1:], 1):
        chosen = graph.select(graph.compare("ge", which, number), case, chosen)
    return chosen


def power(graph: Scalars, base: Node, exponent: Node) -> Node:
    if base.dtype.kind != "f":
        raise Unsupported("it raises an integer to a power that is not a constant")
    if exponent.is_constant and exponent.detail in (0, 1, 2, -1):
        return graph.integer_power(base, int(exponent.detail))
    return graph.function("pow", base, exponent)


def logistic(graph: Scalars, x: Node) -> Node:
    return graph.divide(graph.like(1, x), graph.add(graph.function("exp", graph.negate(x)), 1))


def wave(name: str, graph: Scalars, x: Node) -> Node:
    """sin or cos. A huge angle takes a branch, which is left out where there can be none."""
    return graph.function(f"moderate_{name}" if max(map(abs, interval_of(x))) <= MODERATE else name, x)


def rounded(graph: Scalars, x: Node, rounding_method: Any) -> Node:
    return graph.function(ROUNDINGS[rounding_method], x)


def bitcast(graph: Scalars, x: Node, new_dtype: Any) -> Node:
    if np.dtype(new_dtype).itemsize != x.dtype.itemsize:
        raise Unsupported("it reads the bits of a number as a type of another size")
    return graph.bitcast(x, np.dtype(new_dtype))


def in_total_order(op: str, graph: Scalars, a: Node, b: Node) -> Node:
    """Compare as sorting does: −0 is below 0, and NaN lies beyond the infinity of its sign."""

    def rank(x: Node) -> Node:
        if x.dtype.kind != "f":
            return x
        bits = graph.bitcast(x, np.dtype(f"i{x.dtype.itemsize}"))
        mirrored = graph.bitwise("xor", bits, np.iinfo(bits.dtype).max)
        return graph.select(graph.compare("lt", bits, 0), mirrored, bits)

    return graph.compare(op, rank(a), rank(b))


def polynomial(graph: Scalars, x: Node, *coefficients: Node) -> Node:
    """From the constant term upwards."""
    return reduce(lambda total, coefficient: graph.add(graph.mul(total, x), coefficient), reversed(coefficients))


def multiply(graph: Scalars, a: Node, b: Node, out_dtype: Any = None) -> Node:
    dtype = a.dtype if out_dtype is None else np.dtype(out_dtype)
    return graph.mul(graph.convert(a, dtype), graph.convert(b, dtype))


ELEMENTWISE: dict[str, Operation] = {
    **{name: method("arithmetic", name) for name in ("add", "sub", "max", "min")},
    **{name: method("compare", name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    **{f"{name}_to": partial(in_total_order, name) for name in ("eq", "lt", "le")},
    **{name: method("bitwise", name) for name in ("and", "or", "xor")},
    **{name: method("function", name) for name in FUNCTIONS},
    **{name: partial(wave, name) for name in ("sin", "cos")},
    "add_any": method("add"),
    "mul": multiply,
    **dict.fromkeys(("fma", "fmuladd"), method("function", "multiply_add")),
    "div": method("divide"),
    "rem": lambda graph, a, b: graph.divide(a, b, "rem"),
    "neg": method("negate"),
    "not": method("invert"),
    "abs": method("magnitude"),
    "sign": method("sign"),
    "shift_left": method("shift", "left"),
    "shift_right_logical": method("shift", "logical"),
    "shift_right_arithmetic": method("shift", "arithmetic"),
    "square": lambda graph, x: graph.mul(x, x),
    "one_minus_square": lambda graph, x: graph.mul(graph.add(x, 1), graph.sub(graph.like(1, x), x)),
    "polynomial": polynomial,
    "integer_pow": lambda graph, x, y: graph.integer_power(x, y),
    "pow": power,
    "rsqrt": lambda graph, x: graph.divide(graph.like(1, x), graph.function("sqrt", x)),
    "logistic": logistic,
    "round": rounded,
    "is_finite": lambda graph, x: graph.compare("lt", graph.magnitude(x), np.inf),
    "clamp": lambda graph, low, x, high: graph.arithmetic("min", graph.arithmetic("max", x, low), high),
    "select_n": select_n,
    "convert_element_type": lambda graph, x, new_dtype: graph.convert(x, np.dtype(new_dtype)),
    "bitcast_convert_type": bitcast,
}
