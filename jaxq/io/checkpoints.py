"""The checkpoint file: an npz archive with a JSON header and a version, which one process at a time may use."""

import errno
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from ..common.messages import warn
from ..common.writing import atomic_path

FORMAT, VERSION = "jaxq checkpoint", 3
# What flock answers on Lustre mounted without it, and on NFS with no lock service. 524 is Linux's ENOTSUPP.
NO_LOCKS = {errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP, 524}


def write_checkpoint(path: Path, header: dict[str, Any], arrays: dict[str, NDArray[Any]], *, has_lock: bool) -> None:
    text = json.dumps({"format": FORMAT, "version": VERSION} | header)
    with atomic_path(path, scratch="checkpoint" if has_lock else None) as temporary, temporary.open("wb") as file:
        np.savez(file, header=np.array(text), **arrays)  # type: ignore[arg-type]


def read_checkpoint(path: Path, header_only: bool = False) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            arrays = {name: stored[name] for name in (["header"] if header_only else stored)}
        header = json.loads(str(arrays.pop("header")))
        known, version = header["format"] == FORMAT, int(header["version"])
    except PermissionError:
        raise
    except Exception as error:  # a damaged archive can fail in any of zipfile's, NumPy's and JSON's ways
        raise refusal(path, "is damaged, or is not a jaxq checkpoint") from error
    if not known:
        raise refusal(path, "is not a jaxq checkpoint")
    if version > VERSION:
        raise refusal(path, f"has format version {version}, and this jaxq reads up to {VERSION}", "Upgrade jaxq")
    return header, arrays


def refusal(path: Path, cause: str, remedy: str = "Delete it to start again") -> ValueError:
    return ValueError(f"The checkpoint {path} {cause}. It is left as it is. {remedy}, or give another path.")


@contextmanager
def locked(path: str | os.PathLike[str]) -> Iterator[tuple[Path, bool]]:
    """The checkpoint's full path, and whether it could be locked against other processes.

    The system frees the lock of a process that is killed. A marker file in its place would outlive a killed job and
    block its restart on another host, so a file system without locks gets none.
    """
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir() or target.is_dir():
        raise FileNotFoundError(f"Cannot keep a checkpoint at {path}. Give a file's name, in a folder that exists.")
    lock = FileLock(target.with_name(f".{target.name}.lock"), fallback_to_soft=False)
    try:
        lock.acquire(blocking=False)
    except Timeout as error:
        raise ValueError(
            f"The checkpoint {path} is in use by another process. Wait for that one to end, or give another path."
        ) from error
    except OSError as error:
        if error.errno not in NO_LOCKS:
            raise
        warn(f"The file system of {target.parent} has no locks. Give each running process a checkpoint of its own.")
    try:
        yield target, lock.is_locked
    finally:
        lock.release()
