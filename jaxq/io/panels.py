"""A panel has a row for each unit and time, and no next state. That is the state of the unit's next row."""

import re
import warnings

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.tseries.api import guess_datetime_format

from ..common.messages import counted
from . import cells, labels
from .tables import Table

HOW_TO_WRITE_TIMES = "Write times as numbers, or as dates with the year first, such as 2024-01-31."


def in_order(table: Table, decimal: str) -> tuple[Table, NDArray[np.bool_]]:
    """The rows by unit, episode and time, and whether each one is followed by another of its unit and episode."""
    series = np.zeros(len(table.cells), np.intp)
    for role in ("unit", "episode"):
        if role in table.cells:
            names, (codes,), _ = labels.filled(table, role, decimal)
            series = series * len(names) + codes
    time = times(table, decimal) if "time" in table.cells else np.arange(len(series))
    order = np.lexsort((time, series))
    table, followed = table.take(order), np.append(np.diff(series[order]) == 0, False)
    if "time" in table.cells:
        check_steps(table, np.append(np.diff(time[order]), 0), followed)
    return table, followed


def times(table: Table, decimal: str) -> NDArray:
    codes, values = cells.distinct(table, "time")
    table.refuse_any("time", codes < 0, labels.FILL_IN)
    text = pd.Series([str(value) for value in values], dtype=object)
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


def check_steps(table: Table, step: NDArray, followed: NDArray[np.bool_]) -> None:
    """Refuse two rows at one time, and warn where a row seems to be missing between two."""
    remedy = 'Another row has the same unit and time. Remove one, or name the unit with columns={"unit": "its name"}.'
    table.refuse_any("time", followed & (step == 0), remedy)
    if followed.any() and (gaps := followed & (step > 1.5 * np.median(step[followed]))).any():
        warnings.warn(
            f"In {table.name}, {counted(gaps.sum(), 'step')} in {table.headings['time']!r} took longer than usual, "
            f"the first after row {table.cells.index[gaps.argmax()]}. Each still counts as one move. If rows are "
            "missing there, mark the row before each gap as truncated.",
            stacklevel=5,
        )
