"""The Recorder type: what is kept of a run as it goes, in memory that does not grow with the steps."""

from typing import Any, ClassVar, NamedTuple

from jax import Array
from jax.typing import ArrayLike

from .transition import Transition
from .writes import Writes


class Change(NamedTuple):
    """What a recorder sees of step number `step`, which is a float and counts from 0."""

    step: Array
    transition: Transition
    before: Any  # the learner's state
    after: Any
    writes: Writes  # to its estimate
    variant: ArrayLike  # which combination of the rule's parameters this is, where they are swept


class Request(NamedTuple):
    """What one call asks to have recorded."""

    names: tuple[str, ...]
    burn_in: Any
    at: tuple[int, ...] = ()
    table: tuple[int, ...] = ()  # how many states and actions the problem has


class Recorder:
    """Pure functions of one run at one stepsize. `init` and `update` keep a memory, and `read` shows it.

    A subclass is a frozen dataclass, registered as a pytree, so that new values of its numbers need no compilation.
    It must give `name` and `read`. The rest is needed only by some.
    """

    name: str  # of the record, in a result
    memory: ClassVar[str] = ""  # names what it keeps, if anything; recorders that keep the same thing share it
    elementwise: ClassVar[bool] = False  # whether `read` also takes NumPy arrays of many runs, which needs no compiling
    extras: ClassVar[tuple[str, ...]] = ()  # those of a transition that `update` reads
    # A history has a time axis of its own. It is not read at chosen steps, and it stands if its run later diverges.
    is_history: ClassVar[bool] = False

    @classmethod
    def of(cls, request: Request) -> "Recorder":
        return cls()

    def dims(self, estimate_dims: tuple[str, ...]) -> tuple[str, ...]:
        """The labels of what `read` returns."""
        return estimate_dims

    def init(self, learner: Any) -> Any:
        """The memory before step 0: an array, or a NamedTuple of them."""
        return None

    def update(self, memory: Any, change: Change) -> Any:
        return memory

    def read(self, memory: Any, learner: Any, steps: ArrayLike) -> Any:
        """The record after `steps` steps. For many runs at once, `steps` broadcasts against their estimates."""
        raise NotImplementedError

    @property
    def first_step(self) -> Any:
        """`update` changes nothing before this step, so engines may leave it out until then."""
        return 0

    @property
    def restart_step(self) -> Any:
        """The number of steps after which `restart` replaces the memory, or None."""
        return None

    def restart(self, memory: Any, learner: Any) -> Any:
        """Like an elementwise `read`, this also takes NumPy arrays of many runs."""
        return memory


def keepers(recorders: tuple[Recorder, ...]) -> dict[str, Recorder]:
    """For each memory, one recorder that keeps it."""
    return {recorder.memory: recorder for recorder in recorders if recorder.memory}
