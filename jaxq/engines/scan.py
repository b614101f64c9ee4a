"""The scan engine: the step, `vmap`ped over runs and columns and looped over time."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from ..common.cgroups import usable_cores
from ..core.indexing import take
from ..core.philox import BLOCK_STREAMS, Clock, as_words, block_bits
from ..core.slices import with_slices_in_range
from .column_step import ColumnStep, Parts
from .engine import Engine
from .rounding import with_rounded_products
from .task import Carry, Settings, Task

TILE = 128  # steps whose transitions are drawn together, ahead of the updates
RUNS_PER_THREAD = 32


def advance(
    column_step: ColumnStep, carry: Carry, runs: Array, constants: tuple[Parts, Settings], clock: Array, rates: Array
) -> Carry:
    (parts, settings), seed = constants, jnp.stack(as_words(clock[0]))
    first, count, _, rate_row = clock[1:].astype(jnp.int64)
    by_column: Any = 0
    axes = Carry(None, None if carry.walker is None else by_column, by_column, by_column, by_column)

    def step_run(carry: Carry, run: Array, row: Array, blocks: Any, elapsed: Array) -> Carry:
        step, alphas = first + elapsed, rates[0] if len(rates) == 1 else take(rates, rate_row + elapsed)
        clock = Clock.at(seed, run, step)._replace(blocks=blocks)

        def step_column(*column: Any) -> Carry:
            return with_slices_in_range(partial(column_step, *column, parts=parts, row=row, clock=clock, step=step))

        return jax.vmap(partial(with_rounded_products, step_column), (axes, 0, 0), axes)(carry, alphas, settings)

    def tile(number: Array, carry: Carry) -> Carry:
        elapsed = number * TILE
        length = jnp.minimum(TILE, count - elapsed)

        def draw(position: Array, run: Array) -> tuple[Array, Array, Any]:
            clock = Clock.at(seed, run, first + elapsed)
            # XLA drops the streams that the step does not read.
            blocks = {stream: block_bits(clock.later(jnp.arange(TILE)), stream).T for stream in BLOCK_STREAMS}
            return *parts.source.draw(position, clock, TILE), blocks

        def step(i: Array, carry: Carry) -> Carry:
            row, block = jax.tree.map(lambda ahead: take(ahead, i), (rows, blocks))
            return jax.vmap(step_run, (0, 0, 0, 0, None))(carry, runs, row, block, elapsed + i)

        rows, positions, blocks = jax.vmap(draw, out_axes=1)(carry.position, runs)
        return lax.fori_loop(0, length, step, carry)._replace(position=take(positions, length - 1))

    return lax.fori_loop(0, (count + TILE - 1) // TILE, tile, carry)


class ScanEngine(Engine):
    name = "scan"
    kernel = staticmethod(advance)

    def __init__(self, task: Task, devices: Sequence[jax.Device]) -> None:
        super().__init__(task, devices)
        if len(devices) == 1 and devices[0].platform == "cpu":  # XLA runs a loop of small steps on one core
            self.threads = max(1, min(usable_cores(), task.runs // RUNS_PER_THREAD))
        self.constants = self.place((Parts(task.source, task.recorders), task.settings))
        entries = sum(leaf.size for leaf in jax.tree.leaves(task.start))
        self.bytes_per_run = 16 * entries + 64 * TILE
        self.cautious_rate = 1e8 / (entries / task.columns + 100)

    def options(self, step: int) -> Hashable:
        return ColumnStep.of(self.task, step)

    def pack(self, carry: Carry) -> Carry:
        return carry

    def unpack(self, state: Carry) -> Carry:
        return state
