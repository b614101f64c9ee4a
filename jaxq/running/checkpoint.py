"""Checkpoints: an npz file of the work so far, with a header that says which study it belongs to."""

import json
import os
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from ..files.writing import atomic_path
from ..recording.work import Work
from ..studies.identity import identity
from ..studies.study import Study

FORMAT, VERSION = "jaxq checkpoint", 1
SECONDS_BETWEEN = 3.0
WORK_PER_SAVE = 30  # a slow save is repeated less often, so that saving takes about 3% of the time at most


class Checkpoint:
    def __init__(self, path: Path, study: Study, engine: str) -> None:
        self.path, self.study = path, study
        self.arguments = identity(study) | {"engine": engine}
        self.next_save = time.perf_counter() + SECONDS_BETWEEN

    @property
    def due(self) -> bool:
        return time.perf_counter() >= self.next_save

    def write(self, work: Work) -> None:
        header = json.dumps({"format": FORMAT, "version": VERSION, "arguments": self.arguments})
        with atomic_path(self.path, scratch="checkpoint") as temporary, temporary.open("wb") as file:
            np.savez(file, header=np.array(header), **work.to_arrays())  # type: ignore[arg-type]

    def save(self, work: Work, paused: float | None = None) -> None:
        """A failure is only a warning: ending the run would lose the work since the last save."""
        started = paused or time.perf_counter()
        try:
            self.write(work)
        except OSError as error:
            warnings.warn(f"{error.strerror} The run carries on, and tries again.", stacklevel=2)
        now = time.perf_counter()
        self.next_save = now + max(SECONDS_BETWEEN, WORK_PER_SAVE * (now - started))

    def read(self) -> Work | None:
        if not self.path.exists():
            return None
        try:
            with self.path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
                arrays = dict(stored)
            header = json.loads(str(arrays.pop("header")))
            known, version = header["format"] == FORMAT, int(header["version"])
            work = Work.from_arrays(arrays) if version <= VERSION else Work()
        except PermissionError:
            raise
        except Exception as error:  # a damaged archive can fail in any of zipfile's, NumPy's and JSON's ways
            raise self.refusal("is damaged, or is not a jaxq checkpoint") from error
        if version > VERSION:
            raise self.refusal(f"has format version {version}, and this jaxq reads up to {VERSION}", "Upgrade jaxq")
        if differences := self.differences(header.get("arguments", {})):
            raise self.refusal(f"is from a call with other arguments: {differences}", "Repeat that call")
        if not known or not work.fits(self.study):
            raise self.refusal("is damaged")
        return work

    def differences(self, stored: dict[str, str]) -> str:
        changed = {name: str(stored.get(name)) for name, value in self.arguments.items() if stored.get(name) != value}
        return ", ".join(name if len(value) == 64 else f"{name} (was {value})" for name, value in changed.items())

    def refusal(self, cause: str, remedy: str = "Delete it to start again") -> ValueError:
        return ValueError(f"The checkpoint {self.path} {cause}. It is left as it is. {remedy}, or give another path.")


@contextmanager
def opened(path: str | os.PathLike[str] | None, study: Study, engine: str) -> Iterator[Checkpoint | None]:
    """The checkpoint, locked against other processes. The system frees the lock of one that is killed."""
    if path is None:
        yield None
        return
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir() or target.is_dir():
        raise FileNotFoundError(f"Cannot keep a checkpoint at {path}. Give a file's name, in a folder that exists.")
    try:
        lock = FileLock(target.with_name(f".{target.name}.lock")).acquire(blocking=False)
    except Timeout as error:
        raise ValueError(
            f"The checkpoint {path} is in use by another process. Wait for that one to end, or give another path."
        ) from error
    with lock:
        yield Checkpoint(target, study, engine)
