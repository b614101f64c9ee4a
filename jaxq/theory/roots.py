"""Where a mean update vanishes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .cases import Floats

NEWTON_STEPS, FLOW_STEPS = 25, 400
ROUNDING = 1e-14
SINGULAR = 1e12


class Field(NamedTuple):
    """A vector field, its Jacobian, and the size of the numbers that it is computed from, each at a point."""

    value: Callable[[Floats], Floats]
    jacobian: Callable[[Floats], Floats]
    scale: Callable[[Floats], float]

    def vanishes(self, point: Floats, value: Floats, jacobian: Floats) -> bool:
        return bool((np.abs(value) <= ROUNDING * self.scale(point) * np.abs(jacobian).sum(1)).all())


def is_singular(matrix: Floats) -> bool:
    """Rows are scaled first, because visit rates span many decades."""
    sizes = np.abs(matrix).sum(1, keepdims=True)
    return not (np.isfinite(sizes).all() and sizes.all() and np.linalg.cond(matrix / sizes, 1) < SINGULAR)


def attracts(eigenvalues: NDArray[Any]) -> bool:
    """Whether a drift matrix with these eigenvalues is stable, by more than rounding."""
    return bool((eigenvalues.real > 1e-9 * np.abs(eigenvalues)).all())


def root(field: Field, start: Floats) -> Floats | None:
    """A root, which is one that attracts if the flow from `start` leads to any."""
    with np.errstate(all="ignore"):
        found = by_newton(field, start)
        if found is not None and attracts(np.linalg.eigvals(-field.jacobian(found))):
            return found
        reached = by_flow(field, start)
    return found if reached is None else reached


def by_newton(field: Field, point: Floats) -> Floats | None:
    """It takes one step for a linear rule, and is policy iteration for Q-learning."""
    for _ in range(NEWTON_STEPS):
        value, jacobian = field.value(point), field.jacobian(point)
        if field.vanishes(point, value, jacobian):
            return point
        if is_singular(jacobian):
            return None
        point = point - np.linalg.solve(jacobian, value)
    return None


def by_flow(field: Field, point: Floats) -> Floats | None:
    """Follow the field by implicit Euler steps, which grow into Newton's while the linear model predicts them well."""
    value, jacobian = field.value(point), field.jacobian(point)
    duration, farthest = 1 / (np.abs(jacobian).sum(1).max() or 1), SINGULAR * field.scale(point)
    for _ in range(FLOW_STEPS):
        if field.vanishes(point, value, jacobian):
            return point
        system = np.eye(len(point)) / duration - jacobian
        if not is_singular(system):
            step = np.linalg.solve(system, value)
            after = field.value(point + step)
            if np.linalg.norm(after - step / duration) <= np.linalg.norm(value) / 2:
                point, value, jacobian, duration = point + step, after, field.jacobian(point + step), 2 * duration
                if np.abs(point).max() > farthest:
                    return None
                continue
        duration /= 4
    return None
