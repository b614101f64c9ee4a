"""A user's own recorders, in the form that the step and stored results need."""

from collections.abc import Callable
from dataclasses import dataclass, field

import jax
import numpy as np
from jax.typing import ArrayLike
from numpy.typing import NDArray

from ..core.jaxprs import arguments_read, explained_tracer_errors, shapes_of
from ..core.packing import RuleState, described, unpacked
from ..core.recorder import Change, Dims, Memory, Recorder
from ..core.traced import Traced
from ..core.transition import Extras, extras_among


class StateFunction(Recorder):
    """A function of the learner's state. It keeps nothing, so it costs time only at the steps where it is read."""

    def __init__(self, name: str, function: Callable[[RuleState], ArrayLike], dims: Dims | None) -> None:
        self.name, self.function, self.dims = name, function, dims

    @staticmethod
    def given(name: str, given: object) -> "StateFunction":
        """From an entry of {name: function} or {name: (dims, function)}."""
        dims, function = given if isinstance(given, tuple) and len(given) == 2 else (None, given)
        if not callable(function):
            raise TypeError(f"record has {given!r} under {name!r}. Give a function of the state, or (dims, function).")
        return StateFunction(name, function, dims)

    def read(self, memory: None, learner: RuleState, steps: ArrayLike) -> ArrayLike:
        return self.function(learner)


@dataclass(frozen=True, eq=False, repr=False)
class Methods:
    """A recorder's methods, on a packed learner. The memory is held in a list, so files number its arrays."""

    recorder: Recorder

    def init(self, learner: RuleState) -> Memory:
        return [jax.tree.map(jax.numpy.asarray, self.recorder.init(unpacked(learner)))]

    def update(self, memory: Memory, change: Change) -> Memory:
        change = change._replace(before=unpacked(change.before), after=unpacked(change.after))
        return [self.recorder.update(memory[0], change)]

    def read(self, memory: Memory, learner: RuleState, steps: ArrayLike) -> ArrayLike:
        return self.recorder.read(memory and memory[0], unpacked(learner), steps)

    def __repr__(self) -> str:
        return f"the recorder {self.recorder.name}"


@jax.tree_util.register_static
@dataclass(frozen=True)
class OwnRecorder(Recorder):
    """Two are equal if they compute the same, so they share a compiled program."""

    name: str
    dims: Dims | None = field()
    functions: tuple[Callable[..., Memory], ...]  # read, and then init and update if it keeps anything
    extras: Extras = ()
    is_history: bool = False
    original: Recorder = field(default_factory=Recorder, compare=False)

    @staticmethod
    def checked(recorder: Recorder, change: Change, *, traced: bool) -> "OwnRecorder":
        """Try it on the shapes of a `change`. If `traced`, it stays as it is now, whatever happens to its globals."""
        if isinstance(recorder, OwnRecorder):
            functions, original = recorder.functions, recorder.original
        else:
            methods, original = Methods(recorder), recorder
            functions = methods.read, methods.init, methods.update
        fix = Traced.of if traced else lambda function, *_: function
        read, *keeping = functions
        learner, memory, extras = change.before, None, Extras()
        with explained_tracer_errors():
            if keeping and jax.tree.leaves(kept := jax.eval_shape(init := fix(keeping[0], learner), learner)):
                memory = shapes_of(kept)
                keeping = [init, update := fix(keeping[1], memory, change)]
                require_same_memory(recorder.name, memory, jax.eval_shape(update, memory, change))
                extras = extras_among(arguments_read(update, memory, change)[1].transition)
            else:
                keeping = []
        dims = (recorder.dims,) if isinstance(recorder.dims, str) else recorder.dims and tuple(recorder.dims)
        functions = fix(read, memory, learner, change.step), *keeping
        return OwnRecorder(recorder.name, dims, functions, extras, recorder.is_history, original)

    @property
    def memory(self) -> str | None:  # type: ignore[override]
        return f"memory_of_{self.name}" if len(self.functions) > 1 else None

    @property
    def first_step(self) -> ArrayLike:
        return self.original.first_step

    @property
    def own_steps(self) -> NDArray[np.int64] | None:
        return None if self.original.own_steps is None else np.sort(self.original.own_steps).astype(np.int64)

    @property
    def restart_step(self) -> ArrayLike | None:
        return self.original.restart_step

    def init(self, learner: RuleState) -> Memory:
        return self.functions[1](learner) if self.memory else None

    def update(self, memory: Memory, change: Change) -> Memory:
        return self.functions[2](memory, change)

    def read(self, memory: Memory, learner: RuleState, steps: ArrayLike) -> ArrayLike:
        return self.functions[0](memory, learner, steps)

    def restart(self, memory: Memory, learner: RuleState) -> Memory:
        return [self.original.restart(memory[0], unpacked(learner))]

    def combine(self, readings: NDArray[np.float64]) -> NDArray[np.float64]:
        return self.original.combine(readings)


def require_same_memory(name: str, memory: Memory, after: Memory) -> None:
    if described(after) != described(memory):
        raise ValueError(
            f"update of the recorder {name} is given {described(memory[0])} and returns {described(after[0])}. It "
            "must return the new memory, with the same structure, shapes and types."
        )
