"""The labels that the cells of a table stand for: states, actions, units and episodes."""

import re
import warnings
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from . import cells
from .tables import Table

WHOLE = re.compile(r"([+-]?(?:0|[1-9]\d{0,18}))(?:[.,]0+)?")
FILL_IN = "Fill it in, or remove the row."

Codes = NDArray[np.signedinteger]  # of any width, so widen them before any arithmetic


class Labelled(NamedTuple):
    """Columns that share their labels, with each cell as a position among them, or -1 if it is empty."""

    labels: pd.Index
    columns: list[Codes]
    positions: dict[Any, int]  # of each way in which a label is written


class Moves(NamedTuple):
    """Each row's state, action and next state, as positions in the labels `states` and `actions`."""

    state: Codes
    action: Codes
    next_state: Codes
    states: pd.Index
    actions: pd.Index
    action_positions: dict[Any, int]


def states_and_successors(table: Table, decimal: str, ended: NDArray[np.bool_]) -> tuple[pd.Index, Codes, Codes]:
    """The labels, each row's state and its next state. A row that `ended` its episode may lack one, and stays put."""
    states, (state, next_state), _ = labelled(table, ["state", "next_state"], decimal)
    refuse_empty(table, "state", state < 0)
    if (missing := next_state < 0).any():
        refuse_empty(table, "next_state", missing & ~ended)
        next_state = np.where(missing, state, next_state)
    return states, state, next_state


def filled(table: Table, role: str, decimal: str, more: Sequence[Any] = ()) -> Labelled:
    """The labels of a role that every row needs. The values in `more` get labels even if no row has them."""
    found = labelled(table, [role], decimal, more)
    refuse_empty(table, role, found.columns[0] < 0)
    return found


def refuse_empty(table: Table, role: str, empty: NDArray[np.bool_]) -> None:
    if empty.any():
        for part in table.parts(role):
            table.refuse_any(part, empty & (cells.distinct(table, part)[0] < 0), FILL_IN)


def labelled(table: Table, roles: Sequence[str], decimal: str, more: Sequence[Any] = ()) -> Labelled:
    """The sorted labels that these roles share. Where a role has several columns, a label reads like (3, 'low')."""
    parts = [table.parts(role) for role in roles]
    if len({len(columns) for columns in parts}) > 1:
        raise ValueError(f"columns must name as many columns for the {roles[0]} as for the {roles[1]}, in one order.")
    pieces = [shared_labels(table, columns, decimal, more) for columns in zip(*parts, strict=True)]
    if len(pieces) == 1:
        return pieces[0]
    if more:
        raise ValueError("Lists of available actions need the action in one column. Join its columns into one.")
    codes = np.array([np.concatenate(piece.columns) for piece in pieces])
    complete = (codes >= 0).all(0)
    codes = codes[:, complete]
    joint = np.zeros(codes.shape[1], np.intp)
    for piece, column in zip(pieces, codes, strict=True):
        joint, found = pd.factorize(joint * len(piece.labels) + column, sort=True)
    example = np.empty(len(found), np.intp)
    example[joint] = np.arange(len(joint))
    tuples = zip(
        *(piece.labels[column[example]].tolist() for piece, column in zip(pieces, codes, strict=True)), strict=True
    )
    position = np.full(complete.shape, -1)
    position[complete] = joint
    return Labelled(pd.Index([str(label) for label in tuples], dtype=object), np.split(position, len(roles)), {})


def shared_labels(table: Table, parts: Sequence[str], decimal: str, more: Sequence[Any]) -> Labelled:
    found = [cells.distinct(table, part) for part in parts]
    written = dict.fromkeys(value for values in (*(values for _, values in found), more) for value in values)
    label_of = as_labels([value for value in written if value != ""], decimal)
    ordered = sorted(set(label_of.values()))
    if ordered and isinstance(ordered[0], str):
        warn_of_twins(ordered, f"{table.name}, column {table.headings[parts[0]]!r}")
    places = {label: place for place, label in enumerate(ordered)}
    positions = {value: places[label] for value, label in label_of.items()}
    narrow = np.min_scalar_type(-len(ordered) - 1)  # in a long log, the time goes into filling memory
    columns = [
        np.array([positions.get(value, -1) for value in values] + [-1], narrow)[codes] for codes, values in found
    ]
    return Labelled(pd.Index(ordered, dtype=object).infer_objects(), columns, positions)


def warn_of_twins(labels: list[str], place: str) -> None:
    """Name labels that differ only in case, spaces or a full stop. Single letters, such as a and A, often do."""
    first: dict[str, str] = {}
    for label in labels:
        plain = " ".join(normalize("NFKC", label).casefold().split()).rstrip(".")
        if len(plain) > 1 and first.setdefault(plain, label) != label:
            warnings.warn(
                f"In {place}, {first[plain]!r} and {label!r} count as two labels. If they are one, write them alike.",
                stacklevel=2,
            )
            return


def as_labels(values: list[Any], decimal: str) -> dict[Any, Any]:
    """Each value's label: whole numbers if all are, then decimal numbers, and otherwise text. 007 is text."""
    texts = {value: str(value) for value in values}
    if wholes := as_wholes(texts, decimal):
        return wholes
    respelled = one_spelling(set(texts.values()), decimal)
    texts = {value: respelled.get(text, text) for value, text in texts.items()}
    return as_wholes(texts, decimal) or as_fractions(texts, decimal) or texts


def as_wholes(texts: dict[Any, str], decimal: str) -> dict[Any, int] | None:
    wholes = {}
    for value, text in texts.items():
        # With a decimal point, 1,0 is more likely a grid's cell than a number.
        if not (match := WHOLE.fullmatch(text)) or (decimal == "." and "," in text) or abs(int(match[1])) >= 2**63:
            return None
        wholes[value] = int(match[1])
    return wholes


def as_fractions(texts: dict[Any, str], decimal: str) -> dict[Any, float] | None:
    fraction = re.compile(rf"[+-]?(?:0|[1-9]\d{{0,14}})(?:[{decimal}]\d+)?")
    if not all(isinstance(value, float) or fraction.fullmatch(text) for value, text in texts.items()):
        return None
    reals = {value: float(text.replace(",", ".") if isinstance(value, str) else value) for value, text in texts.items()}
    return reals if len(set(reals.values())) == len(set(texts.values())) else None


def one_spelling(texts: set[str], decimal: str) -> dict[str, str]:
    """The plain spelling of each number that is written in two ways, as 2 and 2.0, or as R writes 1e+05.

    1.1 and 1.10 stay apart, as the numbers of sections or diagnoses would. So does a lone 1e5, which may be a code.
    """
    number = re.compile(rf"[+-]?(?:0|[1-9]\d*)(?:[{decimal}]\d+)?(?:[eE][+-]?\d{{1,2}})?")
    spellings = defaultdict(list)
    for text in filter(number.fullmatch, texts):
        plain = format(Decimal(text.replace(",", ".")), "f")
        plain = re.sub(r"\.0+$", "", plain)
        if "e" in text.lower() and "." in plain:
            plain = plain.rstrip("0")
        spellings[plain.replace(".", decimal)].append(text)
    return {
        text: plain
        for plain, written in spellings.items()
        for text in written
        if len(written) > 1 or re.search("[eE][+-]", text)
    }


def as_read(given: Any, labels: Any) -> Any:
    """A label or a list of them, with text read as a file's cells are: as a number, if the labels are numbers."""
    if isinstance(given, list):
        return [as_read(label, labels) for label in given]
    if not isinstance(given, str):
        return given
    label = cells.cleaned(given)
    if labels is not None and np.asarray(labels).dtype.kind not in "iuf":
        return given if given in list(labels) else label
    number = pd.to_numeric(label, errors="coerce")
    return given if pd.isna(number) else np.asarray(number).item()
