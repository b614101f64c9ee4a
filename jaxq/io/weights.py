"""The columns of a log that say how often each row occurred, or how much it matters."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from . import numbers
from .tables import Table


def weights(table: Table, decimal: str | None) -> NDArray[np.float64] | None:
    """Each row's count or weight, if a column has that role. Both change the answer, so a heading is not enough."""
    role = "count" if "count" in table.cells else "weight"
    if role not in table.cells:
        return None
    if role in table.guessed and not table.saved:
        refuse_if_numeric(table, role)
        table.give_up(role, "it holds no numbers.")
        return None
    values = numbers.numbers(table, role, numbers.decimal_mark(table, decimal, (*numbers.AMOUNTS, role)))
    table.refuse_any(role, (values < 0) | np.isinf(values), f"A {role} must be finite, and at least 0.")
    if role == "count" and not table.saved:
        remedy = 'A count is a whole number. If these are weights, name them with columns={"weight": "its name"}.'
        table.refuse_any(role, values != np.round(values), remedy)
    return values


def refuse_if_numeric(table: Table, role: str) -> None:
    column = table.cells[role].dropna()
    if not pd.api.types.is_numeric_dtype(column):
        column = column[numbers.number_text(column).str.match(r"[+-]?[.,]?\d").to_numpy(bool)]
    if len(column):
        heading = table.headings[role]
        meaning = "how many times each row occurred" if role == "count" else "a sampling weight"
        raise ValueError(
            f"In {table.name}, the column {heading!r} is ambiguous: it could be {meaning}, or a measurement such as "
            f'kilograms or items. If it is {meaning}, pass columns={{"{role}": "{heading}"}}. If it is a measurement, '
            f'pass columns={{"{role}": None}}.'
        )
