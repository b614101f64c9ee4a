"""Holding −inf at a table's unavailable actions, whatever a user's rule does to the table."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from .indexing import take
from .params import Update
from .transition import Transition
from .writes import Writes, update_with_writes


def masked(learner: Any, available: ArrayLike) -> Any:
    """The learner, with −inf in its estimate where `available` is false. NumPy arrays stay NumPy arrays."""
    (estimate, *others), structure = jax.tree.flatten(learner)
    arrays = np if isinstance(estimate, np.ndarray) and isinstance(available, np.ndarray) else jnp
    return jax.tree.unflatten(structure, [arrays.where(available, estimate, -np.inf), *others])


def writes_rows(to_estimate: Writes) -> bool:
    """Whether an update writes whole rows, or the whole table, and so writes to unavailable actions too."""
    return any(len(write.place) < 2 for write in to_estimate)


@dataclass(frozen=True)
class Masking:
    """An update that `writes_rows`, with −inf put back in the rows that it wrote."""

    update: Update
    available: ArrayLike = field(compare=False)
    digest: str = ""  # of `available`, so that equal updates share a compiled program

    def __call__(self, learner: Any, t: Transition, alpha: Array, *params: Array) -> Any:
        after, writes = update_with_writes(self.update, learner, t, alpha, *params)
        (table, *others), structure = jax.tree.flatten(after)
        for place, _ in next(writes):
            if not place:
                table = masked(table, self.available)
            elif len(place) == 1:
                table = table.at[place].set(masked(take(table, place), take(self.available, place)))
        return jax.tree.unflatten(structure, [table, *others])
