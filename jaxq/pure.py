"""The pure layer: one run and one stepsize, for users to `jit`, `vmap` and `scan` themselves."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Int, UInt32

from .common.jax_settings import standard_promotion
from .common.numbers import whole
from .core.exploration import FIRST_WALKER, MAX_TIME_LIMIT, Exploration, as_behaviour, following
from .core.packing import on_packed, packed, unpacked
from .core.philox import Clock, as_words, seed_words
from .core.recorder import Recorder, Request, keepers
from .core.rule import TABLE, Rule, estimate_of, update_for
from .core.sampler import Sampler, is_known
from .core.slices import with_slices_in_range
from .core.step import Memories, Observation, extras_needed, given_only, learn, observe
from .core.suitability import require_first_state
from .core.sweep import SYNCHRONOUS, TRAJECTORY, Sweep, checked_sampling, sweep_for
from .core.tracer_errors import explained_tracer_errors
from .core.transition import Transition
from .core.unavailable import Masking
from .core.visits import counts_shape
from .core.walk import Walk
from .problems.behaviour import behaviour_table
from .problems.mdp import MDP
from .recorders.choosing import named_recorders, split_record
from .recorders.episodes import episode_recorders
from .rules import q_learning


@jax.tree_util.register_static
@dataclass(frozen=True)
class BoundRule:
    rule: Rule


class RecordedLearner(NamedTuple):
    learner: Any
    recorders: tuple[Recorder, ...]
    memories: Memories
    visits: Any
    walker: Any
    bound: BoundRule | None


class LongCount(NamedTuple):
    step: Any
    overflow: Any


@jax.tree_util.register_pytree_node_class
@dataclass(frozen=True)
class State:
    """What `step` carries. Like a named tuple, it unpacks to its first five fields and has `_replace`.

    Attributes:
        learner: The rule's state.
        position: The state that the walk is in. If the behaviour explores or episodes have a time limit, see `walker`.
        step: How many steps were taken. A 32-bit `step` stops at 2³¹ − 1, and `steps_taken` counts on.
        seed, run: With the step, these decide every random draw.
        visits: The visits to each pair, if the rule or the behaviour may read them.
        walker: The state, any action that is already chosen, and the age of the episode, which is 0 between episodes.
    """

    learner: Any
    position: Int[Array, ""]
    step: Int[Array, ""]
    seed: UInt32[Array, "2"]
    run: UInt32[Array, ""]
    overflow: Any = None  # the steps that `step` has no room for, as a low and a high word
    recorders: tuple[Recorder, ...] = ()
    memories: Memories = field(default_factory=dict)
    visits: Any = None
    walker: Any = None
    bound: BoundRule | None = None  # the rule that `init` was given

    _fields = ("learner", "position", "step", "seed", "run")

    def __post_init__(self) -> None:
        if self.overflow is None and hasattr(self.step, "dtype"):
            object.__setattr__(self, "overflow", np.zeros((*self.step.shape, 2), np.uint32))

    def tree_flatten(self) -> tuple[tuple[Any, ...], None]:
        """Always five children, so that a State of five axes works as `in_axes`."""
        recorded = RecordedLearner(self.learner, self.recorders, self.memories, self.visits, self.walker, self.bound)
        learner = recorded if self.recorders or self.visits is not None or self.bound else self.learner
        count = self.step if self.overflow is None else LongCount(self.step, self.overflow)
        return (learner, self.position, count, self.seed, self.run), None

    @classmethod
    def tree_unflatten(cls, _: None, children: tuple[Any, ...]) -> "State":
        fields = dict(zip(cls._fields, children, strict=True))
        for child in children:
            if isinstance(child, RecordedLearner | LongCount):
                fields |= child._asdict()
        return cls(**fields)

    @property
    def q(self) -> Array:
        """The current estimate."""
        return estimate_of(self.learner)

    @property
    def steps_taken(self) -> Float[Array, ""]:
        """The number of steps, as a float, for a stepsize schedule to read."""
        overflow = jnp.asarray(self.overflow, float)
        return jnp.asarray(self.step, float) + (overflow[..., 0] + 2.0**32 * overflow[..., 1])

    @standard_promotion()
    def read(self, name: str) -> Array:
        """A record that `init` was asked for, such as "tail_average". Call it on one run, inside any `vmap`."""
        chex.assert_rank(self.step, 0, custom_message="Call read inside the function that you vmap.")
        for recorder in self.recorders:
            if recorder.name == name:
                return recorder.read(self.memories.get(recorder.memory), self.learner, self.steps_taken)
        raise ValueError(f'{name} was not recorded. Pass record="{name}" to jaxq.init.')

    def __iter__(self) -> Iterator[Any]:
        return (getattr(self, name) for name in self._fields)

    def __getitem__(self, index: Any) -> Any:
        return tuple(iter(self))[index]

    def __len__(self) -> int:
        return len(self._fields)

    def _asdict(self) -> dict[str, Any]:
        return dict(zip(self._fields, self, strict=True))

    def _replace(self, **changes: Any) -> "State":
        return replace(self, **changes)


def sampler(
    mdp: MDP,
    behaviour: Any = None,
    *,
    sampling: str = TRAJECTORY,
    rule: Rule | None = None,
    time_limit: int | None = None,
) -> Sampler:
    """The source that `init` and `step` draw from: `mdp` under a behaviour policy, uniform by default.

    `behaviour` and `time_limit` are as in `simulate`. With `sampling="synchronous"`, each step gives a batch of
    transitions, one for each entry of `rule`'s table.

    >>> import jaxq
    >>> jaxq.sampler(jaxq.envs.gridworld_1x3()).outcomes.available.shape
    (3, 2)
    """
    if not isinstance(mdp, MDP):
        raise TypeError(f"sampler takes an MDP, not {type(mdp).__name__}. For a log, use log.to_mdp(gamma).")
    explorer, synchronous = as_behaviour(behaviour), checked_sampling(sampling) == SYNCHRONOUS
    source: Walk | Sweep | Exploration
    if explorer is None and time_limit is None:
        source = sweep_for(rule.dims if rule else TABLE, mdp, behaviour) if synchronous else Walk.of(mdp, behaviour)
    elif synchronous:
        raise ValueError("Synchronous sampling follows no trajectory. Give a fixed behaviour, and no time_limit.")
    else:
        most = None if time_limit is None else whole(time_limit, "time_limit", least=1, most=MAX_TIME_LIMIT)
        source = Exploration.of(mdp, (explorer or following(mdp, behaviour)).draw, time_limit=most)
    found = Sampler(source, None if explorer else behaviour_table(mdp, behaviour), ~mdp.terminal, explorer)
    if rule is not None:
        found.require_fit(rule)
    return found


@standard_promotion()
def init(
    source: Sampler,
    seed: ArrayLike = 0,
    run: ArrayLike = 0,
    q0: ArrayLike = 0.0,
    rule: Rule | None = None,
    *,
    record: Any = (),
    burn_in: ArrayLike = 0,
    episodes: int | None = None,
) -> State:
    """The state before step 0. It computes in float64 inside `jax.enable_x64(True)`, and in float32 outside.

    Args:
        source: From `jaxq.sampler`.
        seed: A whole number or a JAX key. `jax.random.key(7)` gives the same run as 7.
        run, q0, rule: As in `simulate`, for one run. The state remembers the rule for `step`.
        record: What `State.read` is to give: "tail_average" or others, as in `simulate`.
        burn_in: The first iterate of the tail average.
        episodes: How many episodes to keep "episode_return" and "episode_length" of.

    >>> import jaxq
    >>> jaxq.init(jaxq.sampler(jaxq.envs.gridworld_1x3())).q.shape
    (3, 2)
    """
    bound, rule = None if rule is None else BoundRule(rule), q_learning() if rule is None else rule
    source.require_fit(rule)
    source.require_episodes(episodes)
    chex.assert_rank([run, burn_in], 0)
    for name, number, most in (("run", run, 2**32 - 1), ("burn_in", burn_in, 2**53)):
        if is_known(number):
            whole(number, name, least=0, most=most)
    available = source.outcomes.available
    shape = rule.shape(available.shape)
    chex.assert_is_broadcastable(jnp.shape(q0), shape)
    source.require_finite(q0, rule)
    learner = rule.start(jnp.broadcast_to(jnp.asarray(q0, float), shape), available)
    require_first_state(rule, learner, shape, jnp.result_type(float))
    names, functions = split_record(record)
    request = Request(names, jnp.asarray(burn_in, float), table=available.shape)
    recorders = (*named_recorders(request), *episode_recorders(episodes), *functions)
    explores = isinstance(source.source, Exploration)
    counted = explores or "visits" in source.needs(rule, learner).extras
    key, number, zero = words_of_seed(seed), jnp.asarray(run, jnp.uint32), jnp.zeros((), int)
    return State(
        unpacked(learner),
        position=source.source.first_position(Clock.at(key, number, zero)),
        step=zero,
        seed=key,
        run=number,
        recorders=recorders,
        memories={name: recorder.init(learner) for name, recorder in keepers(recorders).items()},
        visits=jnp.zeros(counts_shape(available.shape, rule.traits.tables)) if counted else None,
        walker=FIRST_WALKER if explores else None,
        bound=bound,
    )


def words_of_seed(seed: Any) -> UInt32[Array, "2"]:
    """The low and high words of a number, or the words of a key, which has the high one first."""
    if isinstance(seed, int | np.integer):
        return jnp.asarray(seed_words(whole(int(seed), "seed", least=0, most=2**64 - 1)))
    seed = jnp.asarray(seed)
    if jax.dtypes.issubdtype(seed.dtype, jax.dtypes.prng_key) or (seed.ndim == 1 and seed.dtype == jnp.uint32):
        words = jax.random.key_data(seed)
        chex.assert_rank(words, 1, custom_message="Give one key, and vmap over several.")
        # A longer key, of another generator, has no number that it stands for.
        return words[::-1] if len(words) == 2 else jax.random.bits(seed, (2,), jnp.uint32)
    chex.assert_rank(seed, 0)
    chex.assert_type(seed.astype(int) if seed.dtype.kind == "u" else seed, int)
    return jnp.stack(as_words(seed))


@standard_promotion()
def step(
    source: Sampler,
    state: State,
    alpha: ArrayLike,
    rule: Rule | None = None,
    *,
    params: Mapping[str, Any] | None = None,
) -> tuple[State, Transition]:
    """Draw one transition, learn from it and record it. `simulate` takes the same step at the same seed and run.

    The rule is by default the one that `init` was given. `params` gives any parameter of the rule or the behaviour
    another value than its default.

    >>> import jax, jax.numpy as jnp, jaxq
    >>> source, alphas = jaxq.sampler(jaxq.envs.gridworld_1x3()), jnp.array([0.1, 0.2])
    >>> def tail_average(key, alpha):
    ...     start = jaxq.init(source, seed=key, record="tail_average", burn_in=500)
    ...     end, _ = jax.lax.scan(lambda state, _: jaxq.step(source, state, alpha), start, length=1000)
    ...     return end.read("tail_average")
    >>> def extrapolated(key):
    ...     return jaxq.extrapolate(jax.vmap(tail_average, (None, 0))(key, alphas), stepsizes=alphas)
    >>> jax.jit(jax.vmap(extrapolated))(jax.random.split(jax.random.key(0), 8)).shape
    (8, 1, 3, 2)
    """
    if rule is None:
        rule = q_learning() if state.bound is None else state.bound.rule
    source.require_fit(rule)
    state, learner = replace(state, step=jnp.asarray(state.step)), packed(state.learner)
    chex.assert_rank([alpha, state.position, state.step], 0)
    chex.assert_shape(state.q, rule.shape(source.outcomes.available.shape))
    rule_params, behaviour_params = source.parameters(rule, params)
    needs = source.needs(rule, learner)
    if "visits" in needs.extras and state.visits is None:
        raise ValueError(f"{rule.name} reads the visits, which this state does not count. Pass rule= to jaxq.init too.")

    draws = source.source
    if isinstance(draws, Exploration):
        draws = replace(draws, features=rule.features)
    update = on_packed(update_for(rule, isinstance(draws, Sweep)))
    if needs.masking:
        update = Masking(update, source.outcomes.available)
    clock, recorders, before = clock_of(state), keepers(state.recorders), state.steps_taken
    rows, positions = draws.draw(state.position, clock, 1)
    stepsize = source.stepsize(alpha, rule)

    def observe_and_learn() -> tuple[Observation, tuple[Any, Memories]]:
        seen = observe(
            draws,
            rows[0],
            clock,
            step=before,
            learner=learner,
            walker=state.walker,
            visits=state.visits,
            table_of=rule.traits.table_of,
            behaviour_params=behaviour_params,
            extras=extras_needed(needs.extras, recorders),
        )
        given = given_only(needs.extras, update, rule_params)
        return seen, learn(
            given, recorders, learner, state.memories, transition=seen.transition, alpha=stepsize, step=before
        )

    with explained_tracer_errors():
        (seen, walker, visits, _), (learner, memories) = with_slices_in_range(observe_and_learn)
    state = replace(
        state, learner=unpacked(learner), memories=memories, position=positions[0], visits=visits, walker=walker
    )
    return restarted_where_due(counted_on(state), before), seen


def restarted_where_due(state: State, before: Array) -> State:
    """Start afresh the memories whose restart came with the last step, which was number `before`."""
    learner, memories = state.learner, dict(state.memories)
    for name, recorder in keepers(state.recorders).items():
        if recorder.restart_step is not None:
            due = (before < recorder.restart_step) & (recorder.restart_step <= state.steps_taken)
            restarted = recorder.restart(memories[name], learner)
            memories[name] = jax.tree.map(partial(jnp.where, due), restarted, memories[name])
    return replace(state, memories=memories)


def clock_of(state: State) -> Clock:
    low, high = jnp.asarray(state.overflow)
    clock = Clock.at(state.seed, state.run, state.step).later(low)
    return clock._replace(high=clock.high + high)


def counted_on(state: State) -> State:
    """The state with one more step: in `step` while that has room, and then in `overflow`."""
    count, (low, high) = state.step, jnp.asarray(state.overflow)
    full = count == np.array(jnp.iinfo(count.dtype).max, count.dtype)
    after = low + full.astype(jnp.uint32)
    overflow = jnp.stack([after, high + (after < low).astype(jnp.uint32)])
    return replace(state, step=jnp.where(full, count, count + 1), overflow=overflow)
