"""What the native time loops need of a source in order to draw its rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.exploration import Exploration
from ..core.source import Source
from ..core.walk import Walk

NO_SLOTS = np.zeros((2, 4), np.uint32)


class WalkTables:
    """A source that is not a walk gives row k at step k, and its tables here are empty."""

    def __init__(self, source: Source | Exploration) -> None:
        self.walk = walk = source if isinstance(source, Walk) else None
        self.walks, self.restarts = walk is not None, walk is not None and walk.restarts
        self.slots: Any = walk.slots if walk else NO_SLOTS
        self.starts: Any = walk.starts if walk else NO_SLOTS

    def cursors(self, positions: NDArray[np.int32]) -> NDArray[np.uint32]:
        return self.walk.cursors[positions] if self.walk else np.zeros(positions.shape, np.uint32)

    def positions(self, cursors: NDArray[np.uint32]) -> Any:
        return self.walk.outcomes.state[cursors >> 5] if self.walk else None
