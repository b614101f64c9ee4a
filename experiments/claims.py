"""Claims, the numbers measured for them, and the one rule that turns the two into a verdict."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import inf, isfinite, nan
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

HOLDS, FAILS, UNRESOLVED = "holds", "fails", "not resolved at this budget"
NOT_MEASURED = "not measured"
STANDARD_ERRORS = 3
RESAMPLES = 200

Tables = dict[str, pd.DataFrame]


@dataclass(frozen=True)
class Claim:
    """`text`, as `source` says it, is true if `quantity` lies between `low` and `high`.

    `quantity` is the subject of a sentence, as in "… must be at most 1". `failure` says what it means if it is not.
    """

    text: str
    source: str
    quantity: str
    low: float = -inf
    high: float = inf
    failure: str = ""

    @property
    def bounds(self) -> str:
        if self.low == -inf:
            return f"at most {self.high:.3g}"
        if self.high == inf:
            return f"at least {self.low:.3g}"
        return f"between {self.low:.3g} and {self.high:.3g}"

    @property
    def criterion(self) -> str:
        return f"{self.quantity} must be {self.bounds}"

    def verdict(self, value: float, standard_error: float) -> str:
        """It holds if the whole margin of error meets the criterion, and fails if none of it does."""
        if not (isfinite(value) and isfinite(standard_error)):
            return NOT_MEASURED
        least, most = value - STANDARD_ERRORS * standard_error, value + STANDARD_ERRORS * standard_error
        if self.low <= least and most <= self.high:
            return HOLDS
        return FAILS if most < self.low or least > self.high else UNRESOLVED


class Agreement(Claim):
    """A claim that a number is one already known. `low` and `high` span that number's rounding."""

    @property
    def bounds(self) -> str:
        known = f"at most {self.high:g}" if self.low == -inf else f"{(self.low + self.high) / 2:g}"
        return f"{known}, to within {STANDARD_ERRORS} standard errors"

    def verdict(self, value: float, standard_error: float) -> str:
        """It holds if any of the margin of error meets the criterion."""
        verdict = super().verdict(value, standard_error)
        return HOLDS if verdict == UNRESOLVED else verdict


class Measure(NamedTuple):
    """A row of an experiment's "measures" table: a claim's quantity in one case, such as one problem."""

    claim: str
    case: str
    value: float
    standard_error: float


def measure(claim: str, case: str, statistic: Callable[..., Any], *samples: ArrayLike) -> Measure:
    """`statistic(*samples)` with a bootstrap standard error. The samples' first axis is the run, resampled jointly.

    It is NaN if any sample is, whatever the statistic would make of that.
    """
    arrays = [np.asarray(sample) for sample in samples]
    if not all(np.isfinite(array).all() for array in arrays):
        return Measure(claim, case, nan, nan)
    draws = np.random.default_rng(0).integers(len(arrays[0]), size=(RESAMPLES, len(arrays[0])))
    resampled = [statistic(*(array[draw] for array in arrays)) for draw in draws]
    return Measure(claim, case, float(statistic(*arrays)), float(np.std(resampled, ddof=1)))


def judge(claims: Mapping[str, Claim], measures: pd.DataFrame) -> pd.DataFrame:
    """One row for each measure, in the order of the claims."""
    measures = measures.astype({"value": float, "standard_error": float})
    rows = [
        {
            "claim": claim.text,
            "source": claim.source,
            "criterion": claim.criterion,
            "case": row.case,
            "value": row.value,
            "standard_error": row.standard_error,
            "verdict": claim.verdict(row.value, row.standard_error),
        }
        for key, claim in claims.items()
        for row in measures[measures.claim == key].itertuples()
    ]
    if unknown := set(measures.claim) - set(claims):
        raise ValueError(f"No criterion is stated for {sorted(unknown)}. Add each to the experiment's CLAIMS.")
    return pd.DataFrame(rows)
