"""A table whose columns are named by role, and the limits on its size."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from ..common.messages import Message, as_column, warn
from .columns import Roles, simplified

MAX_BYTES, MAX_ROWS = 2**31, 5 * 10**7
HEADER_WITHIN = 50
ROW_NAMES = ("", "unnamed:0", "indexlevel0")  # the headings under which pandas and R save row numbers
SAVED_HEADER = re.compile(
    "state,action,reward,next_state,terminated,truncated(,unit)?(,count)?(,actions_in_state,actions_in_next_state)?"
)

T = TypeVar("T")


@dataclass(frozen=True)
class Table:
    """The columns that have a role, without blank rows.

    Attributes:
        cells: A column for each role. The index is the row number that the user sees: a file's first line is 1.
        headings: The user's name for each role's column.
        guessed: The roles that only a likely name gave to their columns.
        declined: The roles that the user said no column has.
        unused: The headings of the columns that have no role.
        name: What messages call the table.
        separator: Of a CSV file.
        saved: Whether it has just the headings and the types that `Log.save` writes.
        lookalikes: What to do with labels that differ only in case or spaces: "merge", "keep", or None to refuse.
    """

    cells: pd.DataFrame
    headings: dict[str, Any]
    guessed: frozenset[str]
    declined: frozenset[str]
    unused: list[Any]
    name: str
    separator: str | None = None
    saved: bool = False
    lookalikes: str | None = None

    @property
    def has_own_labels(self) -> bool:
        """Whether `Log.save` wrote the labels, so that they are as meant. Only a CSV file's layout proves that."""
        return self.saved and self.separator is not None

    def parts(self, role: str) -> list[str]:
        """The columns that play this role together."""
        return [part for part in self.cells if part.split()[0] == role]

    def take(self, rows: NDArray) -> "Table":
        return self if rows.dtype == bool and rows.all() else replace(self, cells=self.cells.iloc[rows])

    def refuse(self, role: str, position: int, remedy: str) -> NoReturn:
        """Raise an error that quotes one cell, and says where it is."""
        cell = self.cells[role].iloc[position]
        content = "is empty" if pd.isna(cell) is True or not str(cell).strip() else f"holds {str(cell)[:60]!r}"
        if content == "is empty" and self.cells[role].dtype.kind == "f":
            content += " or NaN"
        raise ValueError(
            f"{self.name}, row {self.cells.index[position]}, column {self.headings[role]!r} {content}. " + remedy
        )

    def refuse_any(self, role: str, faulty: ArrayLike, remedy: str) -> None:
        """Refuse the first row that is `faulty`, if there is one."""
        if np.any(faulty):
            self.refuse(role, int(np.argmax(faulty)), remedy)

    def optional(self, role: str, read: Callable[["Table", str], T]) -> T | None:
        """`read(self, role)`, or None if no column has the role. If only a guess gave it the role, errors say so."""
        if role not in self.cells:
            return None
        try:
            return read(self, role)
        except ValueError as error:
            if role not in self.guessed:
                raise
            raise ValueError(
                Message("{} If the column means something else, pass {}.", error, as_column(role, None))
            ) from None

    def give_up(self, role: str, reason: str) -> None:
        """Say that a column does not get the role that its heading suggests, since its cells belie it."""
        warn(f"The column {self.headings[role]!r} is not used as the {role}: {reason}")


def within_limit(size: int, limit: int, *, unit: str, name: str) -> None:
    if size > limit:
        raise ValueError(f"{name} has {size:,} {unit} or more, past the limit of {limit:,}. Use a part of it.")


def within_row_limit(rows: int, name: str) -> None:
    within_limit(rows, MAX_ROWS, unit="rows", name=name)


def from_frame(
    frame: pd.DataFrame, header: Sequence[Any], roles: Roles, *, name: str, separator: str | None = None
) -> Table:
    """`frame` numbers its columns by their positions in `header`. It may lack those with a heading but no role."""
    within_row_limit(len(frame), name)
    places = roles.places(header, name)
    headings = {role: header[place] for role, place in places.items()}
    guessed = frozenset(role for role in places if roles.is_guess(role, headings[role]))
    cells = frame[list(places.values())].set_axis(list(places), axis=1)
    if cells["action"].hasnans:  # a sheet can have its times or units filled in below the last row
        cells = cells.dropna(how="all", subset=list(set(places) - (guessed - {"state", "action", "cost"})))
    if cells.empty:
        raise ValueError(f"{name} has a header but no rows.")
    unused = [
        heading or f"number {place + 1}" if isinstance(heading, str) else heading
        for place, heading in enumerate(header)
        if place not in places.values()
        and not roles.is_declined(heading)
        and not (simplified(heading) in ROW_NAMES and (place == 0 or heading or is_blank(frame, place)))
    ]
    declined = frozenset(role for role, heading in roles.given.items() if heading is None)
    return Table(cells, headings, guessed, declined, unused, name, separator, saved=is_saved(header, cells))


def is_blank(frame: pd.DataFrame, place: int) -> bool:
    return place in frame and not frame[place].notna().any()


def is_saved(header: Sequence[Any], cells: pd.DataFrame) -> bool:
    """Whether a table is laid out as `Log.save` writes it. Its counts are floats, as a column of items seldom is."""
    if not SAVED_HEADER.fullmatch(",".join(map(str, header))) or not {"terminated", "truncated"} <= set(cells):
        return False
    flags = {str(cell) for role in ("terminated", "truncated") for cell in cells[role].head(HEADER_WITHIN)}
    return flags <= {"True", "False"} and ("count" not in cells or cells["count"].dtype.kind not in "iu")
