"""From a task to its plugs: the step of `column_step`, laid out for the compiler."""

from collections.abc import Hashable
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from ..core.exploration import Exploration
from ..core.philox import BLOCK_STREAMS, Clock
from ..core.sweep import Sweep
from .column_step import ColumnStep, Parts
from .compiler.graph import Range
from .compiler.plug import Plug, Shared, compile_step
from .task import Carry, Settings, Task


class Signature(NamedTuple):
    """All that a plug's text depends on, beside the code of the step."""

    carry: Hashable  # the structure of the tables
    tables: tuple[jax.ShapeDtypeStruct, ...]
    table_ranges: tuple[Range | None, ...]
    parts: Hashable  # the structure of the shared arrays
    shared: tuple[Shared, ...]
    rows: int
    variants: int
    params: int


def shared_arrays(task: Task) -> list[NDArray[Any]]:
    return [np.asarray(leaf) for leaf in jax.tree.leaves(Parts(task.source, task.recorders))]


def settings_rows(task: Task) -> NDArray[np.float64]:
    """As (setting, column)."""
    return np.array(jax.tree.leaves(task.settings), np.float64)


def tables_of(carry: Carry) -> list[NDArray[Any]]:
    """The arrays that a plug updates, along (run, column, …). Each column counts the visits for itself."""
    visits = carry.visits[:, None] if shares_visits(carry) else carry.visits
    return jax.tree.leaves(carry._replace(position=None, visits=visits))


def carry_from(task: Task, tables: list[NDArray[Any]], position: Any) -> Carry:
    carry = jax.tree.unflatten(jax.tree.structure(task.start._replace(position=None)), tables)
    return carry._replace(position=position, visits=carry.visits[:, 0] if shares_visits(carry) else carry.visits)


def shares_visits(carry: Carry) -> bool:
    return carry.visits is not None and carry.walker is None


def table_shapes(task: Task) -> tuple[jax.ShapeDtypeStruct, ...]:
    """Of one run in one column."""
    one_run = jax.tree.map(lambda leaf: leaf[None], task.start)
    return tuple(jax.ShapeDtypeStruct(table.shape[2:], table.dtype) for table in tables_of(one_run))


def known_ranges(task: Task) -> dict[int, Range]:
    """Of the arrays that hold indices, by `id`. A Log, an MDP and stored work check these, so the step need not."""
    source, outcomes = task.source, task.source.outcomes
    n_states, n_actions = outcomes.available.shape
    ranges = {
        id(outcomes.state): Range(0, n_states - 1),
        id(outcomes.action): Range(0, n_actions - 1),
        id(outcomes.next_state): Range(0, n_states - 1),
        # A mask that is the same everywhere is left out of the step.
        id(outcomes.terminated): Range(0, int(outcomes.terminated.any())),
        id(outcomes.available): Range(int(outcomes.available.all()), 1),
    }
    if isinstance(source, Sweep):
        ranges[id(source.entries)] = Range(0, source.size - 1)
    if isinstance(source, Exploration):
        ranges[id(source.first_slots)] = Range(0, int(source.first_slots.max()))
        ranges[id(source.shifts)] = Range(int(source.shifts.min()), int(source.shifts.max()))
        ranges[id(task.start.walker.state)] = Range(0, n_states - 1)
        ranges[id(task.start.walker.action)] = Range(0, n_actions - 1)
    return ranges


def plugs_for(task: Task) -> dict[tuple[str, ...], Plug]:
    """A plug for each set of memories that is at work in some part of the run. Raises Unsupported."""
    ranges = known_ranges(task)
    tables, carry = jax.tree.flatten(task.start._replace(position=None))
    parts, structure = jax.tree.flatten(Parts(task.source, task.recorders))
    signature = Signature(
        carry=carry,
        tables=table_shapes(task),
        table_ranges=tuple(ranges.get(id(table)) for table in tables),
        parts=structure,
        shared=tuple(Shared(np.shape(part), np.result_type(part), ranges.get(id(part))) for part in parts),
        rows=len(task.source.outcomes.state),
        variants=len(task.params),
        params=task.params.shape[1],
    )
    steps = (ColumnStep.of(task, step) for step in {0, *(int(r.first_step) for r in task.recorders.values())})
    return {step.recording: translated(step, signature) for step in steps}


@lru_cache(maxsize=32)
def translated(column_step: ColumnStep, signature: Signature) -> Plug:
    def step(tables: list[Any], shared: list[Any], settings: list[Any], alpha: Any, row: Any, now: list[Any]) -> Any:
        offset, exponent, variant, *params = settings
        seed_low, seed_high, run, number, *words = now
        blocks = {stream: jnp.stack(words[4 * i : 4 * i + 4]) for i, stream in enumerate(BLOCK_STREAMS)}
        after = column_step(
            jax.tree.unflatten(signature.carry, tables),  # type: ignore[arg-type]
            alpha,
            Settings(offset, exponent, variant, tuple(params)),
            parts=jax.tree.unflatten(signature.parts, shared),  # type: ignore[arg-type]
            row=row,
            clock=Clock.at(jnp.stack([seed_low, seed_high]), run, number)._replace(blocks=blocks),
            step=number,
        )
        return jax.tree.leaves(after)

    settings = [None, None, Range(0, signature.variants - 1), *[None] * signature.params]
    with jax.enable_x64(True):
        return compile_step(
            step,
            signature.tables,
            signature.shared,
            table_ranges=signature.table_ranges,
            rows=signature.rows,
            settings=settings,
        )
