"""The distinct values of a column, and columns of true and false."""

from functools import partial
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..common.writing import from_text
from ..problems.checks import plain_label
from .tables import Table

TRUE = {"1", "1.0", "1,0", "true", "t", "yes", "y", "wahr", "vrai", "verdadero"}
FALSE = {"0", "0.0", "0,0", "false", "f", "no", "n", "falsch", "faux", "falso"}
# How R, pandas, Excel, databases, SAS and people write a missing value.
MISSING = {"na", "n/a", "n.a.", "nan", "<na>", "#n/a", "#nv", "null", "\\n", "none", ".", "?", "-"}
MISSING_ACTION = MISSING - {"none", "-"}  # doing nothing is an action


def cleaned(cell: Any) -> Any:
    # An accent can be saved as part of its letter or after it, and the two look alike.
    return normalize("NFC", from_text(cell.strip())) if isinstance(cell, str) else plain_label(cell)


def distinct(table: Table, role: str) -> tuple[NDArray[np.integer], list[Any]]:
    """Each cell's position among the column's distinct values, or -1 if it is empty; and those values."""
    column = table.cells[role]
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, found = column.array.codes, column.array.categories
        used = np.zeros(len(found) + 1, bool)
        used[codes] = True
        values = [cleaned(value) if is_used else "" for value, is_used in zip(found.tolist(), used, strict=False)]
    else:
        try:
            codes, found = pd.factorize(column)
        except TypeError:  # arrays, lists and dicts have no hash
            codes, found = pd.factorize(column.map(plain_label))
        values = [cleaned(value) for value in found.tolist()]
    blank = [code for code, value in enumerate(values) if value == ""]
    return (np.where(np.isin(codes, blank), -1, codes) if blank else codes), values


def optional_flags(
    table: Table, role: str, may_be_missing: NDArray[np.bool_] | None = None
) -> NDArray[np.bool_] | None:
    """The flags of a role, or None if no column has it. A guessed column that is full of other things has none."""
    if role in table.guessed:
        codes, values = distinct(table, role)
        if codes.min() >= 0 and not {str(value).casefold() for value in values} & (TRUE | FALSE | MISSING):
            table.give_up(role, f"it holds {values[codes[0]]!r}, and no true or false.")
            return None
    return table.optional(role, partial(flags, may_be_missing=may_be_missing))


def flags(table: Table, role: str, may_be_missing: NDArray[np.bool_] | None = None) -> NDArray[np.bool_]:
    codes, values = distinct(table, role)
    words = [str(value).casefold() for value in values] + [""]  # the last is for empty cells
    if not set(words[:-1]) <= TRUE | FALSE or codes.min() < 0:
        faulty = ~np.isin(words, list(TRUE | FALSE))[codes]
        if may_be_missing is not None:
            faulty &= ~(may_be_missing & np.isin(words, ["", *MISSING])[codes])
        table.refuse_any(role, faulty, "Every row needs true or false there, or 1 or 0.")
    return np.array([word in TRUE for word in words])[codes]
