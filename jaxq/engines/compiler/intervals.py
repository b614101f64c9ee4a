"""Where a float can lie, as after a clip. That can settle the checks on an index or an angle that is made from it."""

import itertools

import numpy as np

from .graph import Node

DEEPEST = 12  # operations that are followed back
ANYWHERE = -np.inf, np.inf
OPERATIONS = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide}

Interval = tuple[float, float]


def interval_of(x: Node, depth: int = DEEPEST, known: dict[Node, Interval] | None = None) -> Interval:
    """It holds every value of `x` but NaN."""
    known = {} if known is None else known
    if x.range:
        return x.range
    if x not in known and depth:
        ends = ends_of(x, [interval_of(arg, depth - 1, known) for arg in x.args if x.op != "load"])
        # A processor may take a number below the smallest normal one as 0.
        is_usable = all(end == 0 or abs(end) >= np.finfo(x.dtype).tiny for end in ends)
        known[x] = (float(min(ends)), float(max(ends))) if is_usable else ANYWHERE
    return known.get(x, ANYWHERE)


@np.errstate(all="ignore")
def ends_of(x: Node, parts: list[Interval]) -> list[float]:
    """Rounding keeps numbers in their order, so the ends are found with the same rounding as the values are."""
    number = x.dtype.type
    if x.is_constant:
        return [x.detail]
    if x.op == "load" and x.args[0].op == "memory" and x.args[0].detail[1] == "shared":
        return list(x.args[0].detail[3])
    if x.op == "convert":
        return [number(np.array(end, x.args[0].dtype)) for end in parts[0]]
    if x.op in OPERATIONS and (x.op != "div" or not parts[1][0] <= 0 <= parts[1][1]):
        return [OPERATIONS[x.op](number(a), number(b)) for a, b in itertools.product(*parts)]
    if x.op != "select":
        return list(ANYWHERE)
    (condition, yes, no), (low, high) = x.args, parts[2]
    if condition.op == "le" and yes.is_constant:  # a maximum or a minimum with a constant
        low = max(low, yes.detail) if condition.args == (no, yes) else low
        high = min(high, yes.detail) if condition.args == (yes, no) else high
    return [*parts[1], low, high]
