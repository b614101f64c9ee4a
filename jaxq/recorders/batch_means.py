"""The iterates' means over consecutive batches of steps, from which confidence intervals are made."""

from dataclasses import dataclass, field, replace

import jax
import numpy as np
from numpy.typing import NDArray

from ..core.recorder import Request
from .iterates import Numbers, TailSum

BATCHES = 40


def batch_edges(burn_in: int, steps: int) -> NDArray[np.int64]:
    """The first iterate of each batch, and then `steps`."""
    return np.array([burn_in + max(steps - burn_in, 0) * i // BATCHES for i in range(BATCHES + 1)], np.int64)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class BatchMeans(TailSum):
    """The means of 40 batches that share out q[burn_in] … q[steps − 1]. It reads the tail sum where batches meet."""

    steps: int = field(default=0)

    name = "batch_means"
    dims = ("batch", ...)  # type: ignore[assignment]

    @classmethod
    def of(cls, request: Request) -> "BatchMeans":
        if request.steps is None:
            raise ValueError(
                '"batch_means" needs to know the steps. In the pure layer, read "tail_sum" between batches.'
            )
        return replace(super().of(request), steps=request.steps)

    @property
    def own_steps(self) -> NDArray[np.int64]:  # type: ignore[override]
        return batch_edges(int(self.burn_in), self.steps)

    def combine(self, readings: Numbers) -> NDArray[np.float64]:
        """A run that was stopped early has no batches, since their edges were meant for its whole length."""
        lengths = np.diff(self.own_steps).reshape(-1, *[1] * (readings.ndim - 1))
        return np.where(np.isnan(readings[-1]), np.nan, np.diff(readings, axis=0) / lengths)
