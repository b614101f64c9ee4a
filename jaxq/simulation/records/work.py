"""How far a study has got, and that as the named arrays which results and checkpoints store."""

from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree
from numpy.typing import NDArray

from ...common.jax_settings import in_float64
from ...core.recorder import by_memory
from ...core.step import Carry
from ...recorders.iterates import IterateSums, Sums, TailAverage, added
from ..study.runs import Runs
from ..study.study import Study
from .readings import Held, Reader, Records, one_run, records
from .shelving import shelved
from .windows import Windows

Arrays = dict[str, NDArray[Any]]
STATISTICS = ("mean", "std")


class Misfit(ValueError):
    """Stored arrays that are not the work of this study."""


@dataclass
class Work:
    """The state of a study's runs.

    Attributes:
        held: The state of the runs that have begun, and `reached` says how many steps each has taken.
        folded: With `reduce=True`, how many runs before those are finished. Only their `totals` are kept.
    """

    held: PyTree = None  # a Held, once any run has begun
    reached: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))
    folded: int = 0
    totals: Records = field(default_factory=dict)

    @property
    def begun(self) -> int:
        return self.folded + len(self.reached)

    def begin(self, study: Study, count: int) -> None:
        """Hold the study's next `count` runs as well."""
        runs = study.runs[self.begun : self.begun + count]
        start = one_run(study)
        new = jax.tree.map(lambda one: np.empty((len(runs), *one.shape), one.dtype), start)
        new.in_blocks(lambda which: jax.tree.map(np.copyto, new.of_runs(which), start))
        study.task.begin(new.carry, runs.numbers)
        if study.learner.starts_apart:
            start_apart(study, new.carry, runs)
        Reader(study).note(new, 0)
        self.held = new if self.held is None else jax.tree.map(lambda *parts: np.concatenate(parts), self.held, new)
        self.reached = np.append(self.reached, np.zeros(len(runs), np.int64))

    def fold(self, study: Study, step: int) -> None:
        """Reduce the runs that are held, all at `step`, into the totals."""
        self.totals = add_runs(self.totals, records(study, self.held, step))
        self.folded, self.held, self.reached = self.begun, None, self.reached[:0]

    @np.errstate(all="ignore")  # unavailable actions hold −inf
    def move_burn_in(self, old: Study, new: Study) -> None:
        """Turn the finished work of `old` into that of `new`, whose tail average must not have begun yet."""
        before, after = (by_memory(study.recorders).get(IterateSums.memory) for study in (old, new))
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

    def shelve(self) -> None:
        """Make room for the records of finished runs. After this, only a copy of the work can go on."""
        if self.held is not None:
            self.held = self.held._replace(carry=jax.tree.map(shelved, self.held.carry))

    def of_runs(self, which: slice) -> Held:
        return self.held.of_runs(which)

    def copy(self) -> "Work":
        return Work(jax.tree.map(np.copy, self.held), self.reached.copy(), self.folded, dict(self.totals))

    def to_arrays(self) -> Arrays:
        state = {} if self.held is None else by_stored_name(self.held)
        totals = {f"total_{name}": total for name, total in self.totals.items()}
        return state | totals | {"reached": self.reached, "folded": np.array(self.folded)}

    @staticmethod
    def from_arrays(study: Study, arrays: Arrays) -> "Work":
        """A copy of stored work, if it has the shapes and the ranges that the study's engines rely on."""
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
        held = jax.tree.map(lambda name: arrays[name].copy(), stored_names(template))
        require_in_bounds(study, held.carry)
        return Work(held, reached, folded, totals)


def require_in_bounds(study: Study, carry: Carry) -> None:
    """The kernels index with these numbers, and do not check them."""
    sampler = study.source.sampler
    rows, bounds = sampler.rows, {id(array): (low, high) for array, low, high in sampler.bounds()}
    if not rows.holds(carry.position):
        raise Misfit("the position of a run is not a state of this problem")
    for first, held in zip(jax.tree.leaves(sampler.first_walker), jax.tree.leaves(carry.walker), strict=True):
        if id(first) in bounds and not bounds[id(first)][0] <= held.min() <= held.max() <= bounds[id(first)][1]:
            raise Misfit("a learner stands at what is not a state, or not an action, of this problem")


@in_float64()
def start_apart(study: Study, carry: Carry, runs: Runs) -> None:
    """Give each of these runs its own q0."""
    by_run = jax.vmap(lambda q0: study.task.step.init(study.learner.state_from(q0)))(study.learner.q0_of(runs))
    held, own = ((one.learner, one.memories) for one in (carry, by_run))
    jax.tree.map(lambda columns, first: np.copyto(columns, np.asarray(first)[:, None]), held, own)


def stored_names(runs: Held) -> Held:
    """The same tree, with the name that a file gives each array in its place."""

    def numbered(tree: PyTree, prefix: str) -> PyTree:
        leaves, structure = jax.tree.flatten(tree)
        return jax.tree.unflatten(structure, [f"{prefix}{i}" for i in range(len(leaves))])

    def by_field(tree: PyTree, prefix: str, alone: str = "") -> PyTree:
        def name(path: jax.tree_util.KeyPath, _: object) -> str:
            return prefix + jax.tree_util.keystr(path, simple=True, separator="_") if path else alone

        return jax.tree.map_with_path(name, tree)

    carry = Carry(
        position=by_field(runs.carry.position, "", "position"),
        visits=by_field(runs.carry.visits, "", "visits"),
        learner=numbered(runs.carry.learner, "learner"),
        memories={
            name: numbered(memory, f"{name}_") if isinstance(memory, list) else by_field(memory, "", name)
            for name, memory in runs.carry.memories.items()
        },
        walker=by_field(runs.carry.walker, "walker_"),
        episode=by_field(runs.carry.episode, "", "episode_number"),
    )
    return Held(carry, {name: f"{name}_at" for name in runs.snapshots})  # type: ignore[misc]


def by_stored_name(runs: Held) -> Arrays:
    return dict(zip(jax.tree.leaves(stored_names(runs)), jax.tree.leaves(runs), strict=True))


@np.errstate(all="ignore")
def add_runs(totals: Records, tables: Records) -> Records:
    """Each total is (shift, count, sum, sum of squares), about the first run and of the runs that are not NaN.

    Runs are added one after another, so that the size of a wave changes no bit.
    """
    added = {}
    for name, table in tables.items():
        values = table.astype(np.float64, copy=False)
        total, first = totals.get(name), np.where(np.isfinite(values[0]), values[0], 0)
        shift, *sums = [first, *np.zeros((3, *first.shape))] if total is None else total
        counted = ~np.isnan(values)
        offsets = np.where(counted, values - shift, 0)
        terms = zip(sums, (counted, offsets, offsets**2), strict=True)
        added[name] = np.stack([shift, *(np.concatenate([[old], new]).cumsum(0)[-1] for old, new in terms)])
    return added


def merged(parts: np.ndarray) -> np.ndarray:
    """One total from those of several hosts, along the first axis."""
    shift, count, first, second = np.moveaxis(parts, 1, 0)
    apart = shift - shift[0]
    sums = count, first + count * apart, second + 2 * apart * first + count * apart**2
    return np.stack([shift[0], *(terms.sum(0) for terms in sums)])


@np.errstate(all="ignore")
def statistics(totals: Records) -> Records:
    """The mean and the sample standard deviation of all runs, along the first axis. NaN in any run gives NaN."""
    runs, found = totals["diverged"][1].max(), {}
    for name, (shift, count, first, second) in totals.items():
        spread = np.sqrt(np.maximum(second - first**2 / runs, 0) / (runs - 1))
        found[name] = np.where(count == runs, [shift + first / runs, spread], np.nan)
    return found
