"""Columns of numbers, with either decimal mark: rewards, costs, probabilities, counts and weights."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..common.messages import Message, Option, as_column, warn
from .columns import simplified
from .tables import Table

AMOUNTS = ("reward", "cost", "probability")
GROUPING = {".": ",", ",": "."}
SAMPLE_ROWS = 1000


def number_pattern(decimal: str) -> str:
    """Matches a number with this decimal mark, whose thousands may be set apart by the other mark or a space."""
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{GROUPING[decimal]} \x{{a0}}\x{{202f}}]\d{{3}})+)"
    return rf"(?i)[+-]?(?:(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[+-]?\d+)?|inf|infinity)"


def number_text(column: pd.Series) -> pd.Series:
    return column.astype("string[pyarrow]").fillna("").str.strip().str.replace("−", "-")


def decimal_mark(table: Table, decimal: str | None, roles: Sequence[str] = AMOUNTS) -> str:
    """`decimal`, or else the mark under which more cells are numbers."""
    if decimal not in (None, ".", ","):
        raise ValueError(Option("decimal") + f' is {decimal!r}. Give "." or ",".')
    if decimal:
        return decimal
    columns = {role: table.cells[role] for role in roles if role in table.cells}
    columns = {role: column for role, column in columns.items() if not pd.api.types.is_numeric_dtype(column)}
    for rows in (slice(SAMPLE_ROWS), slice(None)):  # the first rows mostly settle it
        texts = {role: number_text(column.iloc[rows]) for role, column in columns.items()}
        fitting = {
            mark: sum(text.str.fullmatch(number_pattern(mark)).sum() for text in texts.values()) for mark in ".,"
        }
        if fitting["."] != fitting[","]:
            return max(fitting, key=lambda mark: fitting[mark])
        if all(is_whole(column) for column in columns.values()):
            return "."
    # Semicolons separate where commas mark decimals, so there it is a point that may be setting thousands apart.
    usual = "," if table.separator == ";" else "."
    for role, text in texts.items():
        marked = text.str.contains(GROUPING[usual], regex=False).to_numpy(bool)
        both = (text.str.fullmatch(number_pattern(".")) & text.str.fullmatch(number_pattern(","))).to_numpy(bool)
        remedy = f'Its "{GROUPING[usual]}" could mark decimals or thousands. '
        remedy += Message("Pass {} or {}.", Option("decimal", ","), Option("decimal", "."))
        table.refuse_any(role, marked & both, remedy)
    return usual if any(text.str.contains(",", regex=False).any() for text in texts.values()) else "."


def is_whole(column: pd.Series) -> bool:
    with suppress(ValueError):
        column.astype("string[pyarrow]").astype("int64[pyarrow]")
        return True
    return False


def numbers(table: Table, role: str, decimal: str) -> NDArray[np.float64]:
    column = table.cells[role]
    if not pd.api.types.is_numeric_dtype(column):
        column = parsed(table, role, decimal)
    values = column.to_numpy(np.float64, na_value=np.nan)
    table.refuse_any(role, np.isnan(values), "Every row needs a number there.")
    return values


def parsed(table: Table, role: str, decimal: str) -> pd.Series:
    if decimal == ".":
        with suppress(ValueError):  # most columns need no pattern matching, which is slow
            return table.cells[role].astype("string[pyarrow]").astype("float64[pyarrow]")
    text = number_text(table.cells[role])
    remedy = f'Every row needs a number there, with "{decimal}" as its decimal mark.'
    table.refuse_any(role, ~text.str.fullmatch(number_pattern(decimal)).to_numpy(bool), remedy)
    plain = text.str.replace(rf"[{GROUPING[decimal]} \x{{a0}}\x{{202f}}]", "", regex=True).str.replace(",", ".")
    return plain.astype("float64[pyarrow]")


def paying(table: Table) -> str:
    """The role of the column that the rewards come from."""
    return "cost" if "cost" in table.cells else "reward"


def rewards(table: Table, decimal: str) -> NDArray[np.float64]:
    """The rewards, or minus the costs."""
    if "cost" in table.cells:
        return 0.0 - numbers(table, "cost", decimal)
    if "cost" in simplified(table.headings["reward"]):
        warn(
            f"The column {table.headings['reward']!r} is read as a reward, and so is maximised. "
            + Message("To minimise it, pass {}.", as_column("cost"))
        )
    return numbers(table, "reward", decimal)


def weights(table: Table, decimal: str | None) -> NDArray[np.float64] | None:
    """Each row's count or weight, if a column has that role. Both change the answer, so a heading is not enough."""
    role = "count" if "count" in table.cells else "weight"
    if role not in table.cells:
        return None
    if role in table.guessed and not table.saved:
        refuse_if_numeric(table, role)
        table.give_up(role, "it holds no numbers.")
        return None
    values = numbers(table, role, decimal_mark(table, decimal, (*AMOUNTS, role)))
    table.refuse_any(role, (values < 0) | np.isinf(values), f"A {role} must be finite, and at least 0.")
    if role == "count" and not table.saved:
        remedy = Message("A count is a whole number. If these are weights, name them with {}.", as_column("weight"))
        table.refuse_any(role, values != np.round(values), remedy)
    return values


def refuse_if_numeric(table: Table, role: str) -> None:
    column = table.cells[role].dropna()
    if not pd.api.types.is_numeric_dtype(column):
        column = column[number_text(column).str.match(r"[+-]?[.,]?\d").to_numpy(bool)]
    if len(column):
        heading = table.headings[role]
        meaning = "how many times each row occurred" if role == "count" else "a sampling weight"
        raise ValueError(
            f"In {table.name}, the column {heading!r} is ambiguous: it could be {meaning}, or a measurement such as "
            + Message("kilograms or items. If it is {}, pass {}. ", meaning, as_column(role, heading))
            + Message("If it is a measurement, pass {}.", as_column(role, None))
        )
