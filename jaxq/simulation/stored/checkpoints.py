"""Saving a study's work as it goes, and taking it up again in a call with the same arguments."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ...common.messages import warn
from ...core.part import Stored
from ...io.checkpoints import locked, read_checkpoint, refusal, write_checkpoint
from ..records.work import Arrays, Misfit, Work
from ..study.fingerprints import Fingerprint, fingerprints_of, restored_fingerprints, stored_fingerprints
from ..study.study import OPTIONS, Study
from . import versions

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
