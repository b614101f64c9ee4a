"""The column of a panel that puts each unit's rows in order."""

import re
import warnings

import pandas as pd
from numpy.typing import NDArray
from pandas.tseries.api import guess_datetime_format

from . import cells, labels
from .tables import Table

HOW_TO_WRITE_TIMES = "Write times as numbers, or as dates with the year first, such as 2024-01-31."


def times(table: Table, decimal: str) -> NDArray:
    codes, values = cells.distinct(table, "time")
    table.refuse_any("time", codes < 0, labels.FILL_IN)
    text = pd.Series([str(value.value if isinstance(value, pd.Timedelta) else value) for value in values], dtype=object)
    found = pd.to_numeric(text.str.replace(decimal, "."), errors="coerce")
    if found.isna()[codes[0]]:
        readings = [dates(text, form) for form in date_formats(text[codes[0]])] or [found]
        found, *others = sorted(readings, key=lambda reading: reading.isna().sum())
        for other in others:
            differs = (other.rank() != found.rank()) & (other.count() == found.count()) & found.notna()
            remedy = f"The day or the month could come first, and the order depends on it. {HOW_TO_WRITE_TIMES}"
            table.refuse_any("time", differs.to_numpy()[codes], remedy)
    table.refuse_any("time", found.isna().to_numpy()[codes], HOW_TO_WRITE_TIMES)
    return found.to_numpy()[codes]


def date_formats(example: str) -> list[str]:
    if re.match(r"\d{4}", example):
        return ["ISO8601"]
    with warnings.catch_warnings(action="ignore"):  # pandas warns when the day cannot be where it was told
        return [form for first in (True, False) if (form := guess_datetime_format(example, dayfirst=first))]


def dates(text: pd.Series, form: str) -> pd.Series:
    """Seconds from the first, or NaN for text that is not in this form."""
    found = pd.to_datetime(text, format=form, errors="coerce", utc=True)
    return (found - found.min()).dt.total_seconds()
