"""A table from a CSV file. Labels are read as text, so that ids keep their zeros and NA is not missing."""

import codecs
import csv
import io
import re
import warnings
from contextlib import suppress
from dataclasses import replace
from itertools import islice, zip_longest
from typing import NamedTuple

import numpy as np
import pandas as pd

from . import tables
from .columns import Roles
from .numbers import NUMBERS
from .tables import HEADER_WITHIN, Table, from_frame

SEPARATORS = ",;\t| "
HEAD_BYTES = 2**20
BLOCK_BYTES = 2**23  # each block has a dictionary of labels of its own, so fewer are quicker to join


class Layout(NamedTuple):
    """How a file's rows are laid out, as its first lines show."""

    separator: str
    header: list[str]
    header_row: int  # from 1
    header_line: int  # the same, counting the line breaks inside quotes
    width: int  # a spreadsheet pads every row to its widest
    quoted: bool  # every heading is in quotes, and so is text below


def from_csv(content: bytes, roles: Roles, *, name: str, encoding: str, decimal: str | None) -> Table:
    try:
        if codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig"):
            content = content.decode(encoding).encode()
        layout = layout_of(content, roles, name)
        if len(content) > 2 * layout.width * tables.MAX_ROWS:  # only then can there be too many rows
            tables.within_row_limit(content.count(b"\n") - layout.header_line, name)
        if layout.quoted:
            content = without_missing_values(content, layout.separator)
        body = regular_rows(content, layout, roles.places(layout.header, name), decimal)
        if body is None:
            body = any_rows(content, layout)
        body.index = pd.RangeIndex(len(body)) + layout.header_row + 1
        for place in range(len(layout.header), layout.width):
            if (filled := body[place].notna()).any():
                raise csv.Error(f"row {filled.idxmax()} has more cells than the header's {len(layout.header)}")
    except UnicodeError as error:
        raise ValueError(
            f"{name} is not {encoding.removesuffix('-sig')} text. Save it as CSV UTF-8, or name its encoding, "
            'such as encoding="cp1252" or encoding="utf-16".'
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
        for number, (cells, _) in enumerate(rows[separator], start=1)
        if any(cells)
    }
    if not ranks:
        raise ValueError(f"{name} is empty. It needs a header and at least one row.")
    separator, number = max(ranks, key=lambda candidate: ranks[candidate])
    header, line = rows[separator][number - 1]
    below = [cells for cells, _ in rows[separator][number:] if any(cells)]
    width = max(map(len, [header, *below]))
    if has_row_names(header, below, separator, quoted=head.count('\n"') >= len(below)):
        header = ["", *header]
    while not header[-1]:
        header.pop()
    headings = separator.join(f'"{heading}"' for heading in header if heading)
    return Layout(separator, header, number, line, width, quoted='"' in head.partition(headings)[2])


def first_rows(head: str, separator: str) -> list[tuple[list[str], int]]:
    """The cells of each row, and the line on which it ends."""
    reader = csv.reader(io.StringIO(head, newline=""), delimiter=separator, skipinitialspace=True)
    rows = []
    with suppress(csv.Error):  # under the wrong separator a quote can stay open, and the cell outgrows csv's limit
        for cells in islice(reader, HEADER_WITHIN):
            rows.append(([cell.strip() for cell in cells], reader.line_num))
    return rows


def has_row_names(header: list[str], rows: list[list[str]], separator: str, *, quoted: bool) -> bool:
    """R's write.table starts each row with a name of its own, and gives that column no heading."""
    if not all(len(cells) == len(header) + 1 for cells in rows) or not any(cells[-1] for cells in rows):
        return False
    names = [cells[0] for cells in rows]
    # Between commas, one cell too many could also come of decimal commas.
    numbered = names == [str(number + 1) for number in range(len(rows))]
    return len(set(names)) == len(names) and (separator != "," or quoted or numbered)


def regular_rows(content: bytes, layout: Layout, places: dict[str, int], decimal: str | None) -> pd.DataFrame | None:
    """The columns that have a role or no heading, by pyarrow. None unless the rows are of one length and unspaced.

    pyarrow is ten times as fast as pandas. It would keep the quotes of a cell that follows a space, and would let an
    unclosed quote swallow the rest of the file.
    """
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    quoted = np.frombuffer(content, np.uint8)[: content.rfind(b'"') + 1]  # up to the last quote
    if sum(np.count_nonzero(quoted[i : i + HEAD_BYTES] == ord('"')) for i in range(0, len(quoted), HEAD_BYTES)) % 2:
        return None
    names = [str(place) for place in range(layout.width)]
    unnamed = [name for name, heading in zip_longest(names, layout.header) if not heading and name != "0"]
    text, labels = pa.large_string(), pa.dictionary(pa.int32(), pa.string())
    reading = arrow_csv.ReadOptions(skip_rows=layout.header_line, column_names=names, block_size=BLOCK_BYTES)
    quoted_cells = len(quoted) > HEAD_BYTES  # this is slower, and matters only at the end of a block
    parsing = arrow_csv.ParseOptions(
        delimiter=layout.separator, newlines_in_values=quoted_cells, ignore_empty_lines=False
    )
    # Numbers stay text where a point may be setting thousands apart, or where any of them is not plain.
    for number in (text,) if decimal == "," or layout.separator == ";" else (pa.float64(), text):
        types = dict.fromkeys(unnamed, text)
        types |= {str(place): number if role in NUMBERS else labels for role, place in places.items()}
        converting = arrow_csv.ConvertOptions(
            column_types=types, include_columns=list(types), null_values=[""], strings_can_be_null=True
        )
        with suppress(pa.ArrowInvalid):
            rows = arrow_csv.read_csv(pa.BufferReader(content), reading, parsing, converting)
            frame = rows.to_pandas(types_mapper={text: pd.StringDtype("pyarrow")}.get).rename(columns=int)
            return None if any(is_spaced(column) for _, column in frame.items()) else frame
    return None


def is_spaced(column: pd.Series) -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = pd.Series(column.cat.categories, dtype="string[pyarrow]")
    return isinstance(column.dtype, pd.StringDtype) and bool(column.str.startswith(" ").any())


def any_rows(content: bytes, layout: Layout) -> pd.DataFrame:
    """Every column as text, by pandas, which fills short rows and names the line of a fault."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", pd.errors.ParserWarning)
        return pd.read_csv(
            io.BytesIO(content),
            sep=layout.separator,
            names=range(layout.width),
            index_col=False,
            skiprows=layout.header_row,
            nrows=tables.MAX_ROWS + 1,
            dtype=object,
            skip_blank_lines=False,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=[""],
        )
