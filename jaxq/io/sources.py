"""From a path or a DataFrame to a table, by the reader for its kind of file, which may be compressed."""

import io
import lzma
import os
import tarfile
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any, TypeAlias

import pandas as pd
from pandas.io.common import get_handle, infer_compression

from ..common.messages import Message, Option, Worded, as_column, some, warn
from . import arrow
from .columns import Roles
from .delimited import from_csv
from .tables import HEADER_WITHIN, MAX_BYTES, Table, from_frame, within_limit, within_row_limit

UTF8 = "utf-8-sig"
PARQUET, FEATHER, WORKBOOK = "a Parquet file", "a Feather file", "an Excel workbook"
KINDS_BY_SUFFIX = {
    ".parquet": PARQUET,
    ".pq": PARQUET,
    ".xlsx": WORKBOOK,
    ".ods": "an OpenDocument spreadsheet",
    ".numbers": "a Numbers spreadsheet",
    ".npz": "an archive of NumPy arrays",
    ".json": "a JSON file",
    ".jsonl": "a JSON file",
    ".rds": "an R data file",
    ".rdata": "an R data file",
    ".dta": "a Stata file",
    ".sav": "an SPSS file",
    ".sas7bdat": "a SAS file",
    ".mat": "a MATLAB file",
}
KINDS_BY_FIRST_BYTES = {
    b"PAR1\x15": PARQUET,
    b"ARROW1\0": FEATHER,
    b"PK\x03\x04": WORKBOOK,  # a zip archive, which most often is one
    b"\xd0\xcf\x11\xe0": "an Excel workbook that has a password or the old format .xls",
    b"\x1f\x8b": "compressed by gzip, under a name that does not end in .gz",
    b"\x89HDF": "an HDF5 or netCDF file",
    b"\x93NUMPY": "a NumPy array",
    b"SQLite format": "an SQLite database",
    b"%PDF": "a PDF document",
    b"\x80": "a pickle, which jaxq never loads",
}
MAGIC_NUMBERS = {"gzip": b"\x1f\x8b", "bz2": b"BZh", "xz": b"\xfd7zXZ", "zip": b"PK", "zstd": b"\x28\xb5\x2f\xfd"}

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame


def checked_file(source: str | os.PathLike[str]) -> Path:
    path = Path(source).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {source}. Check the name and the folder.")
    within_limit(path.stat().st_size, MAX_BYTES, unit="bytes", name=path.name)
    return path


def warn_unused(source: str, **given: Any) -> None:
    """Warn of each option that is not None, and that a `source` such as "a DataFrame" has no use for."""
    for name, value in given.items():
        if value is not None:
            warn(Option(name) + f" is not used for {source}. Leave it out.")


def other_than_utf8(encoding: str) -> str | None:
    return None if encoding in (UTF8, "utf-8") else encoding


def read_table(source: Source, roles: Roles, *, encoding: str, lookalikes: str | None) -> Table:
    if lookalikes not in (None, "merge", "keep"):
        raise ValueError(Option("lookalikes") + f' is {lookalikes!r}. Give "merge" or "keep".')
    if isinstance(source, pd.DataFrame):
        warn_unused("a DataFrame", encoding=other_than_utf8(encoding))
        table = from_headed_frame(source, roles, "DataFrame")
    elif isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if path.is_dir():
            warn_unused("a folder of Parquet files", encoding=other_than_utf8(encoding))
            table = arrow.from_folder(path, roles)
        else:
            table = from_file(checked_file(source), roles, encoding=encoding)
    else:
        raise TypeError(f"Give a file's path or a pandas DataFrame, not {type(source).__name__}.")
    return replace(table, lookalikes=lookalikes)


def warn_of_unused_columns(table: Table, roles: Roles) -> None:
    if table.unused:
        warn(
            f"{table.name} has columns that are not used: {', '.join(map(repr, table.unused))}. If one matters, "
            + Message(
                "give it a role with {}. The optional roles are {}.", as_column("ROLE"), ", ".join(roles.optional)
            )
        )


def from_file(path: Path, roles: Roles, *, encoding: str) -> Table:
    if is_misnamed(path):
        found = kind_of(path, path.read_bytes(), encoding) or "plain text"
        raise ValueError(f"{path.name} is {found}, and not the compressed file that {path.suffix} means. Rename it.")
    content = unpacked(path)
    kind = kind_of(path, content, encoding)
    if kind is None:
        return from_csv(content, roles, name=path.name, encoding=encoding)
    if kind not in (PARQUET, FEATHER, WORKBOOK):
        raise ValueError(
            f"{path.name} is {kind}. Save it as CSV UTF-8, Parquet or xlsx" + Worded(", or pass a DataFrame.", ".")
        )
    warn_unused(kind, encoding=other_than_utf8(encoding))
    if kind == WORKBOOK:
        return from_workbook(content, roles, path.name)
    return (arrow.from_parquet if kind == PARQUET else arrow.from_feather)(content, roles, path.name)


def kind_of(path: Path, content: bytes, encoding: str) -> str | None:
    """What the file is, or None for text."""
    if path.suffix.lower() in KINDS_BY_SUFFIX:
        return KINDS_BY_SUFFIX[path.suffix.lower()]
    for first_bytes, kind in KINDS_BY_FIRST_BYTES.items():
        if content.startswith(first_bytes) and not (first_bytes == b"\x80" and other_than_utf8(encoding)):
            return kind
    wide_text = other_than_utf8(encoding) or content.startswith((b"\xff\xfe", b"\xfe\xff"))
    return "a binary file, not a table of text" if content[:4096].count(0) > 1 and not wide_text else None


def from_headed_frame(frame: pd.DataFrame, roles: Roles, name: str) -> Table:
    within_row_limit(len(frame), name)
    levels = [level for level in frame.index.names if level and level in roles.given.values() and level not in frame]
    frame = frame.assign(**{level: frame.index.get_level_values(level) for level in levels}) if levels else frame
    return from_frame(frame.set_axis(range(frame.shape[1]), axis=1), list(frame.columns), roles, name=name)


def from_workbook(content: bytes, roles: Roles, name: str) -> Table:
    """The table under the row, of any sheet, that names the most columns."""
    sheets = sheets_of(content, name)
    matches = {
        (title, row): roles.matches(list(cells))
        for title, sheet in sheets.items()
        for row, cells in enumerate(sheet.head(HEADER_WITHIN).to_numpy(na_value=""))
        if any(cells)
    }
    if not matches:
        raise ValueError(f"{name} is empty. It needs a header and at least one row.")
    title, row = best = max(matches, key=lambda place: matches[place])
    rivals = dict.fromkeys(repr(title) for (title, _), count in matches.items() if count == matches[best])
    if len(rivals) > 1 and matches[best] >= len(roles.required):
        raise ValueError(
            f"The sheets {some(rivals)} of {name} could each be the table. Save the one that you mean by itself."
        )
    sheet = sheets[title].set_axis(pd.RangeIndex(1, len(sheets[title]) + 1))
    header = [str(heading).strip() for heading in sheet.iloc[row].to_numpy(na_value="")]
    return from_frame(sheet.iloc[row + 1 :].infer_objects(), header, roles, name=name)


def sheets_of(content: bytes, name: str) -> dict[str, pd.DataFrame]:
    damaged = ValueError(f"{name} is damaged, or is not {WORKBOOK}. Save it again as xlsx or CSV UTF-8.")
    try:
        size = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist())
    except zipfile.BadZipFile as error:
        raise damaged from error
    within_limit(size, MAX_BYTES, unit="unpacked bytes", name=name)
    options = {"header": None, "dtype": object, "keep_default_na": False, "na_values": [""]}
    try:
        return dict(pd.read_excel(io.BytesIO(content), sheet_name=None, engine="openpyxl", **options))
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # openpyxl reports damage as errors of many types
        raise damaged from error


def is_misnamed(path: Path) -> bool:
    """Whether the name ends in .gz, .zip or the like, though the file was not packed in that way."""
    expected = MAGIC_NUMBERS.get(infer_compression(path, "infer") or "", b"")
    with path.open("rb") as file:
        return file.read(len(expected)) != expected


def unpacked(path: Path) -> bytes:
    """The file's bytes, unpacked as the end of its name says."""
    try:
        content = first_bytes(path, MAX_BYTES + 1)
    except (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError) as error:
        if isinstance(error, OSError) and error.errno:  # the system's fault, and not the content's
            raise
        raise ValueError(f"{path.name} is damaged, and cannot be unpacked ({error}). Copy it again.") from error
    except RuntimeError as error:  # a password, or a method that Python lacks
        raise ValueError(f"{path.name} cannot be unpacked ({error}). Unpack it yourself first.") from error
    within_limit(len(content), MAX_BYTES, unit="unpacked bytes", name=path.name)
    return content


def first_bytes(path: Path, count: int) -> bytes:
    method = infer_compression(path, "infer")
    if method == "zip":
        with zipfile.ZipFile(path) as archive:
            return archive.open(only_file([m.filename for m in archive.infolist() if not m.is_dir()], path)).read(count)
    if method == "tar":
        with tarfile.open(path) as tar:
            member = tar.extractfile(only_file([member.name for member in tar if member.isfile()], path))
            return member.read(count) if member else b""
    with get_handle(path, "rb", compression=method, is_text=False) as opened:
        return bytes(opened.handle.read(count))


def only_file(names: list[str], archive: Path) -> str:
    """macOS adds hidden files to an archive, such as .DS_Store and __MACOSX/._log.csv, and those do not count."""
    files = [name for name in names if not PurePosixPath(name).name.startswith(".")]
    if len(files) != 1:
        held = some(map(repr, files)) or "no file"
        raise ValueError(f"{archive.name} holds {held}, and a table is one file. Unpack it, and give that file.")
    return files[0]
