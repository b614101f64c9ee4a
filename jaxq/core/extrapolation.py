"""Richardson-Romberg extrapolation, in arithmetic that NumPy and JAX both do."""

from typing import Any


def richardson_romberg(values: Any, stepsizes: Any, exponent: float, order: int) -> Any:
    """Combine each `order + 1` neighbours along the first axis, so as to cancel `order` powers of α^exponent.

    That is the value at α = 0 of the polynomial through them, in Lagrange's form.
    """
    count = len(stepsizes) - order
    nodes = (stepsizes**exponent).reshape(-1, *[1] * (values.ndim - 1))
    groups = [slice(k, k + count) for k in range(order + 1)]
    total = 0
    for own in groups:
        weight = 1
        for other in groups:
            if other != own:
                weight = weight * (nodes[other] / (nodes[other] - nodes[own]))
        total = total + weight * values[own]
    return total
