"""Saving a study's work as it goes, and taking it up again in a call with the same arguments."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ..common.messages import warn
from ..io.checkpoints import locked, read_checkpoint, refusal, write_checkpoint
from . import fingerprints, version_1, version_2
from .identity import LOG_EPISODES, identity
from .study import Study
from .targets import same_target
from .work import Arrays, Misfit, Work

SECONDS_BETWEEN = 3.0
WORK_PER_SAVE = 30  # a slow save is repeated less often, so that saving takes about 3% of the time at most
DIGEST_LENGTH = 64


class Checkpoint:
    def __init__(self, path: Path, study: Study, engine: str, *, has_lock: bool) -> None:
        self.path, self.study, self.engine, self.has_lock = path, study, engine, has_lock
        self.arguments, self.prints = identity(study)
        self.next_save = time.perf_counter() + SECONDS_BETWEEN

    @property
    def due(self) -> bool:
        return time.perf_counter() >= self.next_save

    def write(self, work: Work) -> None:
        prints, samples = fingerprints.to_stored(self.prints)
        header = {"arguments": self.arguments | {"engine": self.engine}, "fingerprints": prints}
        write_checkpoint(self.path, header, work.to_arrays() | samples, has_lock=self.has_lock)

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
            if header["version"] <= 2 and (
                version_2.reads_log_episodes(self.study) or version_2.summed_copies(self.study)
            ):
                return Work()
            if header["version"] == 1:
                if not version_1.has_the_target(self.study, header["arguments"]):
                    return Work()
                return Work.from_arrays(self.study, version_1.usable_work(self.study, arrays))
            samples = {f"sampled_{name}" for name in header["fingerprints"]}
            return Work.from_arrays(self.study, {name: arrays[name] for name in arrays if name not in samples})
        except Misfit as error:
            raise refusal(self.path, f"is damaged: {error}") from error
        except (KeyError, TypeError) as error:
            raise refusal(self.path, "is damaged") from error

    def differences(self, header: dict[str, Any], arrays: Arrays) -> list[str]:
        ours, stored = self.arguments, header["arguments"]
        changed = []
        if header["version"] == 1:
            ours, stored = version_1.checkpoint_arguments(self.study, stored)
        else:
            prints = fingerprints.from_stored(header["fingerprints"], arrays)
            changed = [name for name, own in self.prints.items() if name not in prints or not prints[name].matches(own)]
            if "target" in prints and same_target(self.study, prints["target"].samples, self.study.target):
                # It was worked out then, and may be given now.
                ours, changed = ours | {"target": stored["target"]}, [name for name in changed if name != "target"]
            if LOG_EPISODES not in stored:
                ours = {name: value for name, value in ours.items() if name != LOG_EPISODES}
        for name, value in (ours | {"engine": self.engine}).items():
            if (was := str(stored.get(name))) != value and name not in changed:
                changed.append(name if len(was) == DIGEST_LENGTH else f"{name} (was {was})")
        return changed

    def remedy(self, differences: list[str]) -> str:
        if differences == ["target"] and "target" in self.prints and self.study.rule.traits.limit is None:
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
