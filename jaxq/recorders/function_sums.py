"""The sum of a test function φ over the iterates: φ(q[0]) + … + φ(q[steps − 1])."""

from collections.abc import Callable
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import PyTree
from numpy.typing import NDArray

from ..core.indexing import rarely, take
from ..core.packing import RuleState, estimate_of
from ..core.recorder import Change, Recorder

UNKNOWN = -1.0
FEW_ENTRIES = 16  # so many are searched sooner than a processor recovers from a branch that it did not expect


class FunctionSum(Recorder):
    name = "test_sum"
    dims = ()
    memory = "test_sum"
    elementwise = True

    def term(self, learner: RuleState, variant: ArrayLike) -> Array:
        raise NotImplementedError

    def init(self, learner: RuleState) -> ArrayLike:
        return np.zeros((), self.estimate(learner).dtype)

    def update(self, memory: Array, change: Change) -> Array:
        return memory + jnp.asarray(self.term(change.before, change.variant), memory.dtype)

    def read(self, memory: Array, learner: RuleState, steps: ArrayLike) -> Array:
        return memory


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class OwnFunctionSum(FunctionSum):
    function: Callable[[PyTree], Array] = field(metadata={"static": True})

    def term(self, learner: RuleState, variant: ArrayLike) -> Array:
        return self.function(estimate_of(learner))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SupErrorSum(FunctionSum):
    """φ(q) = ‖q − target‖∞, over the entries where the target is not NaN."""

    target: NDArray[np.float64]  # for each variant of the rule's parameters

    blank_note = np.float64(UNKNOWN)

    def errors(self, learner: RuleState, variant: ArrayLike, place: tuple[Array, ...] = ()) -> Array:
        estimate = self.estimate(learner)
        target = self.target[0] if len(self.target) == 1 else take(self.target, variant)
        if place:
            estimate, target = take(estimate, place), take(target, place)
        return jnp.where(jnp.isnan(target), 0, jnp.abs(estimate - target))

    def term(self, learner: RuleState, variant: ArrayLike) -> Array:
        return self.errors(learner, variant).max()

    def update_with_note(self, memory: Array, note: Array, change: Change) -> tuple[Array, Array]:
        """The note is the largest error. A step moves few entries, so the table is searched only when that falls."""
        if self.target[0].size <= FEW_ENTRIES or not all(write.place for write in change.writes):
            return self.update(memory, change), note
        largest = term = rarely(note == UNKNOWN, self.term(change.before, change.variant), note)
        fell = jnp.asarray(False)
        for place, _ in change.writes:
            before, after = (self.errors(learner, change.variant, place) for learner in (change.before, change.after))
            largest, fell = jnp.maximum(largest, after.max()), fell | ((before == term) & (after < before)).any()
        return memory + term, jnp.where(fell, UNKNOWN, largest)
