"""Storing a finished run, which must outlive a disk that has filled since it began."""

import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jaxq import Result


def store(result: "Result", output: Path) -> None:
    """If `output` cannot be written, the error says where the result is instead."""
    write = result.to_csv if output.suffix.lower() == ".csv" else result.save
    try:
        write(output)
    except OSError as error:
        cause = f"Cannot write {output}: {os.strerror(error.errno) if error.errno else error}."
        if kept := written_elsewhere(write, output.name):
            raise OSError(f"{cause} The finished run is kept in {kept} instead. Move it from there.") from error
        raise OSError(
            f"{cause} The home, temporary and current folders cannot take it either. Make room, and run the command "
            "again. It carries on from its --checkpoint, if it has one."
        ) from error


def written_elsewhere(write: Callable[[Path], None], name: str) -> Path | None:
    # The home folder comes first, since a cluster may empty the temporary one when the job ends.
    for parent in (Path.home, tempfile.gettempdir, Path.cwd):
        with suppress(OSError, RuntimeError):  # the latter if there is no home
            folder = Path(tempfile.mkdtemp(prefix="jaxq-", dir=parent()))
            with suppress(OSError):
                write(folder / name)
                return folder / name
            folder.rmdir()
    return None
