"""The sum of a test function φ over the iterates: φ(q[0]) + … + φ(q[steps − 1])."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..core.indexing import take
from ..core.recorder import Change, Recorder
from ..core.rule import estimate_of


class FunctionSum(Recorder):
    name = "test_sum"
    memory = "test_sum"
    elementwise = True

    def term(self, estimate: Array, variant: Any) -> Any:
        raise NotImplementedError

    def dims(self, estimate_dims: tuple[str, ...]) -> tuple[str, ...]:
        return ()

    def init(self, learner: Any) -> Any:
        return np.zeros((), estimate_of(learner).dtype)

    def update(self, memory: Array, change: Change) -> Array:
        return memory + jnp.asarray(self.term(estimate_of(change.before), change.variant), memory.dtype)

    def read(self, memory: Any, learner: Any, steps: Any) -> Any:
        return memory


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class OwnFunctionSum(FunctionSum):
    function: Callable[[Array], Any] = field(metadata={"static": True})

    def term(self, estimate: Array, variant: Any) -> Any:
        return self.function(estimate)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SupErrorSum(FunctionSum):
    """φ(q) = ‖q − target‖∞, over the entries where the target is not NaN."""

    target: Any  # for each variant of the rule's parameters

    def term(self, estimate: Array, variant: Any) -> Any:
        target = self.target[0] if len(self.target) == 1 else take(self.target, variant)
        return jnp.where(jnp.isnan(target), 0, jnp.abs(estimate - target)).max()
