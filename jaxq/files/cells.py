"""What the cells of a table mean: numbers, flags and labels."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .tables import Table
from .writing import from_text

NUMBERS = ("reward", "probability")
TRUE = {"1", "1.0", "1,0", "true", "t", "yes", "y", "wahr", "vrai", "verdadero"}
FALSE = {"0", "0.0", "0,0", "false", "f", "no", "n", "falsch", "faux", "falso"}
GROUPING = {".": ",", ",": "."}
WHOLE = re.compile(r"([+-]?(?:0|[1-9]\d{0,18}))(?:[.,]0+)?")


def number_pattern(decimal: str) -> str:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{GROUPING[decimal]} \x{{a0}}\x{{202f}}]\d{{3}})+)"
    return rf"(?i)[+-]?(?:(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[+-]?\d+)?|inf|infinity)"


def as_text(column: pd.Series) -> pd.Series:
    return column.astype("string[pyarrow]").fillna("").str.strip().str.replace("−", "-")


def numbers(table: Table, decimal: str | None) -> tuple[dict[str, NDArray[np.float64]], str]:
    """The table's columns of numbers, and their decimal mark."""
    if decimal not in (None, ".", ","):
        raise ValueError(f'decimal is {decimal!r}. Give "." or ",".')
    columns = {role: table.cells[role] for role in NUMBERS if role in table.cells}
    texts = {role: as_text(column) for role, column in columns.items() if not pd.api.types.is_numeric_dtype(column)}
    mark = decimal or decimal_mark(table, texts)
    for role, text in texts.items():
        if mark == ".":
            with suppress(ValueError):  # most columns need no pattern matching, which is slow
                columns[role] = text.astype("float64[pyarrow]")
                continue
        for position in np.flatnonzero(~text.str.fullmatch(number_pattern(mark)))[:1]:
            table.refuse(role, position, f'Every row needs a number there, with "{mark}" as its decimal mark.')
        plain = text.str.replace(rf"[{GROUPING[mark]} \x{{a0}}\x{{202f}}]", "", regex=True).str.replace(",", ".")
        columns[role] = plain.astype("float64[pyarrow]")
    values = {role: column.to_numpy(np.float64, na_value=np.nan) for role, column in columns.items()}
    for role, column in values.items():
        for position in np.flatnonzero(np.isnan(column))[:1]:
            table.refuse(role, position, "Every row needs a number there.")
    return values, mark


def decimal_mark(table: Table, texts: dict[str, pd.Series]) -> str:
    commas = {role: text.str.contains(",", regex=False) for role, text in texts.items()}
    if not any(found.any() for found in commas.values()):
        return "."
    fitting = {mark: sum(text.str.fullmatch(number_pattern(mark)).sum() for text in texts.values()) for mark in ".,"}
    if fitting["."] == fitting[","] == len(texts) * len(table.cells) and table.separator != ";":
        role = next(role for role, found in commas.items() if found.any())
        remedy = 'Its comma could mark decimals or thousands. Pass decimal="," or decimal=".".'
        table.refuse(role, int(commas[role].argmax()), remedy)
    return "," if fitting[","] > fitting["."] or (fitting[","] == fitting["."] and table.separator == ";") else "."


def distinct(table: Table, role: str) -> tuple[NDArray[np.intp], list[Any]]:
    """The code of each cell among the column's distinct values, with -1 for an empty one."""
    try:
        codes, values = pd.factorize(table.cells[role])
    except TypeError:
        table.refuse(role, 0, "Each cell must be one label. Give each distinct observation an id, or make it a tuple.")
    # An accent can be saved as part of its letter or after it, and the two look alike.
    cleaned = [normalize("NFC", from_text(v.strip())) if isinstance(v, str) else v for v in values.tolist()]
    blank = [code for code, value in enumerate(cleaned) if value == ""]
    return np.where(np.isin(codes, blank), -1, codes), cleaned


def flags(table: Table, role: str) -> NDArray[np.bool_]:
    if role not in table.cells:
        return np.zeros(len(table.cells), bool)
    codes, values = distinct(table, role)
    words = [str(value).casefold() for value in values]
    for position in np.flatnonzero(~np.array([word in TRUE | FALSE for word in words] + [False])[codes])[:1]:
        table.refuse(role, position, "Every row needs true or false there, or 1 or 0.")
    return np.array([word in TRUE for word in words])[codes]


def labels(table: Table, roles: Sequence[str], decimal: str) -> tuple[pd.Index, list[NDArray[np.intp]]]:
    """The sorted labels of some columns together, and each column as positions in them. An empty cell is -1."""
    columns = [distinct(table, role) for role in roles]
    values = as_labels([value for _, values in columns for value in values if value != ""], decimal)
    index = pd.Index(sorted(set(values.values())), dtype=object).infer_objects()
    places = {label: place for place, label in enumerate(index)}
    positions = [np.array([places.get(values.get(v), -1) for v in found] + [-1])[codes] for codes, found in columns]
    return index, positions


def as_labels(values: list[Any], decimal: str) -> dict[Any, Any]:
    """Whole numbers if all are, then decimal numbers, and otherwise text. An id such as 007 is text."""
    texts = {value: str(value) for value in values}
    wholes = {value: int(match[1]) for value, text in texts.items() if (match := WHOLE.fullmatch(text))}
    # With a decimal point, 1,0 is more likely a grid's cell than a number.
    foreign = decimal == "." and any("," in text for text in texts.values())
    if len(wholes) == len(texts) and not foreign and all(abs(number) < 2**63 for number in wholes.values()):
        return wholes
    fraction = re.compile(rf"[+-]?(?:0|[1-9]\d{{0,14}})(?:[{decimal}]\d+)?")
    if all(isinstance(value, float) or fraction.fullmatch(text) for value, text in texts.items()):
        reals = {
            value: float(text.replace(",", ".")) if isinstance(value, str) else float(value)
            for value, text in texts.items()
        }
        if len(set(reals.values())) == len({text.removesuffix(f"{decimal}0") for text in texts.values()}):
            return reals
    return texts


def moves(table: Table, decimal: str, ended: NDArray[np.bool_]) -> tuple[pd.Index, pd.Index, list[NDArray[np.intp]]]:
    """The labels of states and actions, and each row's state, action and next state. An ending needs no next state."""
    states, (state, next_state) = labels(table, ("state", "next_state"), decimal)
    actions, (action,) = labels(table, ("action",), decimal)
    next_state = np.where((next_state < 0) & ended, state, next_state)
    for role, codes in (("state", state), ("action", action), ("next_state", next_state)):
        for position in np.flatnonzero(codes < 0)[:1]:
            table.refuse(role, position, "Fill it in, or remove the row.")
    return states, actions, [state, action, next_state]
