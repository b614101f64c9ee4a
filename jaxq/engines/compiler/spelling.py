"""How types, numbers and operations are spelled in C++. native/plug_types.h defines the names."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .graph import BOOL, Node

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
CALLED = {
    "max": "maximum",
    "min": "minimum",
    "eq": "equal",
    "lt": "less",
    "le": "at_most",
    "not": "is_false",
    "bitcast": "bits_as",
}
GIVEN_THEIR_TYPE = "bitcast", "convert", "saturated", "first_lane"
OTHER_IN_LANES = "select", "max", "min", "saturated"
ALL_AT_ONCE = "JAXQ_ALL_AT_ONCE"
RUN = "@"  # stands for the number of a run, so that interleaving.py can write a line out for several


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


def accumulated(combine: str, total: Node, a: str, b: str) -> str:
    """One more term of a total whose range is not known, so that a signed integer must be made to wrap round."""
    kind = type_of(total.dtype, total.varying)
    if total.dtype == BOOL:
        combine = {"add": "or", "max": "or", "mul": "and", "min": "and"}.get(combine, combine)
    if total.dtype.kind == "i" and combine in INFIX:
        a, b = (f"convert<u{kind[1:]}>({value})" for value in (a, b))
        return f"convert<{kind}>({combined(combine, a, b)})"
    return f"{kind}({combined(combine, a, b)})"


def line_count(statements: Sequence[str]) -> int:
    return sum(1 + statement.count("\n") for statement in statements)
