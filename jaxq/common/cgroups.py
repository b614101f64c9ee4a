"""The limits that Linux's control groups put on this process, as SLURM, Docker and Kubernetes set them.

Groups nest, and the memory limit of every group above a process binds it too. Both versions of the interface are read.
"""

import math
from pathlib import Path

MEMBERSHIP, MOUNTS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# The limit, the use, and the entries of memory.stat for the file cache, which counts as use but is given back.
MEMORY_FILES = (
    ("memory.max", "memory.current", ("active_file", "inactive_file")),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")),
)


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
