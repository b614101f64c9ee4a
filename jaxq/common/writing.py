"""Writing files so that a failure loses nothing, and so that a spreadsheet runs nothing."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def atomic_path(path: str | os.PathLike[str], scratch: str | None = None) -> Iterator[Path]:
    """A temporary path that takes the place of `path` once it is whole and on disk.

    Its name has a random part. A sole writer can give a fixed one as `scratch`, so that however often the process is
    killed, at most one stray file is left.
    """
    target = checked_target(path)
    temporary = partial_file(target, scratch)
    try:
        yield temporary
        with temporary.open("r+b") as written:
            os.fsync(written.fileno())
        temporary.replace(target)
        sync_folder(target.parent)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise OSError(
            error.errno, f"Cannot write {path}: {cause}. What it held is untouched. Make room, or use another folder."
        ) from error
    finally:
        temporary.unlink(missing_ok=True)


def sync_folder(folder: Path) -> None:
    """A rename outlives a power cut only once its folder is on disk. Not every system can be asked for that."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def checked_target(path: str | os.PathLike[str]) -> Path:
    target = Path(os.path.realpath(Path(path).expanduser()))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist. Create it first.")
    if target.exists() and not target.is_file():
        raise IsADirectoryError(f"Cannot write {path}: it is not a file. Give a file's name.")
    return target


def partial_file(target: Path, scratch: str | None = None) -> Path:
    return target.with_name(f".partial-{scratch or secrets.token_hex(4)}-{target.name}")


def require_writable(path: str | os.PathLike[str]) -> None:
    """Raise unless `atomic_path` could write here. It tries, since permissions alone do not tell."""
    trial = partial_file(checked_target(path))
    try:
        trial.touch(exist_ok=False)
    except OSError as error:
        raise OSError(error.errno, f"Cannot write {path}: {error.strerror}. Use another folder or name.") from error
    trial.unlink()


def write_csv(frame: "pd.DataFrame", path: str | os.PathLike[str]) -> None:
    """Write the columns of `frame`. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = [name for name, column in frame.items() if column.dtype.kind not in "biufc"]
    safe = frame.copy(deep=False)
    for name in text:
        safe[name] = frame[name].astype("category").map(as_text, na_action="ignore")
    with atomic_path(path) as temporary:
        # Excel needs the byte-order mark to read UTF-8.
        safe.rename(columns=as_text).to_csv(temporary, index=False, encoding="utf-8-sig")


def as_text(label: Any) -> Any:
    """With an apostrophe before text that a spreadsheet would take for a formula."""
    return f"'{label}" if isinstance(label, str) and label.startswith(FORMULA_STARTS) else label


def from_text(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_STARTS) else cell
