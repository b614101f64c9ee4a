"""NumPy's work on many runs, a few at a time on every core. Its temporary arrays then stay small and in the cache."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from .cgroups import usable_cores

BLOCK_BYTES = 2**20
FEWEST_BLOCKS = 8  # below this, threads cost more than they save


def in_blocks(work_on: Callable[[slice], None], rows: int, total_bytes: int) -> None:
    """Call `work_on` with slices that cover the rows, in no particular order."""
    if total_bytes < FEWEST_BLOCKS * BLOCK_BYTES:
        return work_on(slice(0, rows))
    size = max(1, rows * BLOCK_BYTES // total_bytes)
    with ThreadPoolExecutor(usable_cores()) as pool:
        list(pool.map(work_on, (slice(first, first + size) for first in range(0, rows, size))))
