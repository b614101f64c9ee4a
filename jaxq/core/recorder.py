"""The Recorder type: what is kept of a run as it goes, in memory that does not grow with the steps."""

from collections.abc import Iterable, Sequence
from types import EllipsisType
from typing import NamedTuple, TypeAlias

from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Int, PyTree

from .packing import RuleState, entries_of
from .transition import Extras
from .writes import Writes

Memory: TypeAlias = PyTree
Dims = tuple[str | EllipsisType, ...]


class Change(NamedTuple):
    """What a recorder sees of one step.

    Attributes:
        step: The number of the step, from 0, as a float.
        transition: What the rule learned from, which for a `Process` is its x. In a synchronous sweep, each of its
            arrays has a first axis.
        before, after: The rule's state.
        writes: What the step added to the estimate, as pairs (place, amount). A place is a tuple of indices, or
            of arrays of them, and is empty for the whole estimate. Following these costs the same at any size of table.
        variant: The number of this combination of the swept parameters, or 0 if none are swept.
    """

    step: Float[Array, ""]
    transition: PyTree
    before: RuleState
    after: RuleState
    writes: Writes
    variant: Int[ArrayLike, ""]


class Request(NamedTuple):
    """What one call asks to have recorded, for the recorders that `record=` names."""

    names: tuple[str, ...]
    sizes: dict[str, int]  # of the source's dimensions
    burn_in: ArrayLike
    steps: int | None = None  # None in the pure layer
    at: tuple[int, ...] = ()
    episodes: int | None = None


class Recorder:
    """Something to keep of each run at each stepsize. Subclass it, and pass an instance in `simulate(record=)`.

    `init` and `update` keep a memory, which is any pytree of arrays, and `read` gives the record. All its methods are
    JAX functions with no side effects, for one run at one stepsize. A subclass must give `name` and `read`.

    Attributes:
        name: Of the record, in a result.
        dims: Labels for the axes of the record, where `...` stands for those of the estimate. By default, a record
            that is shaped like the estimate gets its labels.
        first_step: `update` is left out before this step.
        is_history: Whether the record is about the past. Then it is not read at the steps in `at`, and it stands if
            its run later diverges.
        own_steps: Steps at which to call `read`, in place of those in `at`. The record is what `combine` makes of that.
        restart_step: The number of steps after which `restart` replaces the memory.

    >>> import jax.numpy as jnp, jaxq
    >>> class Peak(jaxq.Recorder):  # the largest value that each entry has had
    ...     name = "peak"
    ...     def init(self, learner):
    ...         return self.estimate(learner)
    ...     def update(self, memory, change):
    ...         return jnp.maximum(memory, self.estimate(change.after))
    ...     def read(self, memory, learner, steps):
    ...         return memory
    >>> jaxq.simulate(jaxq.envs.gridworld_1x3(), 0.1, steps=100, record=Peak()).peak.dims
    ('run', 'stepsize', 'state', 'action')
    """

    name: str
    dims: Dims | None = None
    is_history = False
    first_step: int = 0
    restart_step: int | None = None
    own_steps: Sequence[int] | None = None
    # jaxq traces a user's recorder, and works these out. A built-in one is a pytree and states them, to save that time.
    memory: str | None = None  # names what it keeps; recorders that keep the same thing share it
    extras: Extras = ()  # those of a transition that `update` reads
    elementwise = False  # whether all but `update` also take NumPy arrays of many runs, and need no compiling
    reads_writes = True  # whether `update` does; finding them takes time
    blank_note: ArrayLike | None = None  # see `update_with_note`

    @classmethod
    def of(cls, request: Request) -> "Recorder":
        return cls()

    @staticmethod
    def estimate(learner: RuleState) -> Array:
        """The estimate in a rule's state, as one array in full precision. A tree lies flat."""
        return entries_of(learner)

    @staticmethod
    def as_given(entries: Array) -> PyTree:
        """An array like `estimate`'s, as the tree that q0 was."""
        return entries

    def init(self, learner: RuleState) -> Memory:
        """The memory before step 0, from the rule's first state."""
        return None

    def update(self, memory: Memory, change: Change) -> Memory:
        """The memory after one more step, with the same shapes and types."""
        return memory

    def update_with_note(self, memory: Memory, note: Array, change: Change) -> tuple[Memory, Array]:
        """Compiled code calls this in place of `update`, if there is a `blank_note`.

        A note spares work from one step to the next. It is never stored, and can be blank again at any step.
        """
        return self.update(memory, change), note

    def read(self, memory: Memory, learner: RuleState, steps: ArrayLike) -> ArrayLike:
        """The record after `steps` steps, as one array."""
        raise NotImplementedError(f"{type(self).__name__} needs a method read(self, memory, learner, steps).")

    def restart(self, memory: Memory, learner: RuleState) -> Memory:
        """The memory after `restart_step` steps."""
        return memory

    def combine(self, readings: Array) -> ArrayLike:
        """The record, from the readings at `own_steps` along a first axis. One that was not reached holds NaN."""
        return readings


def labels_of(recorder: Recorder, estimate_dims: tuple[str, ...]) -> tuple[str, ...]:
    """The recorder's `dims`, with those of the estimate in place of `...`."""
    return tuple(label for dim in recorder.dims or () for label in ((dim,) if isinstance(dim, str) else estimate_dims))


def by_memory(recorders: Iterable[Recorder]) -> dict[str, Recorder]:
    """For each memory, one of the recorders that keep it."""
    return {recorder.memory: recorder for recorder in recorders if recorder.memory}
