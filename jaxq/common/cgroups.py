"""The limits that Linux's control groups put on this process, as SLURM, Docker and Kubernetes set them.

Groups nest, and the limit of every group above a process binds it too. Both versions of the interface are read.
"""

import math
import os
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


def numbers(*paths: Path) -> list[int]:
    """Without "max" and -1, which stand for no limit."""
    return [int(word) for path in paths for word in words(path) if word.isdigit()]


def groups(controller: str) -> list[Path]:
    """The folders of this process's group and of those above it. A container may see only the top one."""
    found = []
    for line in words(MEMBERSHIP):
        controllers, _, name = line.partition(":")[2].partition(":")
        if name and (not controllers or controller in controllers.split(",")):  # version 2 names no controller
            own = Path(name.lstrip("/"))
            found += [MOUNTS / (controller if controllers else "") / group for group in (own, *own.parents)]
    return found


def memory_left() -> float:
    """In bytes. All the processes of a group, such as a job's tasks, share its limit."""
    left = math.inf
    for group in groups("memory"):
        for limit_file, use_file, cache_entries in MEMORY_FILES:
            if limit := numbers(group / limit_file):
                entries = words(group / "memory.stat")
                statistics = dict(zip(entries[::2], entries[1::2], strict=False))
                used = sum(numbers(group / use_file)) - sum(int(statistics.get(name, 0)) for name in cache_entries)
                left = min(left, max(0, limit[0] - used))
    return left


def cpu_quota() -> float:
    """In cores."""
    cores = math.inf
    for group in groups("cpu"):
        match numbers(group / "cpu.max", group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us"):
            case [quota, period]:
                cores = min(cores, quota / period)
    return cores


def assigned_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def usable_cores() -> int:
    return math.ceil(min(assigned_cores(), cpu_quota()))


def fit_threads_to_quota() -> None:
    """XLA starts a thread for each assigned core, whatever the quota. It reads this variable when JAX starts."""
    if (cores := usable_cores()) < assigned_cores() and "NPROC" not in os.environ:
        os.environ.setdefault("PJRT_NPROC", str(cores))
