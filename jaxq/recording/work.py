"""How far a study has got. Results, checkpoints and interruptions all hold this."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ..studies.study import Study
from .sums import Arrays, fresh_state, tables, templates
from .totals import add_runs


@dataclass
class Work:
    """The first `folded` runs live on in `totals` alone. The next ones have a `state`, and have `reached` a step."""

    state: Arrays = field(default_factory=dict)
    reached: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))
    folded: int = 0
    totals: Arrays = field(default_factory=dict)

    @property
    def begun(self) -> int:
        return self.folded + len(self.reached)

    def begin(self, study: Study, count: int) -> None:
        """Hold the study's next `count` runs as well."""
        new = fresh_state(study, study.runs[self.begun : self.begun + count])
        self.state = {name: np.concatenate([self.state[name], new[name]]) for name in new} if self.state else new
        self.reached = np.append(self.reached, np.zeros(len(new["position"]), np.int64))

    def fold(self, study: Study, step: int) -> None:
        """Reduce the runs that are held, all at `step`, into the totals."""
        self.totals = add_runs(self.totals, tables(study, self.state, step))
        self.folded, self.state, self.reached = self.begun, {}, self.reached[:0]

    def rows(self, rows: slice) -> Arrays:
        return {name: array[rows] for name, array in self.state.items()}

    def copy(self) -> "Work":
        state = {name: array.copy() for name, array in self.state.items()}
        return Work(state, self.reached.copy(), self.folded, dict(self.totals))

    def to_arrays(self) -> Arrays:
        totals = {f"total_{name}": total for name, total in self.totals.items()}
        return self.state | totals | {"reached": self.reached, "folded": np.array(self.folded)}

    @staticmethod
    def from_arrays(arrays: Arrays) -> "Work":
        totals = {name.removeprefix("total_"): array for name, array in arrays.items() if name.startswith("total_")}
        state = {n: array for n, array in arrays.items() if n not in ("reached", "folded") and n[:6] != "total_"}
        return Work(state, arrays["reached"], int(arrays["folded"]), totals)

    def fits(self, study: Study) -> bool:
        """Whether stored work has the shapes that the study's engines will rely on."""
        held = len(self.reached)
        expected = {name: ((held, *one.shape), one.dtype) for name, one in templates(study).items()} if held else {}
        in_range = (
            0 <= self.folded <= len(study.runs) - held and ((self.reached >= 0) & (self.reached <= study.steps)).all()
        )
        return bool(in_range) and expected == {name: (array.shape, array.dtype) for name, array in self.state.items()}
