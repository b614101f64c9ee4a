"""Stepsizes that fall as a power of the step or of a pair's visits."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

from ..common.jax_settings import standard_promotion


@dataclass(frozen=True, repr=False)
class PowerLaw:
    """scale / (count + offset) ** exponent. It can be called like an Optax schedule."""

    exponent: float
    scale: float
    offset: float
    by_visits: bool
    label: str

    @standard_promotion()
    def __call__(self, count: Any) -> Any:
        return self.scale / (count + self.offset) ** self.exponent

    def __repr__(self) -> str:
        return self.label


def polynomial(exponent: float, scale: float = 1, offset: float = 1) -> PowerLaw:
    """α_k = scale / (k + offset) ** exponent, with k counted from 0.

    >>> import jaxq
    >>> schedule = jaxq.stepsizes.polynomial(0.75)
    >>> schedule, schedule(15)
    ((k+1)^-0.75, 0.125)
    """
    return power_law(exponent, scale, offset, by_visits=False)


def rescaled_linear(gamma: float) -> PowerLaw:
    """α_k = 1 / (1 + (1 − γ)k).

    >>> import jaxq
    >>> jaxq.stepsizes.rescaled_linear(0.5)(6)
    0.25
    """
    if not isinstance(gamma, Real) or not 0 <= gamma < 1:
        raise ValueError(f"gamma is {gamma!r}. The rescaled linear stepsize needs a discount from 0 up to, not at, 1.")
    horizon = 1 / (1 - float(gamma))
    return PowerLaw(1.0, horizon, horizon, by_visits=False, label=f"1/(1+{1 - gamma:g}k)")


def by_visits(exponent: float = 1, scale: float = 1, offset: float = 0) -> PowerLaw:
    """α = scale / (n + offset) ** exponent on a pair's nth visit, with n counted from 1.

    >>> import jaxq
    >>> jaxq.stepsizes.by_visits(0.8)
    n^-0.8
    """
    return power_law(exponent, scale, offset, by_visits=True)


def power_law(exponent: float, scale: float, offset: float, by_visits: bool) -> PowerLaw:
    first = int(by_visits)
    numbers = all(isinstance(value, Real) and math.isfinite(value) for value in (exponent, scale, offset))
    if not numbers or exponent < 0 or scale <= 0 or first + offset <= 0:
        raise ValueError(
            f"exponent, scale and offset are {exponent!r}, {scale!r} and {offset!r}. Give an exponent of 0 or more, "
            f"a positive scale and an offset above {-first}."
        )
    count = "n" if by_visits else "k"
    base = f"({count}{offset:+g})" if offset else count
    label = f"{'' if scale == 1 else format(scale, 'g')}{base}^-{exponent:.4g}"
    return PowerLaw(float(exponent), float(scale), float(offset), by_visits, label)
