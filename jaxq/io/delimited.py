"""A table from a CSV file. Cells are read as text, so that ids keep their zeros and NA is not missing."""

import codecs
import csv
import io
import re
import warnings
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import pandas as pd
import pyarrow as pa

from ..common.messages import Message, Option
from . import tables
from .columns import Roles
from .tables import HEADER_WITHIN, Table, from_frame

SEPARATORS = ",;\t| "
HEAD_BYTES = 2**20


class Layout(NamedTuple):
    """How a file's rows are laid out, as its first lines show."""

    separator: str
    header: list[str]
    header_row: int  # from 1
    width: int  # a spreadsheet pads every row to its widest
    quoted: bool  # every heading is in quotes, and so is text below


def from_csv(content: bytes, roles: Roles, *, name: str, encoding: str) -> Table:
    try:
        if codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig"):
            content = content.decode(encoding).encode()
        layout = layout_of(content, roles, name)
        if len(content) > 2 * layout.width * tables.MAX_ROWS:  # only then can there be too many rows
            tables.within_row_limit(content.count(b"\n") - layout.header_row, name)
        if layout.quoted:
            content = without_missing_values(content, layout.separator)
        body = rows_below_header(content, layout)
        for place in range(len(layout.header), layout.width):
            if (filled := body[place].notna()).any():
                raise csv.Error(f"row {filled.idxmax()} has more cells than the header's {len(layout.header)}")
    except UnicodeError as error:
        raise ValueError(
            f"{name} is not {encoding.removesuffix('-sig')} text. Save it as CSV UTF-8, or name its encoding, "
            + Message("such as {} or {}.", Option("encoding", "cp1252"), Option("encoding", "utf-16"))
        ) from error
    except (csv.Error, pd.errors.ParserError, pd.errors.ParserWarning) as error:
        raise ValueError(
            f"The rows of {name} do not fit its header ({str(error).strip()}). Look for an unclosed quote, or for "
            "separators or decimal commas inside cells that are not quoted."
        ) from error
    table = from_frame(body, layout.header, roles, name=name, separator=layout.separator)
    # Text has no types, but `Log.save` starts with a byte-order mark, which pandas does not.
    return replace(table, saved=table.saved and content.startswith(codecs.BOM_UTF8))


def without_missing_values(content: bytes, separator: str) -> bytes:
    """R quotes all text, so its NA without quotes is a missing value. That becomes an empty cell."""
    edge = re.escape(separator).encode() + rb"\r\n"
    bare = rb"NA(?<![^%s]NA)(?![^%s])" % (edge, edge)
    if not re.search(bare, content):
        return content
    return re.sub(rb'("[^"]*")|' + bare, lambda found: found[1] or b'""', content)


def layout_of(content: bytes, roles: Roles, name: str) -> Layout:
    """The header is the first row that names the most columns, and that settles the separator too."""
    head = codecs.getincrementaldecoder("utf-8-sig")().decode(content[:HEAD_BYTES])
    rows = {separator: first_rows(head, separator) for separator in SEPARATORS}
    ranks = {
        (separator, number): (roles.matches(cells), -number, separator != " ", sum(map(bool, cells)))
        for separator in SEPARATORS
        for number, cells in enumerate(rows[separator], start=1)
        if any(cells)
    }
    if not ranks:
        raise ValueError(f"{name} is empty. It needs a header and at least one row.")
    separator, number = max(ranks, key=lambda candidate: ranks[candidate])
    header = rows[separator][number - 1]
    below = [cells for cells in rows[separator][number:] if any(cells)]
    width = max(map(len, rows[separator]))
    if has_row_names(header, below, separator, quoted=head.count('\n"') >= len(below)):
        header = ["", *header]
    while not header[-1]:
        header.pop()
    headings = separator.join(f'"{heading}"' for heading in header if heading)
    return Layout(separator, header, number, width, quoted='"' in head.partition(headings)[2])


def first_rows(head: str, separator: str) -> list[list[str]]:
    reader = csv.reader(io.StringIO(head, newline=""), delimiter=separator, skipinitialspace=True)
    rows = []
    with suppress(csv.Error):  # under the wrong separator a quote can stay open, and the cell outgrows csv's limit
        for cells in islice(reader, HEADER_WITHIN):
            rows.append([cell.strip() for cell in cells])
    return rows


def has_row_names(header: list[str], rows: list[list[str]], separator: str, *, quoted: bool) -> bool:
    """R's write.table starts each row with a name of its own, and gives that column no heading."""
    if not all(len(cells) == len(header) + 1 for cells in rows) or not any(cells[-1] for cells in rows):
        return False
    names = [cells[0] for cells in rows]
    # Between commas, one cell too many could also come of decimal commas.
    numbered = names == [str(number + 1) for number in range(len(rows))]
    return len(set(names)) == len(names) and (separator != "," or quoted or numbered)


def rows_below_header(content: bytes, layout: Layout) -> pd.DataFrame:
    """Every column as text, with short rows filled by empty cells. The index is the row's number in the file."""
    with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
        rows = pd.read_csv(
            io.BytesIO(content),
            sep=layout.separator,
            names=range(layout.width),
            index_col=False,
            nrows=layout.header_row + tables.MAX_ROWS + 1,
            dtype=pd.ArrowDtype(pa.large_string()),  # pandas fills this type without a Python object for each cell
            skip_blank_lines=False,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=[""],
        )
    # The header is cut off here, since skiprows can lose a cell or a row where lines end in a carriage return alone.
    return rows.set_axis(pd.RangeIndex(1, len(rows) + 1)).iloc[layout.header_row :]
