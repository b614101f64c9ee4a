"""What the built-in rules that have parameters declare: how they are stored, and what values they can take."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..core.rule import Limit, Rule, Traits, built_in, require_in_range


class Range(NamedTuple):
    low: float
    high: float = math.inf
    closed: bool = False

    def __contains__(self, value: Any) -> bool:
        return self.low <= value <= self.high if self.closed else self.low < value < self.high

    def __str__(self) -> str:
        if self.closed:
            return f"a number from {self.low:g} to {self.high:g}"
        return f"a finite number above {self.low:g}" + (f" and below {self.high:g}" if self.high < math.inf else "")


POSITIVE, FRACTION = Range(0), Range(0, 1, closed=True)


def with_traits(rule: Rule, limit: Limit, constructor: str, *, ranges: Mapping[str, Range], **traits: Any) -> Rule:
    """A built-in rule whose `constructor` takes the defaults of its parameters, besides any other `arguments`."""
    defaults = dict(rule.params or {})
    arguments = traits.pop("arguments", {}) | defaults
    rule = built_in(rule, Traits(limit, constructor=constructor, arguments=arguments, ranges=ranges, **traits))
    require_in_range(rule, defaults)
    return rule
