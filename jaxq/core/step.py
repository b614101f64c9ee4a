"""One step, in two halves. `jaxq.step` and the engines all draw from a source, `observe` and then `learn`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from .exploration import Agent, Exploration
from .indexing import add_at, take
from .params import Update
from .philox import Clock
from .recorder import Change, Recorder
from .rule import estimate_of
from .source import Source
from .transition import Transition, is_batch, with_only
from .visits import count_visit, of_pairs
from .writes import Write, Writes, difference, update_with_writes

Memories = dict[str, Any]


class Observation(NamedTuple):
    transition: Transition
    walker: Any  # after this step; None unless the source is an Exploration
    visits: Any  # after this step; None unless they are counted
    visit: Any  # the number of this visit, in the table that learns from it


def observe(
    source: Source | Exploration,
    row: ArrayLike,
    clock: Clock,
    *,
    step: Array,
    learner: Any,
    walker: Any,
    visits: Any,
    table_of: Callable[[Transition], Array] | None,
    behaviour_params: Sequence[Any],
    extras: tuple[str, ...],
) -> Observation:
    """The transition of this step, with at least the `extras` that the rule and the recorders read."""
    if isinstance(source, Exploration):
        t, walker = source.act(walker, Agent(learner, of_pairs(visits), step, behaviour_params), clock, extras)
    else:
        t = source.transition(row, clock, extras)
    visit = None
    if visits is not None:
        visits, visit = count_visit(visits, t, table_of)
    if "step" in extras:
        t = t._replace(step=jnp.broadcast_to(step, t.state.shape))
    if "visits" in extras:
        t = t._replace(visits=take(of_pairs(visits), (t.state, t.action)))
    return Observation(t, walker, visits, visit)


def given_only(extras: tuple[str, ...], update: Update, params: Sequence[Any]) -> Update:
    """The update at these parameters. It is shown only the extras that it reads, as it was when it was traced."""
    return lambda learner, t, alpha: update(learner, with_only(t, extras), alpha, *params)


def extras_needed(of_rule: tuple[str, ...], recorders: Mapping[str, Recorder]) -> tuple[str, ...]:
    return (*of_rule, *(name for recorder in recorders.values() for name in recorder.extras))


def learn(
    update: Update,
    recorders: Mapping[str, Recorder],
    learner: Any,
    memories: Memories,
    *,
    transition: Transition,
    alpha: Array,
    step: Array,
    variant: ArrayLike = 0,
) -> tuple[Any, Memories]:
    """Apply a rule's `update` to one run at one stepsize, and show the change to the recorder of each memory."""
    chex.assert_rank(step, 0)
    chex.assert_rank(transition.state, {0, 1})
    if is_batch(transition):
        after = update_synchronously(update, learner, transition, alpha)
        writes: Writes = (Write((), difference(estimate_of(after), estimate_of(learner))),)
    elif recorders:
        after, by_leaf = update_with_writes(update, learner, transition, alpha)
        writes = next(by_leaf)  # the estimate comes first
    else:
        after, writes = update(learner, transition, alpha), ()
    chex.assert_trees_all_equal_shapes(after, learner)
    change = Change(step=step, transition=transition, before=learner, after=after, writes=writes, variant=variant)
    return after, memories | {name: recorder.update(memories[name], change) for name, recorder in recorders.items()}


def update_synchronously(update: Update, learner: Any, batch: Transition, alpha: Array) -> Any:
    """Find the update for each transition from the same learner, and add up their changes.

    A change that every transition makes alike even at α = 0, such as the copy of a table, is made once.
    """

    def writes_of(transition: Transition, alpha: Array) -> list[Writes]:
        return list(update_with_writes(update, learner, transition, alpha)[1])

    alphas = jnp.broadcast_to(alpha, batch.state.shape)
    writes = jax.vmap(writes_of)(batch, alphas)
    if any(not write.place for to_leaf in writes for write in to_leaf):
        # With a transition that pays another reward, a sum of rewards that happen to be equal is not taken for a copy.
        other = jax.tree.map(lambda field: field[0], batch)
        other = other._replace(reward=other.reward + 1, discount=other.discount / 2 + 0.25)
        writes = list(map(made_once, writes, jax.vmap(writes_of)(batch, 0 * alphas), writes_of(other, 0 * alphas[0])))
    leaves, structure = jax.tree.flatten(learner)
    return jax.tree.unflatten(structure, map(add_writes, leaves, writes))


def made_once(batches: Writes, idle: Writes, other: Writes) -> Writes:
    """The writes to one leaf, with the part that all of a batch have in common at α = 0 left in only one of them."""
    if not batches or batches[0].place:
        return batches
    common = jnp.where((idle[0].change == other[0].change).all(0), other[0].change, 0)
    return Write((), difference(batches[0].change, common)), Write((), common[None])


def add_writes(table: Array, batches: Writes) -> Array:
    for place, changes in batches:
        table = add_at(table, place, changes) if place else (table + changes.sum(0)).astype(table.dtype)
    return table
