"""The labels that the cells of a table stand for: states, actions, units and episodes."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..common.messages import Message, Option
from . import cells
from .tables import Table

WHOLE = re.compile(r"([+-]?(?:0|[1-9]\d{0,18}))(?:[.,]0+)?")
NUMBER = re.compile(r"[+-]?\d+(?:[.,]\d+)?(?:[eE][+-]?\d+)?")
# A terminal's colour codes, control characters, soft hyphens, and marks of no width.
INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\x7f\xad\u200b-\u200f\u2060\ufeff]")
NEVER_LABELS = {"nan", "NaN", "<NA>", "#N/A"}  # only a program writes these
FILL_IN = "That is a missing value. Fill it in, or remove the row."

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
        parts = table.parts(role)
        for part in parts:
            table.refuse_any(part, empty & (len(parts) == 1 or is_missing(table, part)), FILL_IN)
        table.refuse_any(role, empty, FILL_IN)


def is_missing(table: Table, role: str) -> NDArray[np.bool_]:
    """The cells that are empty, or that hold NA or the like, even among words."""
    codes, values = cells.distinct(table, role)
    return np.array([str(value).casefold() in cells.MISSING for value in values] + [True])[codes]


def labelled(table: Table, roles: Sequence[str], decimal: str, more: Sequence[Any] = ()) -> Labelled:
    """The sorted labels that these roles share. Where a role has several columns, a label reads like (3, 'low')."""
    parts = [table.parts(role) for role in roles]
    if len({len(columns) for columns in parts}) > 1:
        raise ValueError(
            Option("columns") + f" must name as many columns for the {roles[0]} as for the {roles[1]}, in one order."
        )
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
    filled_in = [value for value in written if value != ""]
    label_of = as_labels(filled_in if table.has_own_labels else present(filled_in, parts[0]), decimal)
    ordered = sorted(set(label_of.values()))
    if ordered and isinstance(ordered[0], str) and (groups := lookalikes(table, parts[0], ordered)):
        uses: Counter[str] = Counter()
        for codes, values in found:
            for value, count in zip(values, np.bincount(codes[codes >= 0], minlength=len(values)), strict=True):
                uses[label_of.get(value, "")] += count
        commonest = {label: max(group, key=uses.__getitem__) for group in groups for label in group}
        label_of = {value: commonest.get(label, label) for value, label in label_of.items()}
        ordered = sorted(set(label_of.values()))
    places = {label: place for place, label in enumerate(ordered)}
    positions = {value: places[label] for value, label in label_of.items()}
    narrow = np.min_scalar_type(-len(ordered) - 1)  # in a long log, the time goes into filling memory
    columns = [
        np.array([positions.get(value, -1) for value in values] + [-1], narrow)[codes] for codes, values in found
    ]
    return Labelled(pd.Index(ordered, dtype=object).infer_objects(), columns, positions)


def present(values: list[Any], role: str) -> list[Any]:
    """The values that are not missing. NA can be a name among words, but among numbers it is a gap."""
    marks = cells.MISSING_ACTION if role.startswith("action") else cells.MISSING
    others = [value for value in values if not (isinstance(value, str) and value.casefold() in marks)]
    if len(others) < len(values) and 2 * sum(bool(NUMBER.fullmatch(str(value))) for value in others) > len(others):
        return others
    return [value for value in values if value not in NEVER_LABELS]


def lookalikes(table: Table, role: str, labels: list[str]) -> list[list[str]]:
    """The groups of labels to merge, as they differ only in case, spaces or a full stop. Single letters often do."""
    if table.lookalikes == "keep" or (table.lookalikes is None and table.has_own_labels):
        return []
    spellings = defaultdict(list)
    for label in labels:
        spellings[plain_spelling(label)].append(label)
    groups = [group for plain, group in spellings.items() if len(plain) > 1 and len(group) > 1]
    if groups and table.lookalikes is None:
        raise ValueError(
            f"In {table.name}, column {table.headings[role]!r}, the labels {groups[0][0]!r} and {groups[0][1]!r} look "
            + Message("alike. If they are one, pass {}. ", Option("lookalikes", "merge"))
            + Message("If they are two, pass {}.", Option("lookalikes", "keep"))
        )
    return groups


def plain_spelling(label: str) -> str:
    """A label without case, extra spaces, a last full stop, or what does not show."""
    return " ".join(INVISIBLE.sub("", normalize("NFKC", label)).casefold().split()).rstrip(".")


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
