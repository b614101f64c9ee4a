"""exp, log and their kin for float64, written out in plain operations.

They then run in vector lanes, several runs take turns within them, and their bits do not depend on the number of
lanes, none of which the C library can promise. Like XLA on the CPU, they take numbers below 2.2e-308 as zero.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .graph import F64, U64, Node
from .scalars import Scalars

ROUNDER = 1.5 * 2**52  # adding it rounds to a whole number, and leaves that in the lowest bits
LOG_TWO_HIGH, LOG_TWO_LOW = float.fromhex("0x1.62e42fee00000p-1"), float.fromhex("0x1.a39ef35793c76p-33")
LARGEST_EXPONENT, SMALLEST_EXPONENT = 709.782712893384, -708.0
ONE, ROOT_HALF, FRACTION = 0x3FF0000000000000, 0x3FE6A09E667F3BCD, 2**52 - 1  # as bits
# The Taylor series of (exp(r) − 1) / r for |r| ≤ 0.3466, and of (2·atanh(s) − 2s) / s³ in s² ≤ 0.02944, each shortened
# by Chebyshev economisation.
EXP_SERIES = (
    1.0,
    0.5000000000000006,
    0.1666666666666668,
    0.04166666666657308,
    0.00833333333331959,
    0.0013888888932511072,
    0.00019841269890071613,
    2.4801504318888373e-05,
    2.75572408926159e-06,
    2.7626368812298987e-07,
    2.5110047135431707e-08,
)
LOG_SERIES = (
    0.666666666666667,
    0.3999999999989895,
    0.28571428626199113,
    0.22222211101879027,
    0.18182891314269,
    0.15331654528864483,
    0.1461722010170369,
)


def multiply_add(graph: Scalars, a: Node, b: Any, c: Any) -> Node:
    return graph.function("multiply_add", a, graph.like(b, a), graph.like(c, a))


def polynomial(graph: Scalars, x: Node, coefficients: tuple[float, ...]) -> Node:
    total = graph.like(coefficients[-1], x)
    for coefficient in coefficients[-2::-1]:
        total = multiply_add(graph, total, x, coefficient)
    return total


def reduced(graph: Scalars, x: Node) -> tuple[Node, Callable[[Node], Node]]:
    """Split x as k·log 2 + r. Returns r, and a function that multiplies by 2^k."""
    rounded = multiply_add(graph, x, 1 / np.log(2), ROUNDER)
    k, exponent_bits = graph.sub(rounded, ROUNDER), graph.shift("left", graph.bitcast(rounded, U64), 52)
    r = multiply_add(graph, k, -LOG_TWO_LOW, multiply_add(graph, k, -LOG_TWO_HIGH, x))
    return r, lambda value: graph.bitcast(graph.add(graph.bitcast(value, U64), exponent_bits), F64)


def exp(graph: Scalars, x: Node) -> Node:
    r, scaled = reduced(graph, x)
    value = scaled(multiply_add(graph, polynomial(graph, r, EXP_SERIES), r, 1))
    value = graph.select(graph.compare("lt", x, SMALLEST_EXPONENT), graph.like(0, x), value)
    return graph.select(graph.compare("le", x, LARGEST_EXPONENT), value, graph.add(x, np.inf))  # NaN stays NaN


def log(graph: Scalars, x: Node) -> Node:
    """With x = 2^k·m and m from √½ to √2, log m is 2·atanh(s), where s = (m − 1) / (m + 1)."""
    bits, tiny = graph.add(graph.bitcast(x, U64), ONE - ROOT_HALF), np.finfo(float).tiny
    m = graph.bitcast(graph.add(graph.bitwise("and", bits, FRACTION), ROOT_HALF), F64)
    biased = graph.bitwise("or", graph.shift("logical", bits, 52), graph.bitcast(graph.like(ROUNDER, x), U64))
    k = graph.sub(graph.bitcast(biased, F64), ROUNDER + 1023)
    s = graph.divide(graph.sub(m, 1), graph.add(m, 1))
    square, first_terms = graph.mul(s, s), multiply_add(graph, k, LOG_TWO_LOW, graph.add(s, s))
    small = multiply_add(graph, graph.mul(s, square), polynomial(graph, square, LOG_SERIES), first_terms)
    value = graph.select(graph.compare("lt", x, np.inf), multiply_add(graph, k, LOG_TWO_HIGH, small), x)
    not_positive = graph.select(graph.compare("le", x, -tiny), graph.like(np.nan, x), graph.like(-np.inf, x))
    return graph.select(graph.compare("lt", x, tiny), not_positive, value)


def log1p(graph: Scalars, x: Node) -> Node:
    total = graph.add(x, 1)
    value, lost = log(graph, total), graph.sub(x, graph.sub(total, 1))
    mended = graph.select(graph.compare("eq", x, 0), x, graph.add(value, graph.divide(lost, total)))  # −0 stays −0
    return graph.select(graph.compare("lt", graph.magnitude(value), np.inf), mended, value)


def tanh(graph: Scalars, x: Node) -> Node:
    r, scaled = reduced(graph, graph.arithmetic("max", graph.mul(graph.magnitude(x), -2), -80))
    power = scaled(graph.like(1, x))
    less_one = multiply_add(graph, power, graph.mul(polynomial(graph, r, EXP_SERIES), r), graph.sub(power, 1))
    size = graph.magnitude(graph.divide(less_one, graph.add(less_one, 2)))  # `less_one` is exp(−2|x|) − 1
    sign = graph.bitwise("and", graph.bitcast(x, U64), 2**63)
    return graph.bitcast(graph.bitwise("or", graph.bitcast(size, U64), sign), F64)


def in_any_precision(function: Callable[[Scalars, Node], Node]) -> Callable[..., Node]:
    return lambda graph, x: graph.convert(function(graph, graph.convert(x, F64)), x.dtype)


EXPONENTIALS = {function.__name__: in_any_precision(function) for function in (exp, log, log1p, tanh)}
