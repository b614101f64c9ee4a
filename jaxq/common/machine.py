"""The cores and the memory that this process may use, and keeping within them.

SLURM, Docker and Kubernetes set limits through Linux's control groups. Groups nest, and the memory limit of every group
above a process binds it too. Both versions of the interface are read.
"""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from numpy.typing import DTypeLike, NDArray

from .messages import Worded

MEMBERSHIP, MOUNTS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# The limit, the use, and the entries of memory.stat for the file cache, which counts as use but is given back.
MEMORY_FILES = (
    ("memory.max", "memory.current", ("active_file", "inactive_file")),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")),
)
ALWAYS_FITS = 2**26
XLA_ALIGNMENT = 64
RECORD_LESS = Worded(
    'Keep only a mean and a spread over runs with reduce=True, or record less with record=["last"] or at=.',
    "Give fewer runs or stepsizes.",
)
BLOCK_BYTES = 2**20
FEWEST_BLOCKS = 8  # below this, threads cost more than they save


def words(path: Path) -> list[str]:
    try:
        return path.read_text(errors="surrogateescape").split()
    except OSError:
        return []


def numbers(path: Path) -> list[int]:
    """Without "max" and -1, which stand for no limit."""
    return [int(word) for word in words(path) if word.isdigit()]


def memory_groups() -> list[Path]:
    """The folders of this process's group and of those above it. A container may see only the top one."""
    found = []
    for line in words(MEMBERSHIP):
        controllers, _, name = line.partition(":")[2].partition(":")
        if name and (not controllers or "memory" in controllers.split(",")):  # version 2 names no controller
            own = Path(name.lstrip("/"))
            found += [MOUNTS / ("memory" if controllers else "") / group for group in (own, *own.parents)]
    return found


def memory_left() -> float:
    """In bytes. All the processes of a group, such as a job's tasks, share its limit."""
    left = math.inf
    for group in memory_groups():
        for limit_file, use_file, cache_entries in MEMORY_FILES:
            if limit := numbers(group / limit_file):
                entries = words(group / "memory.stat")
                statistics = dict(zip(entries[::2], entries[1::2], strict=False))
                used = sum(numbers(group / use_file)) - sum(int(statistics.get(name, 0)) for name in cache_entries)
                left = min(left, max(0, limit[0] - used))
    return left


def usable_cores() -> int:
    """The cores that this process is assigned, or fewer under a container's quota."""
    import joblib  # only here, since importing it sets an environment variable

    return int(joblib.cpu_count())


def free_memory() -> float:
    return min(psutil.virtual_memory().available, memory_left())


class TooLarge(MemoryError, ValueError):
    """A request that would not fit in memory."""


def require_memory(size: float, what: str, remedy: str) -> None:
    if size > ALWAYS_FITS and size > (free := free_memory()):
        raise TooLarge(f"{what} needs {size / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. " + remedy)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """An array that lacks this alignment is copied on its way to a CPU device."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.zeros(size + XLA_ALIGNMENT, np.uint8)
    return room[-room.ctypes.data % XLA_ALIGNMENT :][:size].view(dtype).reshape(shape)


def aligned_copy(array: NDArray[Any], dtype: DTypeLike | None = None) -> NDArray[Any]:
    copy = aligned_zeros(array.shape, dtype or array.dtype)
    copy[...] = array
    return copy


def in_blocks(work_on: Callable[[slice], None], rows: int, total_bytes: int) -> None:
    """Call `work_on` with slices that cover the rows, in no particular order."""
    if total_bytes < FEWEST_BLOCKS * BLOCK_BYTES:
        return work_on(slice(0, rows))
    size = max(1, rows * BLOCK_BYTES // total_bytes)
    with ThreadPoolExecutor(usable_cores()) as pool:
        list(pool.map(work_on, (slice(first, first + size) for first in range(0, rows, size))))
