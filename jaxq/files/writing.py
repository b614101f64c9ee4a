"""Writing files so that a failure loses nothing, and so that a spreadsheet runs nothing."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def atomic_path(path: str | os.PathLike[str], scratch: str | None = None) -> Iterator[Path]:
    """A temporary path that takes the place of `path` once it is whole and on disk.

    A caller that is the only writer can fix the `scratch` part of its name, so that kills leave one stray file at most.
    """
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist. Create it first.")
    if target.exists() and not target.is_file():
        raise IsADirectoryError(f"Cannot write {path}: it is not a file. Give a file's name.")
    temporary = target.with_name(f".partial-{scratch or secrets.token_hex(4)}-{target.name}")
    try:
        yield temporary
        with temporary.open("r+b") as written:
            os.fsync(written.fileno())
        temporary.replace(target)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise OSError(
            error.errno, f"Cannot write {path}: {cause}. What it held is untouched. Make room, or use another folder."
        ) from error
    finally:
        temporary.unlink(missing_ok=True)


def write_csv(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write the columns of `frame`. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = [name for name, column in frame.items() if not pd.api.types.is_numeric_dtype(column)]
    safe = frame.copy(deep=False)
    for name in text:
        safe[name] = frame[name].astype("category").map(as_text, na_action="ignore")
    with atomic_path(path) as temporary:
        # Excel needs the byte-order mark to read UTF-8.
        safe.rename(columns=as_text).to_csv(temporary, index=False, encoding="utf-8-sig")


def as_text(label: Any) -> Any:
    return f"'{label}" if isinstance(label, str) and label.startswith(FORMULA_STARTS) else label


def from_text(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_STARTS) else cell
