"""From `params=` to a value, or the values to sweep, for each parameter of the rule or the behaviour."""

import math
from typing import Any

import numpy as np

from ..core.behaviour import Behaviour
from ..core.rule import Rule, with_defaults
from ..recorders.state_function import StateFunction
from .result import RESERVED_NAMES

MAX_VARIANTS = 10**6
# A plot or a comparison takes each swept parameter as a keyword too.
PLOT_KEYWORDS = (
    "against",
    "centred",
    "episodes",
    "metric",
    "moving_average",
    "of",
    "runs",
    "target",
    "truth",
    "versus",
)


def parameter_values(
    rule: Rule, explorer: Behaviour | None, given: Any, records: tuple[StateFunction, ...]
) -> dict[str, float | tuple[float, ...]]:
    values = with_defaults(rule, given, others=(explorer and explorer.params) or ())
    found = {name: as_values(name, value) for name, value in values.items()}
    swept = {name: values for name, values in found.items() if isinstance(values, tuple)}
    taken = RESERVED_NAMES.union(PLOT_KEYWORDS, *({record.name, *(record.labels or ())} for record in records))
    if clashing := taken & set(swept):
        raise ValueError(f"A swept parameter cannot be called {min(clashing)}, which results or plots use. Rename it.")
    if (count := math.prod(map(len, swept.values()))) > MAX_VARIANTS:
        raise ValueError(f"params has {count:,} combinations, past the limit of {MAX_VARIANTS:,}. Sweep fewer values.")
    return found


def left_out(rule: Rule, given: Any) -> tuple[str, ...]:
    """The parameters that take their defaults, as `Study.defaulted` names them."""
    return tuple(f"params.{name}" for name in rule.params or () if name not in (given or ()))


def as_values(name: str, given: Any) -> float | tuple[float, ...]:
    try:
        values = np.asarray(given)
    except ValueError:  # lists of unequal lengths, which are refused below
        values = np.asarray(given, object)
    if values.ndim > 1 or not values.size or values.dtype.kind not in "biuf" or np.isnan(values).any():
        raise ValueError(f"The parameter {name} is {given!r}. Give a number, or a list of numbers to sweep.")
    if len(np.unique(values)) < values.size:
        raise ValueError(f"A value of {name} is given twice. Drop one.")
    # Through text, so that float32's 0.1 is 0.1.
    numbers = tuple(float(str(value) if values.dtype.kind == "f" else value) for value in values.ravel())
    return numbers if values.ndim else numbers[0]
