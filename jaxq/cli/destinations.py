"""Checks on where a command will write. They come before the work, so that a slip in a name loses nothing."""

import os
from itertools import combinations
from pathlib import Path

from ..common.writing import require_writable


def check_files(
    source: Path | None, output: Path | None, suffixes: tuple[str, ...], *, checkpoint: Path | None = None
) -> None:
    """The input, the output and the checkpoint must be different files, and the last two must be writable."""
    named = {"the input": source, "--output": output, "--checkpoint": checkpoint}
    files = [(role, path) for role, path in named.items() if path is not None]
    for (first_role, first), (role, path) in combinations(files, 2):
        if same_file(first, path):
            raise ValueError(f"{role} {path} is the same file as {first_role}, which would be lost. Give another name.")
    if output is not None and output.suffix.lower() not in suffixes:
        raise ValueError(f"Cannot write {output}. Give a name that ends in {' or '.join(suffixes)}.")
    for path in filter(None, (output, checkpoint)):
        require_writable(path)


def same_file(*paths: Path) -> bool:
    first, second = (Path(os.path.realpath(path.expanduser())) for path in paths)
    return first == second or (first.exists() and second.exists() and first.samefile(second))


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        require_writable(folder / "report.html")
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise OSError(f"Cannot write to {folder}: {cause}. Give --output a folder that can be written to.") from error
