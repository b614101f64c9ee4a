"""Saving a study's work as it goes, and taking it up again in a call with the same arguments.

The file is an npz archive with a JSON header and a version, which one process at a time may use.
"""

import errno
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from ...common.messages import warn
from ...common.writing import atomic_path
from ...core.part import Stored
from ..records.work import Arrays, Misfit, Work
from ..study.fingerprints import Fingerprint, fingerprints_of, restored_fingerprints, stored_fingerprints
from ..study.study import OPTIONS, Study
from . import versions

FORMAT, VERSION = "jaxq checkpoint", 3
# What flock answers on Lustre mounted without it, and on NFS with no lock service. 524 is Linux's ENOTSUPP.
NO_LOCKS = {errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP, 524}
SECONDS_BETWEEN = 3.0
WORK_PER_SAVE = 30  # a slow save is repeated less often, so that saving takes about 3% of the time at most
DIGEST_LENGTH = 64


class Checkpoint:
    def __init__(self, path: Path, study: Study, engine: str, *, has_lock: bool) -> None:
        self.path, self.study, self.engine, self.has_lock = path, study, engine, has_lock
        self.arguments, self.prints = study.identity() | {"engine": engine}, fingerprints_of(study.code())
        if study.recording.is_limit and study.recording.target is not None:
            self.prints["target"] = Fingerprint(study.recording.target)  # type: ignore[arg-type]
        self.next_save = time.perf_counter() + SECONDS_BETWEEN

    @property
    def due(self) -> bool:
        return time.perf_counter() >= self.next_save

    def write(self, work: Work) -> None:
        stored = Stored({"arguments": self.arguments}, work.to_arrays()) | stored_fingerprints(self.prints)
        write_checkpoint(self.path, stored.settings, stored.arrays, has_lock=self.has_lock)

    def save(self, work: Work, paused: float | None = None) -> None:
        """A failure is only a warning: ending the run would lose the work since the last save."""
        started = paused or time.perf_counter()
        try:
            self.write(work)
        except OSError as error:
            warn(f"{error.strerror} The run carries on, and tries again.")
        now = time.perf_counter()
        self.next_save = now + max(SECONDS_BETWEEN, WORK_PER_SAVE * (now - started))

    def read(self) -> Work | None:
        if not self.path.exists():
            return None
        header, arrays = read_checkpoint(self.path)
        try:
            if differences := self.differences(header, arrays):
                cause = f"is from a call with other arguments: {', '.join(differences)}"
                raise refusal(self.path, cause, self.remedy(differences))
            if not versions.can_resume(self.study, header["version"], header["arguments"]):
                return Work()
            samples = {f"sampled_{name}" for name in header.get("fingerprints", ())}
            return versions.usable_work(self.study, {name: arrays[name] for name in arrays if name not in samples})
        except Misfit as error:
            raise refusal(self.path, f"is damaged: {error}") from error
        except (KeyError, TypeError) as error:
            raise refusal(self.path, "is damaged") from error

    def differences(self, header: dict[str, Any], arrays: Arrays) -> list[str]:
        """The arguments in which the stored call differs from this one."""
        study, changed = self.study, []
        ours, stored = versions.comparable(study, header["version"], header["arguments"])
        if header["version"] > 1:
            prints = restored_fingerprints(Stored(header, arrays))
            changed = [name for name, own in self.prints.items() if name not in prints or not prints[name].matches(own)]
            if "target" in prints and study.learner.is_same_target(prints["target"].samples, study.recording.target):
                # It was worked out then, and may be given now.
                ours, changed = ours | {"target": stored["target"]}, [name for name in changed if name != "target"]
        ours["engine"] = self.engine
        for name in ours | stored:
            absent = str(OPTIONS[name].default if name in OPTIONS else None)
            if (was := str(stored.get(name, absent))) != ours.get(name, absent) and name not in changed:
                changed.append(name if len(was) == DIGEST_LENGTH else f"{name} (was {was})")
        return changed

    def remedy(self, differences: list[str]) -> str:
        if differences == ["target"] and "target" in self.prints and self.study.rule.limit is None:
            return (
                "Earlier releases measured this rule's sup_error from q*. To go on with that, pass "
                "target=jaxq.solve(mdp).q. Otherwise delete it to start again"
            )
        return "Repeat that call"


def stored_engine(path: str | os.PathLike[str] | None) -> str | None:
    """The engine that wrote a checkpoint. One that cannot be read is reported when it is opened."""
    with suppress(ValueError, OSError, KeyError, TypeError):
        return read_checkpoint(Path(path).expanduser(), header_only=True)[0]["arguments"]["engine"] if path else None
    return None


@contextmanager
def opened(path: str | os.PathLike[str] | None, study: Study, engine: str) -> Iterator[Checkpoint | None]:
    if path is None:
        yield None
        return
    with locked(path) as (target, has_lock):
        yield Checkpoint(target, study, engine, has_lock=has_lock)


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
