"""The part of a study that says which runs it has."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...common.digests import digest
from ...common.machine import RECORD_LESS, require_memory
from ...core.part import Arguments, Part, Stored
from ...problems import checks
from ...problems.checks import is_list, whole

MAX_RUN = 2**32 - 1


@dataclass(frozen=True, eq=False)
class Runs(Part):
    listed: range | NDArray[np.uint32]  # consecutive numbers are a range, so that asking for many takes no memory

    @staticmethod
    def given(runs: ArrayLike | range) -> "Runs":
        """From a count, or a list of run numbers."""
        if not is_list(runs):
            return Runs(range(whole(runs, "runs", least=1, most=MAX_RUN + 1)))
        if isinstance(runs, range) and runs.step == 1 and 0 <= runs.start < runs.stop <= MAX_RUN + 1:
            return Runs(runs)
        if isinstance(runs, range):
            require_memory(64 * len(runs), f"A list of {len(runs):,} runs", "Give runs as a count.")
        numbers = checks.codes(runs, MAX_RUN + 1, "runs")
        if numbers.ndim != 1 or not numbers.size or len(np.unique(numbers)) < numbers.size:
            raise ValueError("runs must be a count, or a list of run numbers that names each run once.")
        is_consecutive = (np.diff(numbers) == 1).all()
        return Runs(range(int(numbers[0]), int(numbers[-1]) + 1) if is_consecutive else numbers.astype(np.uint32))

    def __len__(self) -> int:
        return len(self.listed)

    def __getitem__(self, some: slice) -> "Runs":
        return Runs(self.listed[some])

    @property
    def numbers(self) -> NDArray[np.uint32]:
        listed = self.listed
        return np.arange(listed.start, listed.stop, dtype=np.uint32) if isinstance(listed, range) else listed

    @property
    def labels(self) -> NDArray[np.int64]:
        return self.numbers.astype(np.int64)

    def grown(self, total: int) -> "Runs":
        """These runs, and then those that follow the highest, up to `total` in all."""
        listed = self.listed
        following = listed.stop if isinstance(listed, range) else int(listed.max()) + 1
        more = whole(total, "runs, the new total,", least=len(self), most=len(self) + MAX_RUN + 1 - following) - len(
            self
        )
        if isinstance(listed, range):
            return Runs(range(listed.start, following + more))
        require_memory(64 * more, f"Recording {more:,} more runs", RECORD_LESS)
        return Runs(np.append(listed, np.arange(following, following + more, dtype=np.uint32)))

    def arguments(self, changes: Arguments) -> Arguments:
        return {"runs": self.listed}

    def identity(self, steps: int) -> dict[str, str]:
        return {"runs": digest(Runs.given(self.listed).listed)}

    def stored(self) -> Stored:
        if isinstance(self.listed, range):
            return Stored({"runs": [self.listed.start, self.listed.stop]})
        return Stored({"runs": None}, {"runs": self.listed})

    @staticmethod
    def restored(stored: Stored) -> "Runs":
        return Runs.given(stored.arrays["runs"] if "runs" in stored.arrays else range(*stored.settings["runs"]))
