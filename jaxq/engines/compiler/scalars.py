"""Arithmetic on single numbers, with XLA's meaning.

Where C++ leaves a case undefined, such as dividing an integer by zero, it is spelled out here in operations that are
always defined. Known ranges and constants then remove most of that again.
"""

import itertools
import operator
from typing import Any

import numpy as np

from .graph import BOOL, F64, I64, Graph, Node, Range
from .intervals import interval_of

EXACT: dict[str, Any] = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "max": max, "min": min}
COMPARISONS = {"eq": operator.eq, "lt": operator.lt, "le": operator.le}
BOOLEAN = {"add": "or", "max": "or", "mul": "and", "min": "and"}


def keeps_every_bit(mask: int, values: Range) -> bool:
    return values.low >= 0 and not ~mask & (2 ** values.high.bit_length() - 1)


class Scalars(Graph):
    def like(self, value: Any, node: Node) -> Node:
        return value if isinstance(value, Node) else self.constant(value, node.dtype)

    def arithmetic(self, op: str, a: Node, b: Any) -> Node:
        """add, sub, mul, max or min. Integers wrap round, and NaN wins a maximum or a minimum."""
        b = self.like(b, a)
        if a.dtype == BOOL:
            return self.bitwise(BOOLEAN[op], a, b)
        if a.dtype.kind == "f":
            return self.float_arithmetic(op, a, b)
        if op in ("max", "min"):
            for low, high in ((a, b), (b, a)):
                if low.range.high <= high.range.low:
                    return high if op == "max" else low
        neutral = {"add": 0, "sub": 0, "mul": 1}.get(op)
        if b.is_constant and b.detail == neutral:
            return a
        if a.is_constant and a.detail == neutral and op != "sub":
            return b
        corners = [EXACT[op](x, y) for x, y in itertools.product(a.range, b.range)]
        reach = Range(min(corners), max(corners))
        if Range.of(a.dtype).holds(reach):  # type: ignore[union-attr]
            return self.node(op, (a, b), a.dtype, range=reach)
        unsigned = np.dtype(f"u{a.dtype.itemsize}")  # only these wrap round in C++
        return self.convert(self.node(op, (self.convert(a, unsigned), self.convert(b, unsigned)), unsigned), a.dtype)

    def float_arithmetic(self, op: str, a: Node, b: Node) -> Node:
        if a.is_constant and b.is_constant:
            with np.errstate(all="ignore"):
                fold = {"max": np.maximum, "min": np.minimum}.get(op, EXACT[op])
                return self.constant(fold(a.detail, b.detail), a.dtype)
        neutral = {"mul": 1, "max": -np.inf, "min": np.inf}.get(op)
        for kept, other in ((a, b), (b, a)):
            if other.is_constant and other.detail == neutral:
                return kept
            if op in ("max", "min") and other.is_constant and not np.isnan(other.detail):
                return self.select(self.compare("le" if op == "max" else "ge", kept, other), other, kept)
        return self.node(op, (a, b), a.dtype)

    def add(self, a: Node, b: Any) -> Node:
        return self.arithmetic("add", a, b)

    def sub(self, a: Node, b: Any) -> Node:
        return self.arithmetic("sub", a, b)

    def mul(self, a: Node, b: Any) -> Node:
        return self.arithmetic("mul", a, b)

    def clamp(self, a: Node, low: int, high: int) -> Node:
        """An integer of any type, brought into a range that is not negative, as an int64."""
        below = self.arithmetic("min", a, min(high, a.range.high))
        return self.arithmetic("max", self.convert(self.arithmetic("max", below, 0), I64), low)

    def negate(self, a: Node) -> Node:
        return self.node("neg", (a,), a.dtype) if a.dtype.kind == "f" else self.sub(self.like(0, a), a)

    def divide(self, a: Node, b: Any, op: str = "div") -> Node:
        """The quotient or, with "rem", the remainder. Integers round towards zero."""
        b = self.like(b, a)
        if a.dtype.kind == "f":
            if op == "rem":
                return self.function("fmod", a, b)
            if b.is_constant and abs(np.frexp(b.detail)[0]) == 0.5 and 1e-30 < abs(b.detail) < 1e30:
                return self.mul(a, 1 / b.detail)  # exact for a power of two
            return self.node(op, (a, b), a.dtype)
        if a.range.low >= 0 and b.range.low > 0:
            if a.range.high < b.range.low if op == "rem" else b.range.high == 1:
                return a
            quotient = Range(a.range.low // b.range.high, a.range.high // b.range.low)
            remainder = Range(0, b.range.high - 1)
            if a.is_constant and b.is_constant:
                remainder = Range(*[a.range.low % b.range.low] * 2)
            return self.node(op, (a, b), a.dtype, range=quotient if op == "div" else remainder)
        by_zero = troubled = self.compare("eq", b, 0)
        if a.dtype.kind == "i":
            overflows = self.both(self.compare("eq", a, np.iinfo(a.dtype).min), self.compare("eq", b, -1))
            troubled = self.bitwise("or", by_zero, overflows)
        result = self.node(op, (a, self.select(troubled, self.like(1, b), b)), a.dtype)
        return self.select(by_zero, self.like(-1, a) if op == "div" else a, result)

    def compare(self, op: str, a: Node, b: Any) -> Node:
        b = self.like(b, a)
        if op in ("gt", "ge"):
            return self.compare("lt" if op == "gt" else "le", b, a)
        if op == "ne":
            return self.invert(self.compare("eq", a, b))
        if a.dtype == BOOL:
            a, b = self.convert(a, I64), self.convert(b, I64)
        if a.is_constant and b.is_constant:
            return self.constant(COMPARISONS[op](a.detail, b.detail), BOOL)
        if a.dtype.kind != "f":
            if a is b:
                return self.constant(op != "lt", BOOL)
            apart = a.range.high < b.range.low or b.range.high < a.range.low
            answers = {COMPARISONS[op](x, y) for x, y in itertools.product(a.range, b.range)}
            if apart if op == "eq" else len(answers) == 1:
                return self.constant(answers.pop(), BOOL)
        return self.node(op, (a, b), BOOL)

    def bitwise(self, op: str, a: Node, b: Any) -> Node:
        """and, or or xor."""
        b = self.like(b, a)
        if a.is_constant and b.is_constant:
            return self.constant(getattr(np, f"bitwise_{op}")(a.detail, b.detail), a.dtype)
        for kept, other in ((a, b), (b, a)):
            if other.is_constant and not other.detail:
                return other if op == "and" else kept
            if other.is_constant and op == "and" and keeps_every_bit(int(other.detail), kept.range):
                return kept
            if other.is_constant and a.dtype == BOOL:
                return {"and": kept, "or": other}.get(op) or self.invert(kept)
        bounds, reach = [node.range.high for node in (a, b) if node.range.low >= 0], None
        if op == "and" and bounds:
            reach = Range(0, min(bounds))
        elif len(bounds) == 2:
            reach = Range(0, 2 ** max(bounds).bit_length() - 1)
        return self.node(op, (a, b), a.dtype, range=reach)

    def both(self, *conditions: Node) -> Node:
        result = self.constant(True, BOOL)
        for condition in conditions:
            result = self.bitwise("and", result, condition)
        return result

    def invert(self, a: Node) -> Node:
        if a.dtype != BOOL or a.is_constant:
            return self.bitwise("xor", a, -1)
        return a.args[0] if a.op == "not" else self.node("not", (a,), BOOL)

    def shift(self, op: str, a: Node, b: Any) -> Node:
        """left, logical or arithmetic. Shifting by the width or more leaves no bit of the number."""
        width, (signed, unsigned) = 8 * a.dtype.itemsize, (np.dtype(f"{kind}{a.dtype.itemsize}") for kind in "iu")
        distance = self.convert(self.like(b, a), unsigned)
        safe = self.arithmetic("min", distance, width - 1)
        value = self.convert(a, signed if op == "arithmetic" else unsigned)
        if op == "left" and safe.is_constant and value.is_constant:
            moved = self.constant(value.detail << safe.detail, unsigned)
        else:
            ends = [end >> by for end in value.range for by in safe.range]
            reach = None if op == "left" else Range(min(ends), max(ends))
            args = value, self.convert(safe, value.dtype)
            moved = self.node("shl" if op == "left" else "shr", args, value.dtype, range=reach)
        if op != "arithmetic":
            moved = self.select(self.compare("lt", distance, width), moved, self.like(0, moved))
        return self.convert(moved, a.dtype)

    def select(self, condition: Node, yes: Node, no: Node) -> Node:
        if condition.is_constant or yes is no:
            return no if condition.is_constant and not condition.detail else yes
        if condition.op == "not":
            return self.select(condition.args[0], no, yes)
        if yes.dtype == BOOL and (yes.is_constant or no.is_constant):
            return self.bitwise("or", self.both(condition, yes), self.both(self.invert(condition), no))
        reach = yes.range and Range(min(yes.range.low, no.range.low), max(yes.range.high, no.range.high))
        return self.node("select", (condition, yes, no), yes.dtype, range=reach)

    def rarely(self, condition: Node, yes: Node, no: Node, range: Range | None = None) -> Node:
        """A choice whose condition is seldom true. It is a branch, but in a loop over entries, which has none."""
        chosen = self.select(condition, yes, no)
        if chosen in (yes, no) or chosen.in_entry_loop:
            return chosen
        return self.node("rarely", (condition, yes, no), yes.dtype, range=range or chosen.range)

    def convert(self, a: Node, dtype: Any) -> Node:
        if a.dtype == dtype:
            return a
        if dtype == BOOL:
            return self.compare("ne", a, 0)
        if a.dtype == BOOL:
            return self.select(a, self.constant(1, dtype), self.constant(0, dtype))
        if a.dtype.kind == "f" and dtype.kind != "f":
            return self.truncate(a, dtype)
        if a.is_constant:
            with np.errstate(over="ignore"):
                return self.constant(a.detail, dtype)
        if a.op == "select" and a.args[1].is_constant and a.args[2].is_constant:
            return self.select(a.args[0], self.convert(a.args[1], dtype), self.convert(a.args[2], dtype))
        if a.op == "convert" and a.args[0].dtype == dtype and dtype.kind != "f" and a.range == a.args[0].range:
            return a.args[0]  # there and back, with nothing lost
        fits = a.range is not None and dtype.kind != "f" and Range.of(dtype).holds(a.range)  # type: ignore[union-attr]
        return self.node("convert", (a,), dtype, range=a.range if fits else None)

    def truncate(self, a: Node, dtype: np.dtype) -> Node:
        """A float as an integer: 0 for NaN, and the nearest end of the type's range for a value outside it."""
        low, high = interval_of(a)
        if not np.iinfo(dtype).min <= low <= high <= np.iinfo(dtype).max:
            return self.node("saturated", (self.convert(a, F64),), dtype)
        number = self.select(self.compare("eq", a, a), a, self.like(0, a))
        return self.node("convert", (number,), dtype, range=Range(min(int(low), 0), max(int(high), 0)))

    def bitcast(self, a: Node, dtype: Any) -> Node:
        if a.is_constant:
            return self.constant(a.detail.view(dtype), dtype)
        return a if a.dtype == dtype else self.node("bitcast", (a,), dtype)

    def function(self, name: str, *args: Node) -> Node:
        """One of the functions of native/plug_math.h and plug_elementary.h, all in double precision."""
        return self.convert(self.node("call", tuple(self.convert(a, F64) for a in args), F64, name), args[0].dtype)

    def magnitude(self, a: Node) -> Node:
        if a.dtype.kind == "f":
            return self.function("fabs", a)
        return self.select(self.compare("lt", a, 0), self.negate(a), a)

    def sign(self, a: Node) -> Node:
        negative = self.select(self.compare("lt", a, 0), self.like(-1, a), a)
        return self.select(self.compare("gt", a, 0), self.like(1, a), negative)

    def integer_power(self, a: Node, exponent: int) -> Node:
        if exponent < 0:
            return self.divide(self.like(1, a), self.integer_power(a, -exponent))
        if exponent < 2:
            return a if exponent else self.like(1, a)
        half = self.integer_power(self.mul(a, a), exponent // 2)
        return self.mul(a, half) if exponent % 2 else half
