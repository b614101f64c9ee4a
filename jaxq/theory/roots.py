"""Where a mean update vanishes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy  # it loads its large submodules on first use, and every simulation imports this file
from numpy.typing import NDArray

from .visits import Floats

NEWTON_STEPS, FLOW_STEPS = 25, 3000
ROUNDING, NEARLY_STILL = 1e-14, 1e-8  # of a field's value, beside the terms that it adds up
FLOW_TOLERANCE = 1e-4
LONGEST_FLOW = 1e7  # in units of the time that the slowest entry takes to relax
SINGULAR = 1e12


class Field(NamedTuple):
    """A vector field, its Jacobian, and the size of the numbers that it is computed from, each at a point."""

    value: Callable[[Floats], Floats]
    jacobian: Callable[[Floats], Floats]
    scale: Callable[[Floats], float]

    def vanishes(self, point: Floats, jacobian: Floats, tolerance: float) -> bool:
        return bool((np.abs(self.value(point)) <= tolerance * self.scale(point) * np.abs(jacobian).sum(1)).all())


def is_singular(matrix: Floats) -> bool:
    """Rows are scaled first, because visit rates span many decades."""
    sizes = np.abs(matrix).sum(1, keepdims=True)
    return not (np.isfinite(sizes).all() and sizes.all() and np.linalg.cond(matrix / sizes, 1) < SINGULAR)


def attracts(eigenvalues: NDArray[np.complex128]) -> bool:
    """Whether a drift matrix with these eigenvalues is stable, by more than rounding."""
    return bool((eigenvalues.real > 1e-9 * np.abs(eigenvalues)).all())


@np.errstate(all="ignore")
def by_newton(field: Field, point: Floats) -> Floats | None:
    """Some root. It takes one step for a linear rule, and is policy iteration for Q-learning."""
    for _ in range(NEWTON_STEPS):
        jacobian = field.jacobian(point)
        if field.vanishes(point, jacobian, ROUNDING):
            return point
        if is_singular(jacobian):
            return None
        point = point - np.linalg.solve(jacobian, field.value(point))
    return None


@np.errstate(all="ignore")
def by_flow(field: Field, start: Floats) -> Floats | None:
    """Where dθ/dt = field(θ) comes to rest, or has got to after a very long time. None if it runs away or circles.

    A learner with a small stepsize follows that path. Newton's method can leap to another root.
    """
    latest = [field.jacobian(start)]

    def jacobian(time: float, point: Floats) -> Floats:
        latest[0] = field.jacobian(point) if time else latest[0]
        return latest[0]

    if field.vanishes(start, latest[0], ROUNDING):
        return start
    farthest, least = SINGULAR * field.scale(start), 1e-3 * FLOW_TOLERANCE * field.scale(0 * start)
    flow = scipy.integrate.BDF(
        lambda _, point: field.value(point), 0, start, np.inf, rtol=FLOW_TOLERANCE, atol=least, jac=jacobian
    )
    for _ in range(FLOW_STEPS):
        if not np.isfinite(latest[0]).all() or flow.step() is not None or not np.abs(flow.y).max() <= farthest:
            return None
        rates = np.abs(latest[0]).sum(1)
        relaxations = flow.t * rates[rates > 0].min() if rates.any() else 1
        if relaxations > LONGEST_FLOW or (relaxations >= 1 and field.vanishes(flow.y, latest[0], NEARLY_STILL)):
            return flow.y
    return None
