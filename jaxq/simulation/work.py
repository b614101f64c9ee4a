"""How far a study has got, and that as the named arrays which results and checkpoints store."""

from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from ..common.digests import digest
from ..core.exploration import Walker
from ..core.recorder import keepers
from ..engines.task import Carry
from ..recorders.averages import IterateSums, Sums, TailAverage, added
from .readings import Reader, Records, Runs, one_run, records
from .run_numbers import as_array
from .study import Study
from .totals import add_runs
from .version_2 import lost_the_mask, with_aside
from .windows import Windows

Arrays = dict[str, NDArray[Any]]

SEAL = "seal"


class Misfit(ValueError):
    """Stored arrays that are not the work of this study."""


@dataclass
class Work:
    """The first `folded` runs live on in `totals` alone. The next ones are `held`, and have `reached` a step."""

    held: Any = None  # Runs, if any are held
    reached: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))
    folded: int = 0
    totals: Records = field(default_factory=dict)

    @property
    def begun(self) -> int:
        return self.folded + len(self.reached)

    def begin(self, study: Study, count: int) -> None:
        """Hold the study's next `count` runs as well."""
        numbers = as_array(study.runs[self.begun : self.begun + count])
        start = one_run(study)
        new = jax.tree.map(lambda one: np.empty((len(numbers), *one.shape), one.dtype), start)
        new.in_blocks(lambda rows: jax.tree.map(np.copyto, new.rows(rows), start))
        new.carry.position[:] = study.source.first_positions(study.seed, numbers)
        if study.q0_by_run:
            start_apart(study, new.carry, numbers)
        Reader(study).note(new, 0)
        self.held = new if self.held is None else jax.tree.map(lambda *parts: np.concatenate(parts), self.held, new)
        self.reached = np.append(self.reached, np.zeros(len(numbers), np.int64))

    def fold(self, study: Study, step: int) -> None:
        """Reduce the runs that are held, all at `step`, into the totals."""
        self.totals = add_runs(self.totals, records(study, self.held, step))
        self.folded, self.held, self.reached = self.begun, None, self.reached[:0]

    @np.errstate(all="ignore")  # unavailable actions hold −inf
    def move_burn_in(self, old: Study, new: Study) -> None:
        """Make the work of `old`, which is finished, that of `new`. No sum since the new burn-in can be made up."""
        before, after = (keepers(study.recorders).get(IterateSums.memory) for study in (old, new))
        if self.held is None or not (isinstance(before, IterateSums) and isinstance(after, IterateSums)):
            return
        memories, learner = self.held.carry.memories, self.held.carry.learner
        sums = memories[IterateSums.memory]
        running = before.running(sums, learner, old.steps)
        if windows := Windows.of(old):
            windows.lower(self.held.snapshots[TailAverage.name], old.steps, running)
        memories[IterateSums.memory] = Sums(
            moment=after.level_moment(learner, old.steps),
            base=added(sums.base, sums.aside, running) if after.has_base else None,
            aside=np.zeros_like(running) if after.has_windows else None,
        )

    def rows(self, rows: slice) -> Runs:
        return self.held.rows(rows)

    def copy(self) -> "Work":
        return Work(jax.tree.map(np.copy, self.held), self.reached.copy(), self.folded, dict(self.totals))

    def to_arrays(self) -> Arrays:
        state = {} if self.held is None else by_stored_name(self.held)
        totals = {f"total_{name}": total for name, total in self.totals.items()}
        return state | totals | {"reached": self.reached, "folded": np.array(self.folded)}

    @staticmethod
    def from_arrays(study: Study, arrays: Arrays) -> "Work":
        """A copy of stored work, if it has the shapes and the ranges that the study's engines rely on."""
        if SEAL in arrays and not np.array_equal(arrays[SEAL], seal(arrays)):
            return Work()
        if lost_the_mask(study, arrays):
            return Work()
        arrays = with_aside(study, {name: array for name, array in arrays.items() if name != SEAL})
        reached, folded, template = arrays["reached"].copy(), int(arrays["folded"]), one_run(study)
        shown = [f"{recorder.name}{suffix}" for suffix in ("", "_at") for recorder in study.recorders] + ["diverged"]
        totals = {name: arrays[f"total_{name}"] for name in shown if folded and f"total_{name}" in arrays}
        expected = by_stored_name(template) if len(reached) else {}
        shapes = {name: ((len(reached), *one.shape), one.dtype) for name, one in expected.items()}
        others = {"reached", "folded", *(f"total_{name}" for name in totals)}
        if shapes != {name: (array.shape, array.dtype) for name, array in arrays.items() if name not in others}:
            raise Misfit("its state does not have the shapes that this rule and these records need")
        if not 0 <= folded <= len(study.runs) - len(reached) or ((reached < 0) | (reached > study.steps)).any():
            raise Misfit("it counts more runs or steps than the study has")
        if not len(reached):
            return Work(None, reached, folded, totals)
        states = arrays.get("walker_state", arrays["position"])
        if not 0 <= states.min() <= states.max() < study.problem.shape[0]:
            raise Misfit("the position of a run is not a state of this problem")
        if "walker_action" in arrays and not np.isin(arrays["walker_action"], range(study.problem.shape[1])).all():
            raise Misfit("the next action of a run is not an action of this problem")
        held = jax.tree.map(lambda name: arrays[name].copy(), stored_names(template))
        return Work(held, reached, folded, totals)


def sharing(arrays: Arrays, shown: Arrays) -> Arrays:
    """Stored work with the snapshots that a result shows. They take most of a file, so they are not copied.

    The user can write to them, so they are sealed with a digest. Work whose seal is broken starts over.
    """
    joined = shown | arrays
    return {SEAL: seal(joined)} | joined if set(shown) - set(arrays) else arrays


def seal(arrays: Arrays) -> NDArray[np.uint8]:
    snapshots = (arrays[name] for name in sorted(arrays) if name.endswith("_at"))
    return np.frombuffer(bytes.fromhex(digest(*snapshots)), np.uint8)


def start_apart(study: Study, carry: Carry, numbers: NDArray[np.uint32]) -> None:
    """Give each of these runs its own q0."""
    q0, recorders = study.q0_of(numbers), keepers(study.recorders)

    def init(q0: Any) -> Any:
        learner = study.rule.init(q0)
        return learner, {name: recorder.init(learner) for name, recorder in recorders.items()}

    by_run = study.learner_from(q0, jax.vmap(init))
    jax.tree.map(lambda held, own: np.copyto(held, own[:, None]), (carry.learner, carry.memories), by_run)


def stored_names(runs: Runs) -> Runs:
    """The same tree, with each array's name in its place. A memory goes by its own name, or by those of its fields."""
    leaves, learner = jax.tree.flatten(runs.carry.learner)
    memories = {
        memory: jax.tree.map_with_path(lambda path, _, memory=memory: path[-1].name if path else memory, arrays)
        for memory, arrays in runs.carry.memories.items()
    }
    carry = Carry(
        position="position",
        visits=None if runs.carry.visits is None else "visits",
        learner=jax.tree.unflatten(learner, [f"learner{i}" for i in range(len(leaves))]),
        memories=memories,
        walker=runs.carry.walker and Walker(*(f"walker_{name}" for name in Walker._fields)),  # type: ignore[arg-type]
    )
    return Runs(carry, {name: f"{name}_at" for name in runs.snapshots})  # type: ignore[misc]


def by_stored_name(runs: Runs) -> Arrays:
    return dict(zip(jax.tree.leaves(stored_names(runs)), jax.tree.leaves(runs), strict=True))
