"""A table from CSV, Parquet or a DataFrame, with its columns named by role."""

import csv
import os
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, TypeAlias

import pandas as pd

from .columns import Roles

MAX_BYTES, MAX_ROWS = 2**31, 5 * 10**7
HEADER_WITHIN, MAX_COLUMNS = 50, 1000
SEPARATORS = ",;\t|"

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame


@dataclass(frozen=True)
class Table:
    """`cells` has no blank rows. Its index is the row number that the user sees: a file's first line is 1."""

    cells: pd.DataFrame
    headings: dict[str, Any]
    name: str
    separator: str | None = None

    def refuse(self, role: str, position: int, remedy: str) -> NoReturn:
        cell = self.cells[role].iloc[position]
        content = "is empty" if pd.isna(cell) or not str(cell).strip() else f"holds {str(cell)[:60]!r}"
        raise ValueError(
            f"{self.name}, row {self.cells.index[position]}, column {self.headings[role]!r} {content}. {remedy}"
        )


def checked_file(source: str | os.PathLike[str]) -> Path:
    path = Path(source).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {source}. Check the name and the folder.")
    within_limit(path.stat().st_size, MAX_BYTES, "bytes", path.name)
    return path


def within_limit(size: int, limit: int, unit: str, name: str) -> None:
    if size > limit:
        raise ValueError(f"{name} has {size:,} {unit} or more, past the limit of {limit:,}. Use a part of it.")


def read_table(source: Source, roles: Roles, encoding: str) -> Table:
    if isinstance(source, pd.DataFrame):
        return from_frame(source, roles, "DataFrame")
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"Give a file's path or a pandas DataFrame, not {type(source).__name__}.")
    path = checked_file(source)
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers", ".pkl", ".pickle", ".npy", ".json"):
        raise ValueError(f"{path.name} is not a CSV or Parquet file. Save it as CSV UTF-8, or pass a DataFrame.")
    if path.suffix.lower() in (".parquet", ".pq"):
        return from_parquet(path, roles)
    try:
        return from_csv(path, roles, encoding)
    except UnicodeError as error:
        raise ValueError(
            f"{path.name} is not {encoding.removesuffix('-sig')} text. Save it as CSV UTF-8, or name its encoding, "
            'such as encoding="cp1252" or encoding="utf-16".'
        ) from error
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        raise ValueError(
            f"The rows of {path.name} do not fit its header ({str(error).strip()}). Look for an unclosed quote, or for "
            "separators or decimal commas inside cells that are not quoted."
        ) from error


def from_frame(frame: pd.DataFrame, roles: Roles, name: str) -> Table:
    within_limit(len(frame), MAX_ROWS, "rows", name)
    header = list(frame.columns)
    return chosen_columns(frame, header, roles.places(header, name), name, None)


def from_parquet(path: Path, roles: Roles) -> Table:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        within_limit(pq.read_metadata(path).num_rows, MAX_ROWS, "rows", path.name)
        frame = pq.read_table(path).to_pandas(ignore_metadata=True, integer_object_nulls=True)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{path.name} is damaged, or is not a Parquet file. Export it again.") from error
    return from_frame(frame.set_axis(pd.RangeIndex(1, len(frame) + 1)), roles, path.name)


def from_csv(path: Path, roles: Roles, encoding: str) -> Table:
    """Cells are read as text, so that ids keep their zeros and a label such as NA is not missing."""

    def rows(separator: str, width: int, **options: Any) -> pd.DataFrame:
        with warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)
            return pd.read_csv(
                path,
                sep=separator,
                encoding=encoding,
                names=range(width),
                index_col=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                keep_default_na=False,
                na_values=[""],
                **options,
            )

    def lines(separator: str) -> list[tuple[int, int, str, list[str]]]:
        try:
            head = rows(separator, MAX_COLUMNS, nrows=HEADER_WITHIN, dtype=object).fillna("").to_numpy()
        except pd.errors.ParserError:
            head = (
                rows(separator, MAX_COLUMNS, nrows=HEADER_WITHIN, dtype=object, quoting=csv.QUOTE_NONE)
                .fillna("")
                .to_numpy()
            )
        width = len(head.T) - int((head != "").any(0)[::-1].argmax()) if len(head) else 0
        return [
            (roles.matches(cells[:width]), -i, separator, [c.strip() for c in cells[:width]])
            for i, cells in enumerate(head)
        ]

    # The header is the first line that names the most columns, and that settles the separator too.
    candidates = [line for separator in SEPARATORS for line in lines(separator) if any(line[3])]
    if not candidates:
        raise ValueError(f"{path.name} is empty. It needs a header and at least one row.")
    _, above, separator, header = max(candidates, key=lambda line: (*line[:2], sum(map(bool, line[3]))))
    while not header[-1]:
        header.pop()
    places = roles.places(header, path.name)
    # A spreadsheet pads every line to its widest, and a line's separators count whether or not cells follow.
    padded = rows("\x1f", 1, nrows=HEADER_WITHIN, dtype=object, quoting=csv.QUOTE_NONE)[0].fillna("")
    width = max(len(header), 1 + max(line.count(separator) for line in padded))
    body = rows(separator, width, skiprows=1 - above, nrows=MAX_ROWS + 1, dtype=object)
    within_limit(len(body), MAX_ROWS, "rows", path.name)
    body.index = pd.RangeIndex(2 - above, 2 - above + len(body))
    for row in body.index[body.iloc[:, len(header) :].notna().any(axis=1)][:1]:
        raise pd.errors.ParserError(f"row {row} has more cells than the header's {len(header)}")
    return chosen_columns(body, header, places, path.name, separator)


def chosen_columns(
    frame: pd.DataFrame, header: list[Any], places: dict[str, int], name: str, separator: str | None
) -> Table:
    cells = frame.iloc[:, list(places.values())].set_axis(list(places), axis=1).dropna(how="all")
    if cells.empty:
        raise ValueError(f"{name} has a header but no rows.")
    return Table(cells, {role: header[place] for role, place in places.items()}, name, separator)
