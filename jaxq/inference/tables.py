"""The Intervals type, and filling its tables from one sample."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..files.writing import write_csv
from .model import Model
from .plug_in import MAX_ENTRIES, Errors, Margins
from .quantities import Contrasts, contrasts, shortages
from .reasons import Reason, first_reason, has_bounds, in_words
from .sample import Sample

Method = Callable[[Errors, Contrasts, str, float, bool], Margins]
COLUMNS = ("estimate", "lower", "upper", "reliable", "reason")


@dataclass(frozen=True, eq=False)
class Intervals:
    """Labelled arrays `estimate`, `lower`, `upper`, `reliable`, and the `reason` wherever `reliable` is false.

    `method` names the method, and `estimator` what the intervals are centred on. Where the data allow no interval,
    the bounds are NaN.
    """

    estimate: xr.DataArray
    lower: xr.DataArray
    upper: xr.DataArray
    reliable: xr.DataArray
    reason: xr.DataArray
    level: float
    method: str
    estimator: str

    def __repr__(self) -> str:
        reasons = pd.Series(self.reason.values.ravel()).value_counts()
        lines = [
            f"{100 * self.level:g}% intervals by {self.method}, centred on {self.estimator}, "
            f"along ({', '.join(map(str, self.estimate.dims))})",
            *(f"  {count:,} {reason and 'not reliable: '}{reason or 'reliable'}" for reason, count in reasons.items()),
        ]
        return "\n".join(lines)

    def to_dataframe(self) -> pd.DataFrame:
        """A tidy table, with a row for each interval."""
        data = xr.Dataset({name: getattr(self, name) for name in COLUMNS})
        return data.to_dataframe(self.estimate.dims).reset_index()

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        write_csv(self.to_dataframe(), path)


def labelled(margins: Margins, coords: Mapping[str, Any]) -> dict[str, Any]:
    estimate, below, above, reason = margins
    reason = first_reason({Reason.CONSTANT: ~(below + above > 0)}, reason)
    bounded = has_bounds(reason) & (below + above > 0)
    lower, upper = np.where(bounded, estimate - below, np.nan), np.where(bounded, estimate + above, np.nan)
    arrays = estimate, lower, upper, reason == Reason.NONE, in_words(reason)
    first = xr.DataArray(estimate, coords, tuple(coords))
    return {name: first.copy(deep=False, data=array).rename(name) for name, array in zip(COLUMNS, arrays, strict=True)}


@dataclass(frozen=True)
class Fit:
    """One sample's model and errors, as far as they can be had, and the reason if not."""

    sample: Sample
    model: Model | None
    errors: Errors | None
    failure: Reason

    @staticmethod
    def of(sample: Sample, limit: int = MAX_ENTRIES) -> "Fit":
        try:
            model = Model(sample)
        except ValueError:
            return Fit(sample, None, None, Reason.UNBOUNDED)
        if len(model.pairs) * len(model.states) > limit:
            return Fit(sample, model, None, Reason.TOO_LARGE)
        return Fit(sample, model, Errors(model), Reason.NONE)

    def margins(self, method: Method, of: str, level: float, simultaneous: bool, lead: tuple[int, ...] = ()) -> Margins:
        """As whole tables, after any `lead` axes that the method adds or is repeated over."""
        short = shortages(self.sample, of)
        numbers = np.full((3, *lead, short.size), np.nan)
        reason = np.full((*lead, short.size), self.failure, np.int8)
        if self.model is not None:
            wanted = contrasts(self.model, of)
            if self.errors is None:
                numbers[0][..., wanted.place] = wanted.of(self.model.q)
            else:
                found = method(self.errors, wanted, of, level, simultaneous)
                for table, values in zip(numbers, found[:3], strict=True):
                    table[..., wanted.place] = values
                reason[..., wanted.place] = found.reason
        estimate, below, above = numbers.reshape(3, *lead, *short.shape)
        return Margins(estimate, below, above, np.minimum(short, reason.reshape(*lead, *short.shape)))


def checked_level(level: Any) -> float:
    if np.ndim(level) or np.asarray(level).dtype.kind not in "if" or not 0 < level < 1:
        raise ValueError(f"level is {level!r}. Give a probability between 0 and 1, such as 0.95.")
    return float(level)
