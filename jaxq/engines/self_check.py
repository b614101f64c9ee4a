"""Before a GPU kernel is trusted with a study, it must agree with the scan engine on a few steps of it."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from .compiler.graph import Unsupported
from .engine import Engine
from .scan import ScanEngine
from .task import Carry, Task

STEPS = 37  # not a whole number of the random stream's blocks
TOLERANCE = 1e-6  # a rule may compute in float32

passed: set[Any] = set()


def require_agreement(engine: Engine, reference_devices: Sequence[jax.Device]) -> None:
    task = engine.task
    starts = sorted({0, *(int(recorder.first_step) for recorder in task.recorders.values())})
    key = tuple(engine.devices), *map(engine.options, starts)
    if key in passed:
        return
    size = engine.runs_together * len(engine.devices)
    ours = after_a_few_steps(engine, starts, size)
    expected = after_a_few_steps(ScanEngine(task, reference_devices[:1]), starts, size)
    for found, right in zip(jax.tree.leaves(ours), jax.tree.leaves(expected), strict=True):
        scale = np.abs(right, where=np.isfinite(right), out=np.zeros(right.shape)).max(initial=0)
        if not np.allclose(found, right, rtol=0, atol=TOLERANCE * scale, equal_nan=True):
            raise Unsupported("the GPU's kernel disagreed with the scan engine in its first check")
    passed.add(key)


def first_carry(task: Task, runs: NDArray[np.uint32]) -> Carry:
    carry = jax.tree.map(lambda one: np.broadcast_to(one, (len(runs), *one.shape)).copy(), task.start)
    return carry._replace(position=task.source.first_positions(task.seed, runs).copy())


def after_a_few_steps(engine: Engine, starts: list[int], size: int) -> Carry:
    """Each kernel takes its steps from where it would start."""
    task, runs = engine.task, np.arange(size, dtype=np.uint32)
    carry = first_carry(task, runs)
    rates = np.linspace(0.01, 0.1, STEPS * task.columns).reshape(STEPS, -1)[: STEPS if task.stepsizes.scheduled else 1]
    wave, placed = engine.load(carry, runs, size), engine.place(engine.pack_rates(rates))
    for start in starts:
        wave = engine.advance(wave, start, min(STEPS, task.steps - start), rates=placed, rate_row=0)
    engine.unload(wave, carry)
    return carry
