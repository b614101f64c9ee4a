"""Counting visits, for the stepsizes, rules and behaviours that depend on them. Each table of a rule has its counts."""

from collections.abc import Callable

import jax
from jax import Array

from .indexing import add_at, take
from .transition import Transition, is_batch


def counts_shape(table: tuple[int, ...], tables: int) -> tuple[int, ...]:
    return (tables, *table) if tables > 1 else table


def of_pairs(visits: Array) -> Array:
    """As (state, action), over all tables."""
    return visits.sum(0) if visits.ndim == 3 else visits


def count_visit(visits: Array, t: Transition, table_of: Callable[[Transition], Array] | None) -> tuple[Array, Array]:
    """The new counts, and the number of this visit, from 1. A batch of transitions gives a number for each."""
    entry: tuple[Array, ...] = t.state, t.action
    if table_of is not None:
        entry = (jax.vmap(table_of) if is_batch(t) else table_of)(t), *entry
    visits = add_at(visits, entry, 1)
    return visits, take(visits, entry)
