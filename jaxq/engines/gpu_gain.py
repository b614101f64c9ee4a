"""Whether a GPU should finish a task sooner than the cores. The numbers are estimates, which no GPU has checked.

Where it is close, the cores win: they need no start, and their speed has been measured.
"""

from collections.abc import Sequence

import jax

from ..common.machine import usable_cores
from .cuda_source import Card
from .engine import Task
from .plugs import plugs_for

START_SECONDS = 2  # to compile for a GPU, and to check a kernel against scan
COPIED_BYTES_A_SECOND = 5e9  # to a GPU and back

# A step waits for the one before, and a GPU's thread is slow, so a kernel pays only when the cores have a queue.
FUSED_RUNS_A_CORE = 40
FUSED_OPERATIONS_A_SECOND = 1e10  # of a core
# On a GPU, each step of a scan launches several kernels, and then waits for the host to say whether to go on.
SCAN_UPDATES_A_CORE = 4000  # in each step
SCAN_UPDATES_A_SECOND = 2.5e7  # of a core
# Most cards outside data centres are 32 or 64 times slower in float64 than in float32.
SLOW_FLOAT64, SLOW_MULTIPROCESSORS_A_CORE = 16, 4
DEVICE_SHARE = 0.25  # of a device's memory, which a wave of runs may take

Devices = Sequence[jax.Device]


def kernel_gains(task: Task, devices: Devices) -> bool:
    """Over the fused engine on the cores. Raises Unsupported."""
    if runs_at_once(task, devices) <= FUSED_RUNS_A_CORE * usable_cores():
        return False
    operations = max(plug.operations for plug in plugs_for(task).values())
    return repays_start(task, usable_cores() * FUSED_OPERATIONS_A_SECOND / operations)


def card_gains(card: Card, count: int) -> bool:
    """Whether this many such cards, when full, can outrun the cores."""
    is_slow = card.float64_cost >= SLOW_FLOAT64
    return not is_slow or count * card.multiprocessors > SLOW_MULTIPROCESSORS_A_CORE * usable_cores()


def scan_gains(task: Task, devices: Devices) -> bool:
    """Over the scan engine on the cores."""
    return runs_at_once(task, devices) * task.columns > SCAN_UPDATES_A_CORE * usable_cores() and scan_is_long(task)


def scan_is_long(task: Task) -> bool:
    return repays_start(task, usable_cores() * SCAN_UPDATES_A_SECOND)


def repays_start(task: Task, updates_a_second: float) -> bool:
    """Whether the cores, at this speed, would take longer than a GPU needs to start and to copy the runs."""
    on_cores = task.runs * task.columns * task.steps / updates_a_second
    return on_cores > START_SECONDS + task.runs * bytes_of_a_run(task) / COPIED_BYTES_A_SECOND


def runs_at_once(task: Task, devices: Devices) -> float:
    """Large tables leave room for few."""
    memory = (devices[0].memory_stats() or {}).get("bytes_limit", float("inf"))
    return min(task.runs, len(devices) * DEVICE_SHARE * memory / bytes_of_a_run(task))


def bytes_of_a_run(task: Task) -> int:
    return 8 * sum(leaf.size for leaf in jax.tree.leaves(task.start))
