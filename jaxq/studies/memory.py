"""Refusing at once what would not fit in memory."""

from pathlib import Path

import psutil

CONTAINER_LIMITS = Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")
ALWAYS_FITS = 2**26
RECORD_LESS = 'Keep only a mean and a spread over runs with reduce=True, or record less with record=["last"] or at=.'


def free_memory() -> int:
    limits = [text for path in CONTAINER_LIMITS if path.exists() and (text := path.read_text().strip()).isdigit()]
    used = psutil.Process().memory_info().rss
    return min([psutil.virtual_memory().available, *(int(limit) - used for limit in limits)])


class TooLarge(MemoryError, ValueError):
    """A request that would not fit in memory."""


def require_memory(size: float, what: str, remedy: str) -> None:
    if size > ALWAYS_FITS and size > (free := free_memory()):
        raise TooLarge(f"{what} needs {size / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. {remedy}")
