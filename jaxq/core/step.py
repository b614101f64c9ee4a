"""One step of one run at one stepsize. `build_step` makes it, and the pure layer and both engines all run that."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import PyTreeDef
from jax.typing import ArrayLike
from jaxtyping import PyTree

from .batches import require_separate_assignments, update_synchronously
from .behaviour import Agent, Behaviour
from .indexing import add_at, take
from .packing import RuleState, described, estimate_of, masked
from .philox import Clock
from .recorder import Change, Memory, Recorder, by_memory
from .rule import Mask, PlainUpdate, Rule, example_numbers, extras_read
from .sampler import Sampler, Walker
from .tracing import Untraceable, arguments_read, is_known, shapes_of
from .transition import EXTRAS, Extras, Transition, extras_among, is_batch, with_blank_extras
from .writes import Assignment, Write, Writes, difference, update_with_writes


class Carry(NamedTuple):
    """All that a run carries from one step to the next."""

    position: PyTree  # among the source's rows; None inside a plug, whose time loop holds it
    visits: PyTree  # to each pair; None if nothing depends on them
    learner: RuleState  # the rule's packed state
    memories: dict[str, Memory]  # the recorders'
    walker: Walker = None


class Settings(NamedTuple):
    """The numbers that stay fixed throughout a run."""

    visit_offset: ArrayLike = 0.0  # the stepsize is divided by (visits + offset) ** exponent
    visit_exponent: ArrayLike = 0.0
    variant: ArrayLike = 0  # the number of this combination of the parameters
    rule_params: tuple[ArrayLike, ...] = ()
    behaviour_params: tuple[ArrayLike, ...] = ()


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Step:
    """A pytree, whose leaves are the arrays that all runs read.

    The code is in its static fields, so steps that differ only in their numbers share one compiled program.
    """

    sampler: Sampler
    recorders: dict[str, Recorder]  # one for each memory
    mask: Mask  # None unless the update can write over the −inf of entries that do not exist
    update: PlainUpdate = field(metadata={"static": True})
    draw_action: Callable[..., Array] | None = field(metadata={"static": True})  # of a behaviour that explores
    tables: int = field(metadata={"static": True})
    table_of: Callable[[Transition], Array] | None = field(metadata={"static": True})
    extras: Extras = field(metadata={"static": True})  # those that the rule or a recorder reads
    by_visits: bool = field(metadata={"static": True})  # whether the stepsize falls with them
    recording: tuple[str, ...] = field(metadata={"static": True})  # the memories that have work to do

    def init(self, learner: RuleState) -> Carry:
        """The carry before step 0. Its position is yet to be drawn, by `sampler.rows`."""
        sampler, visits = self.sampler, None
        if self.by_visits or "visits" in self.extras or sampler.first_walker is not None:
            pairs = tuple(sampler.sizes.values())
            shape = (self.tables, *pairs) if self.tables > 1 else pairs
            visits = np.broadcast_to(np.zeros((), estimate_of(learner).dtype), shape)
        memories = {name: recorder.init(learner) for name, recorder in self.recorders.items()}
        return Carry(np.zeros((), np.int32), visits, learner, memories, sampler.first_walker)

    def __call__(
        self, carry: Carry, alpha: Array, settings: Settings, *, row: Array, clock: Clock, number: Array
    ) -> tuple[Carry, Transition]:
        """Take step `number`, which got this row: observe, count the visit, learn and record."""
        chex.assert_rank([alpha, row, number], 0)
        chex.assert_type(number, float)

        agent = Agent(carry.learner, self.by_pair(carry.visits), number, self.draw_action, settings.behaviour_params)
        t, walker = self.sampler.observe(row, clock, walker=carry.walker, agent=agent, extras=self.extras)
        chex.assert_shape([t.state, t.action, t.reward], (self.sampler.batch,) if self.sampler.batch else ())
        chex.assert_type([t.state, t.action, t.reward, t.discount], [int, int, float, float])

        if "step" in self.extras:
            t = replace(t, step=jnp.broadcast_to(number, t.state.shape))
        visits = carry.visits
        if visits is not None:
            visits, count = self.count_visit(visits, t)
            if self.by_visits:
                alpha = alpha * (count + settings.visit_offset) ** -jnp.asarray(settings.visit_exponent)
        if "visits" in self.extras:
            t = replace(t, visits=take(self.by_pair(visits), (t.state, t.action)))

        learner, writes = self.learn(carry.learner, t, alpha, settings.rule_params, find_writes=bool(self.recording))
        change = Change(number, with_blank_extras(t), carry.learner, learner, writes, settings.variant)
        memories = {name: self.recorders[name].update(carry.memories[name], change) for name in self.recording}
        return Carry(carry.position, visits, learner, carry.memories | memories, walker), t

    def learn(
        self, learner: RuleState, t: Transition, alpha: Array, params: Sequence[ArrayLike], *, find_writes: bool = True
    ) -> tuple[RuleState, Writes]:
        """The learner after the rule's update, and the writes to its estimate."""

        def update(learner: RuleState, t: Transition, alpha: Array) -> RuleState:
            if self.mask is None:
                return self.update(learner, t, alpha, *params)
            after, writes = update_with_writes(self.update, learner, t, alpha, *params)
            return masked_again(after, next(writes), self.mask)

        if is_batch(t):
            after = update_synchronously(update, learner, t, alpha)
            writes: Writes = (Write((), difference(estimate_of(after), estimate_of(learner))),)
        elif find_writes:
            after, by_leaf = update_with_writes(update, learner, t, alpha)
            writes = next(by_leaf)  # the estimate comes first
        else:
            after, writes = update(learner, t, alpha), ()
        chex.assert_trees_all_equal_shapes(after, learner)
        return after, writes

    def count_visit(self, visits: Array, t: Transition) -> tuple[Array, Array]:
        """The new counts, and the number of this visit, from 1, in the table that learns from it."""
        entry: tuple[Array, ...] = t.state, t.action
        if self.table_of is not None:
            entry = (jax.vmap(self.table_of) if is_batch(t) else self.table_of)(with_blank_extras(t)), *entry
        visits = add_at(visits, entry, 1)
        return visits, take(visits, entry)

    def by_pair(self, visits: PyTree) -> PyTree:
        """The visits to each pair, over all of the rule's tables."""
        return visits.sum(0) if visits is not None and self.tables > 1 else visits

    def at(self, number: int) -> "Step":
        """The step without the recorders that have nothing to do yet at step `number`."""
        return replace(self, recording=tuple(name for name, r in self.recorders.items() if r.first_step <= number))

    def example_change(self, learner: RuleState) -> Change:
        """The shapes of what a recorder is shown."""
        number, t = shapes_of(jnp.result_type(float).type(0)), shapes_of(self.sampler.example())
        if self.sampler.batch:
            t = jax.tree.map(lambda one: jax.ShapeDtypeStruct((self.sampler.batch, *one.shape), one.dtype), t)
        after, writes = jax.eval_shape(self.learn, learner, t, number, [number] * self.update.n_params)
        return shapes_of(Change(number, t, learner, after, writes, 0))


def masked_again(learner: RuleState, to_estimate: Writes, mask: ArrayLike) -> RuleState:
    """With −inf put back wherever a write covered more than one entry."""
    (estimate, *others), structure = jax.tree.flatten(learner)
    for place, _ in to_estimate:
        if not place:
            estimate = masked(estimate, mask)
        elif len(place) < estimate.ndim:
            estimate = estimate.at[place].set(masked(take(estimate, place), take(mask, place)))
    return jax.tree.unflatten(structure, [estimate, *others])


def build_step(
    sampler: Sampler,
    behaviour: Behaviour | None,
    rule: Rule,
    recorders: Iterable[Recorder] = (),
    *,
    learner: RuleState,
    by_visits: bool = False,
) -> Step:
    """Check that the parts go together, and bind them.

    Args:
        behaviour: One that explores, or None if the source has a fixed one.
        learner: The rule's packed state, of which only the shapes are read.
        by_visits: Whether any stepsize falls with the visits.
    """
    sampler, keepers = sampler.for_rule(rule), by_memory(recorders)
    leaves, structure = jax.tree.flatten(shapes_of((learner, sampler.example())))
    needs = needs_of(rule, structure, tuple(leaves), batched=bool(sampler.batch))
    extras = {*needs.extras, *(name for recorder in keepers.values() for name in recorder.extras)}
    if "next_action" in extras and "next_action" not in needs.extras:
        raise ValueError(
            f"A recorder reads t.next_action, and {rule.name} does not. Choosing it early would change the run. Keep "
            "each transition in the recorder's memory, and read the next one's action."
        )
    mask = sampler.mask(rule.dims)
    return Step(
        sampler=sampler,
        recorders=keepers,
        mask=mask if needs.writes_rows and not (is_known(mask) and np.all(mask)) else None,
        update=PlainUpdate.of(rule),
        draw_action=behaviour.draw if behaviour else None,
        tables=rule.tables,
        table_of=rule.table_of,
        extras=tuple(name for name in EXTRAS if name in extras),
        by_visits=by_visits,
        recording=tuple(keepers),
    )


class Needs(NamedTuple):
    extras: Extras
    writes_rows: bool  # whether it writes more than single entries of the estimate


@lru_cache(maxsize=64)
def needs_of(rule: Rule, structure: PyTreeDef, leaves: tuple[jax.ShapeDtypeStruct, ...], *, batched: bool) -> Needs:
    """What the rule's jaxpr shows, for a learner and a transition of these shapes. Refuses a faulty update."""
    learner, t = jax.tree.unflatten(structure, leaves)
    update, numbers = PlainUpdate.of(rule), example_numbers(rule)
    try:
        extras = extras_read(rule, learner, t)
    except Untraceable:  # outside `jit`, the pure layer can still step through a rule with Python's own `if`
        return Needs(tuple(EXTRAS), writes_rows=False)
    if rule.table_of:
        if "visits" in (own := extras_among(arguments_read(rule.table_of, t)[0])):
            raise ValueError(
                f"table_of of {rule.name} reads t.visits, which depend on its answer. Use t.key or t.step."
            )
        extras += own
    after = jax.eval_shape(update, learner, t, *numbers)
    if described(after) != described(learner):
        raise ValueError(
            f"update of {rule.name} is given {described(learner)} and returns {described(after)}. It must return the "
            "new state, with the same structure, shapes and types."
        )
    writes = jax.eval_shape(lambda *given: list(update_with_writes(update, *given)[1]), learner, t, *numbers)
    if batched and any(isinstance(write, Assignment) for to_leaf in writes for write in to_leaf):
        require_separate_assignments(rule, learner, t)
    return Needs(extras, any(len(write.place) < estimate_of(learner).ndim for write in writes[0]))
