"""From a task to its *plugs*: the step as C++, which a native time loop calls. The CPU and CUDA share them."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import PyTreeDef
from jaxtyping import PyTree
from numpy.typing import NDArray

from ..core.philox import BLOCK_STREAMS, Clock
from ..core.step import Carry, Settings
from ..core.tracing import shapes_of
from .compiler.graph import Range
from .compiler.plug import Given, Plug, compile_step
from .engine import Task, shared_fields

Tables = list[NDArray[np.generic]]


class Signature(NamedTuple):
    """All that a plug's text depends on."""

    step: PyTreeDef  # which holds the code
    shared: tuple[Given, ...]  # its leaves
    carry: PyTreeDef
    tables: tuple[Given, ...]  # its leaves
    settings: PyTreeDef
    rows: int
    variants: int


def shared_arrays(task: Task) -> Tables:
    return [np.asarray(leaf) for leaf in jax.tree.leaves(task.step)]


def settings_rows(task: Task) -> NDArray[np.float64]:
    """As (setting, column)."""
    return np.array(jax.tree.leaves(task.settings), np.float64)


def in_plug(task: Task, carry: Carry, first_axes: tuple[int, ...] = ()) -> Carry:
    """Its leaves are the *tables*, which a plug updates: all of a carry but its position, and the recorders' notes."""
    blanks = {name: one.blank_note for name, one in task.step.recorders.items() if one.blank_note is not None}
    return carry._replace(position=None, notes={name: np.full(first_axes, blank) for name, blank in blanks.items()})


def table_shapes(task: Task) -> tuple[jax.ShapeDtypeStruct, ...]:
    return tuple(shapes_of(jax.tree.leaves(in_plug(task, task.first))))


def tables_of(task: Task, carry: Carry) -> Tables:
    """Along (run, column, …), or (run, 1, …) where the columns are alike. In a plug, each has a copy of those."""
    tables = in_plug(task, carry, (len(carry.position), 1))
    return jax.tree.leaves(with_shared(task, tables, lambda table: table[:, None]))


def carry_from(task: Task, tables: Sequence[NDArray[np.generic] | None], cursors: NDArray[np.generic]) -> Carry:
    """Undo `tables_of`."""
    carry = jax.tree.unflatten(jax.tree.structure(in_plug(task, task.first)), tables)
    position = task.step.sampler.rows.positions_at(cursors.view(np.uint32))
    return with_shared(task, carry, lambda table: table[:, 0])._replace(position=position, notes=None)


def with_shared(task: Task, carry: Carry, change: Callable[[PyTree], PyTree]) -> Carry:
    """The carry, with a change to each array that the columns of a run have in common."""
    return carry._replace(**{name: jax.tree.map(change, getattr(carry, name)) for name in shared_fields(task.step)})


def plugs_for(task: Task) -> dict[int, Plug]:
    """A plug for each of the task's turns. Raises Unsupported."""
    ranges = {id(array): Range(low, high) for array, low, high in task.step.sampler.bounds()}
    tables, carry = jax.tree.flatten(first := in_plug(task, task.first))
    alike = with_shared(task, jax.tree.map(lambda table: False, first), lambda table: True)

    def given(array: NDArray[np.generic], is_alike: bool = True) -> Given:
        return Given(np.shape(array), np.result_type(array), ranges.get(id(array)), is_alike)

    signature = Signature(
        step=jax.tree.structure(task.step),
        shared=tuple(map(given, jax.tree.leaves(task.step))),
        carry=carry,
        tables=tuple(map(given, tables, jax.tree.leaves(alike))),
        settings=jax.tree.structure(task.settings),
        rows=task.step.sampler.rows.count or 1,
        variants=task.variants,
    )
    return {turn: translated(signature._replace(step=jax.tree.structure(task.step.at(turn)))) for turn in task.turns}


@lru_cache(maxsize=32)
def translated(signature: Signature) -> Plug:
    def flat_step(
        tables: list[Array], shared: list[Array], settings: list[Array], alpha: Array, row: Array, now: list[Array]
    ) -> list[Array]:
        step, carry = jax.tree.unflatten(signature.step, shared), jax.tree.unflatten(signature.carry, tables)
        seed_low, seed_high, run, number, *words = now
        blocks = {stream: jnp.stack(words[4 * i : 4 * i + 4]) for i, stream in enumerate(BLOCK_STREAMS)}
        clock = Clock.at(jnp.stack([seed_low, seed_high]), run, number)._replace(blocks=blocks)
        fixed = jax.tree.unflatten(signature.settings, settings)
        return jax.tree.leaves(step(carry, alpha, fixed, row=row, clock=clock, number=number.astype(jnp.float64))[0])

    settings: list[Range | None] = [None] * signature.settings.num_leaves
    settings[Settings._fields.index("variant")] = Range(0, signature.variants - 1)
    with jax.enable_x64(True):
        return compile_step(flat_step, signature.tables, signature.shared, rows=signature.rows, settings=settings)
