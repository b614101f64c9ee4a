"""One step of one run at one stepsize. `build_step` makes it, and the pure layer and both engines all run that."""

from collections.abc import Callable, Iterable, Mapping, Sequence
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
from .behaviour import Agent, Behaviour, Situation
from .indexing import add_at, take
from .packing import RuleState, described, entries_of, estimate_of, layout_of, masked, on_packed
from .params import schedules_of
from .philox import Clock
from .recorder import Change, Memory, Recorder, by_memory
from .rule import Mask, PlainUpdate, Rule, example_numbers, extras_read
from .sampler import Sampler, Walker
from .schedules import Schedules, values_now
from .tracing import Untraceable, arguments_read, explained_tracer_errors, is_known, shapes_of
from .transition import EXTRAS, Extras, Seen, Transition, extras_among, is_batch, with_blank_extras
from .trees import writes_to_vector
from .writes import Assignment, Write, Writes, difference, update_with_writes


class Carry(NamedTuple):
    """All that a run carries from one step to the next."""

    position: PyTree  # among the source's rows; None inside a plug, whose time loop holds it
    visits: PyTree  # to each pair; None if nothing depends on them
    learner: RuleState  # the rule's packed state
    memories: dict[str, Memory]  # the recorders'
    walker: Walker = None
    episode: PyTree = None  # how many have ended; None unless a schedule goes by them
    notes: PyTree = None  # of the recorders that keep one, by memory; None outside a plug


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
    rule_schedules: Schedules = field(metadata={"static": True})
    behaviour_schedules: Schedules = field(metadata={"static": True})
    tables: int = field(metadata={"static": True})
    table_of: Callable[..., Array] | None = field(metadata={"static": True})
    extras: Extras = field(metadata={"static": True})  # those that the rule or a recorder reads
    by_visits: bool = field(metadata={"static": True})  # whether the stepsize falls with them
    recording: tuple[str, ...] = field(metadata={"static": True})  # the memories that have work to do

    def init(self, learner: RuleState) -> Carry:
        """The carry before step 0. Its position and any walker of its own are yet to be drawn, by the sampler."""
        sampler, visits, zero = self.sampler, None, np.zeros((), jnp.result_type(float))
        if self.by_visits or "visits" in self.extras or (sampler.walks_apart and "state" in sampler.sizes):
            pairs = tuple(sampler.sizes.values())
            visits = np.broadcast_to(zero, (self.tables, *pairs) if self.tables > 1 else pairs)
        memories = {name: recorder.init(learner) for name, recorder in self.recorders.items()}
        episode = zero if by_episode(self.rule_schedules + self.behaviour_schedules) else None
        return Carry(np.zeros((), np.int32), visits, learner, memories, sampler.first_walker, episode)

    def __call__(
        self, carry: Carry, alpha: Array, settings: Settings, *, row: Array, clock: Clock, number: Array
    ) -> tuple[Carry, Seen]:
        """Take step `number`, which got this row: observe, count the visit, learn and record."""
        chex.assert_rank([alpha, row, number], 0)
        chex.assert_type(number, float)

        agent = self.agent(carry, settings, number)
        t, walker = self.sampler.observe(row, clock, walker=carry.walker, agent=agent, extras=self.extras)
        if isinstance(t, Transition) and "step" in self.extras:
            t = replace(t, step=jnp.broadcast_to(number, t.reward.shape))
        visits = carry.visits
        if visits is not None:
            visits, count = self.count_visit(visits, t)
            if self.by_visits:
                alpha = alpha * (count + settings.visit_offset) ** -jnp.asarray(settings.visit_exponent)
        if isinstance(t, Transition) and "visits" in self.extras:
            t = replace(t, visits=take(self.by_pair(visits), self.pair_of(t)))

        # A schedule that leaves its range spoils the run, which then counts as diverged.
        for schedule in filter(None, self.rule_schedules + self.behaviour_schedules):
            alpha = jnp.where(jnp.isnan(schedule(carry.episode if schedule.by_episode else number)), jnp.nan, alpha)
        params = values_now(self.rule_schedules, settings.rule_params, number, carry.episode)
        find_writes = any(self.recorders[name].reads_writes for name in self.recording)
        learner, writes = self.learn(carry.learner, t, alpha, params, find_writes=find_writes)

        change = Change(number, with_blank_extras(t), carry.learner, learner, writes, settings.variant)
        memories, notes = self.record(carry, change)
        episode = None if carry.episode is None else carry.episode + change.transition.ended
        return Carry(carry.position, visits, learner, memories, walker, episode, notes), t

    def record(self, carry: Carry, change: Change) -> tuple[dict[str, Memory], PyTree]:
        memories, notes = dict(carry.memories), carry.notes and dict(carry.notes)
        for name in self.recording:
            if notes and name in notes:
                memories[name], notes[name] = self.recorders[name].update_with_note(memories[name], notes[name], change)
            else:
                memories[name] = self.recorders[name].update(memories[name], change)
        return memories, notes

    def agent(self, carry: Carry, settings: Settings, number: Array) -> Agent:
        def draw(here: Situation, bits: Array) -> Array:
            assert self.draw_action is not None
            params = values_now(self.behaviour_schedules, settings.behaviour_params, here.step, carry.episode)
            return self.draw_action(here, bits, *params)

        return Agent(carry.learner, self.by_pair(carry.visits), number, draw if self.draw_action else None)

    def learn(
        self, learner: RuleState, t: Seen, alpha: Array, params: Sequence[ArrayLike], *, find_writes: bool = True
    ) -> tuple[RuleState, Writes]:
        """The learner after the rule's update, and the writes to its estimate."""

        def update(learner: RuleState, t: Seen, alpha: Array) -> RuleState:
            if self.mask is None:
                return self.update(learner, t, alpha, *params)
            after, writes = update_with_writes(self.update, learner, t, alpha, *params)
            return masked_again(after, next(writes), self.mask)

        if is_batch(t):
            after = update_synchronously(update, learner, t, alpha)  # type: ignore[arg-type]
            writes: Writes = (Write((), difference(entries_of(after), entries_of(learner))),)
        elif find_writes:
            after, by_leaf = update_with_writes(update, learner, t, alpha)  # the estimate's leaves come first
            writes = writes_to_vector(by_leaf, layout) if (layout := layout_of(learner)) else next(by_leaf)
        else:
            after, writes = update(learner, t, alpha), ()
        chex.assert_trees_all_equal_shapes(after, learner)
        return after, writes

    def pair_of(self, t: Seen) -> tuple[Array, ...]:
        """Its state, and its action if the problem has any."""
        return tuple(getattr(t, dim) for dim in self.sampler.sizes)

    def count_visit(self, visits: Array, t: Seen) -> tuple[Array, Array]:
        """The new counts, and the number of this visit, from 1, in the table that learns from it."""
        entry = self.pair_of(t)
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


def by_episode(schedules: Schedules) -> bool:
    return any(schedule.by_episode for schedule in schedules if schedule)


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
    params: Mapping[str, object] | None = None,
) -> Step:
    """Check that the parts go together, and bind them.

    Args:
        behaviour: One that explores, or None if the source has a fixed one.
        rule: One that is fitted.
        learner: The rule's packed state, of which only the shapes are read.
        by_visits: Whether any stepsize falls with the visits.
        params: Those that are given in place of defaults, of which only the schedules are read.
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
    if (by_visits or "visits" in extras) and "state" not in sampler.sizes:
        user = "A stepsize by visits" if by_visits else "t.visits"
        raise ValueError(f"{user} needs states that can be counted, and this problem has none. Go by the step instead.")
    of_rule, of_behaviour = (schedules_of(owner, params or {}) for owner in (rule, behaviour))
    if by_episode(of_rule + of_behaviour):
        sampler.require_episodes()
        extras.add("ended")
    mask = sampler.mask(rule.dims)
    return Step(
        sampler=sampler,
        recorders=keepers,
        mask=mask if needs.writes_rows and not (is_known(mask) and np.all(mask)) else None,
        update=PlainUpdate.of(rule),
        draw_action=behaviour.draw if behaviour else None,
        rule_schedules=of_rule,
        behaviour_schedules=of_behaviour,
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
    if rule.values and isinstance(t, Transition):
        require_a_value_for_each_action(rule, estimate_of(learner), t)
    after = jax.eval_shape(update, learner, t, *numbers)
    if described(after) != described(learner):
        raise ValueError(
            f"update of {rule.name} is given {described(learner)} and returns {described(after)}. It must return the "
            "new state, with the same structure, shapes and types."
        )
    writes = jax.eval_shape(lambda *given: list(update_with_writes(update, *given)[1]), learner, t, *numbers)
    if batched and any(isinstance(write, Assignment) for to_leaf in writes for write in to_leaf):
        require_separate_assignments(rule, learner, t)
    return Needs(extras, any(len(write.place) < len(rule.dims) for write in writes[0]))


def require_a_value_for_each_action(rule: Rule, estimate: PyTree, t: Transition) -> None:
    assert rule.values is not None
    with explained_tracer_errors():
        values = jax.eval_shape(on_packed(rule.values), estimate, t.state)
    if getattr(values, "shape", None) != t.next_available.shape or not jnp.issubdtype(values.dtype, jnp.floating):
        raise ValueError(
            f"values of {rule.name} returns {described(values)}, and the problem has n_actions = "
            f"{t.next_available.shape[0]}. It must return one float for each action."
        )
