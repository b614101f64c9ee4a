"""The pure layer: one run and one stepsize, for users to `jit`, `vmap` and `scan` themselves.

It makes the checks that `simulate` makes. Inside `jit` a number may not be known yet, and then it cannot be refused.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike
from jaxtyping import Float, Int, PyTree, UInt32

from .common.jax_settings import standard_promotion
from .core.behaviour import Behaviour, as_behaviour
from .core.form import drawn_q0, is_drawn
from .core.packing import RuleState, estimate_of, packed, unpacked
from .core.params import require_in_range
from .core.philox import Clock, as_words, q0_key, seed_words
from .core.recorder import Memory, Recorder, Request, by_memory
from .core.rule import Rule, declared_dims, first_learner, fitted, known_sizes, require_rule, with_defaults
from .core.sampler import Sampler, Walker
from .core.schedules import Schedule
from .core.step import Carry, Settings, build_step, by_episode
from .core.tracing import explained_tracer_errors, is_known
from .core.transition import as_shown
from .core.xla_faults import with_slices_in_range
from .problems.checks import whole
from .problems.mdp import TABLE
from .recorders import make_recorders, split_record
from .rules.q_learning import q_learning
from .sources import Problem, make_source, require_problem


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Experience:
    """What `sampler` returns: the half of a source that runs inside the step, and any behaviour that explores."""

    sampler: Sampler
    behaviour: Behaviour | None = field(metadata={"static": True})


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class State:
    """What `step` carries. It is a pytree, and `state._replace(learner=…)` gives a changed copy.

    Attributes:
        learner: The rule's state. `held` is the same in plain arrays, which is all that `jit` and `scan` can carry.
        position: The state that the walk is in. If the behaviour explores or episodes have a time limit, see `walker`.
        step: How many steps were taken. A 32-bit `step` stops at 2³¹ − 1, and `steps_taken` counts on.
        seed, run: With the step, these decide every random draw.
        visits: The visits to each pair, if the rule or the behaviour may read them.
        walker: The state, any action that is already chosen, and the age of the episode, which is 0 between episodes.
            For a `Process` or an `Environment`, `walker.held.unpack()` gives its state.
        episode: How many episodes have ended, if a schedule goes by them.
        rule: The one that `init` was given.
    """

    held: RuleState
    position: Int[Array, ""]
    step: Int[Array, ""]
    seed: UInt32[Array, "2"]
    run: UInt32[Array, ""]
    overflow: UInt32[Array, "2"]  # the steps that `step` has no room for, as a low and a high word
    recorders: tuple[Recorder, ...]
    memories: dict[str, Memory]
    visits: Float[Array, "..."] | None
    walker: Walker
    episode: Float[Array, ""] | None
    rule: Rule = field(metadata={"static": True})

    def _replace(self, **changes: PyTree) -> "State":
        if "learner" in changes:
            changes["held"] = packed(changes.pop("learner"), self.rule.form.layout)
        return replace(self, **changes)

    @property
    def learner(self) -> RuleState:
        return unpacked(self.held)

    @property
    def q(self) -> PyTree:
        """The current estimate."""
        return unpacked(estimate_of(self.held))

    @property
    def steps_taken(self) -> Float[Array, ""]:
        """The number of steps, as a float, for a stepsize schedule to read."""
        overflow = jnp.asarray(self.overflow, float)
        return jnp.asarray(self.step, float) + (overflow[..., 0] + 2.0**32 * overflow[..., 1])

    @standard_promotion()
    def read(self, name: str) -> Array:
        """A record that `init` was asked for, such as "tail_average". Call it on one run, inside any `vmap`.

        A tree lies flat in it, in the order of `jax.flatten_util.ravel_pytree`.
        """
        chex.assert_rank(self.step, 0, custom_message="Call read inside the function that you vmap.")
        for recorder in self.recorders:
            if recorder.name == name:
                return jnp.asarray(recorder.read(self.memories.get(recorder.memory or ""), self.held, self.steps_taken))
        raise ValueError(f'{name} was not recorded. Pass record="{name}" to jaxq.init.')


def sampler(
    mdp: Problem,
    behaviour: ArrayLike | Behaviour | None = None,
    *,
    sampling: str = "trajectory",
    rule: Rule | None = None,
    time_limit: int | None = None,
) -> Experience:
    """The source that `init` and `step` draw from: any problem of `simulate`, under a behaviour, uniform by default.

    `behaviour`, `sampling` and `time_limit` are as in `simulate`. With `sampling="synchronous"`, each step gives a
    batch of transitions, one for each entry of `rule`'s table.

    >>> import jaxq
    >>> source = jaxq.sampler(jaxq.envs.gridworld_1x3(), sampling="synchronous")
    >>> jaxq.step(source, jaxq.init(source), 0.1)[1].reward.shape
    (6,)
    """
    require_problem(mdp, "sampler")
    if rule is not None:
        require_rule(rule)
    dims = rule.dims if rule else TABLE
    source = make_source(mdp, dims, sampling=sampling, behaviour=behaviour, time_limit=time_limit, traced=False)
    if rule and declared_dims(rule) and set(rule.dims) <= set(known_sizes(rule, source.sampler.sizes)):
        source.sampler.for_rule(fitted(rule, 0.0, source.sampler.sizes)[0])  # the others wait for their q0
    return Experience(source.sampler, as_behaviour(behaviour))


@standard_promotion()
def init(
    source: Experience,
    seed: ArrayLike = 0,
    run: ArrayLike = 0,
    q0: PyTree = 0.0,
    rule: Rule | None = None,
    *,
    record: object = (),
    burn_in: ArrayLike = 0,
    episodes: int | None = None,
    params: Mapping[str, object] | None = None,
    dtype: DTypeLike = float,
) -> State:
    """The state before step 0. It computes in float64 inside `jax.enable_x64(True)`, and in float32 outside.

    Args:
        source: From `jaxq.sampler`.
        seed: A whole number or a JAX key. `jax.random.key(7)` gives the same run as 7.
        run, q0, rule: As in `simulate`, for one run. The state remembers the rule for `step`.
        record: What `State.read` is to give: "tail_average" or others, as in `simulate`.
        burn_in: The first iterate of the tail average.
        episodes: How many episodes to keep "episode_return" and "episode_length" of.
        params: Those that `step` will be given. They matter here only if a schedule among them goes by episode.
        dtype: "float32" runs the rule in single precision, even inside `jax.enable_x64(True)`.

    >>> import jaxq
    >>> jaxq.init(jaxq.sampler(jaxq.envs.gridworld_1x3())).q.shape
    (3, 2)
    """
    rule = q_learning() if rule is None else rule
    require_rule(rule)
    chex.assert_rank([run, burn_in], 0)
    for name, number, most in (("run", run, 2**32 - 1), ("burn_in", burn_in, 2**53)):
        if is_known(number):
            whole(number, name, least=0, most=most)
    if episodes is not None:
        episodes = whole(episodes, "episodes", least=1, most=2**53)

    key, number, zero = words_of_seed(seed), jnp.asarray(run, jnp.uint32), jnp.zeros((), int)
    clock, sizes = Clock.at(key, number, zero), source.sampler.sizes
    if is_drawn(q0):
        q0 = drawn_q0(q0, declared_dims(rule), known_sizes(rule, sizes), q0_key(clock))
    rule, q0 = fitted(rule, q0, sizes, is_single=np.dtype(dtype) == np.float32)
    drawn = source.sampler.for_rule(rule)
    chex.assert_is_broadcastable(jnp.shape(q0), rule.form.shape)
    drawn.require_finite(q0, rule)
    learner = first_learner(rule, jnp.broadcast_to(jnp.asarray(q0, float), rule.form.shape), drawn.mask(rule.dims))
    bind = partial(build_step, drawn, source.behaviour, rule, learner=learner, params=with_schedules(params))
    names, own = split_record(record)
    request = Request(names, sizes, jnp.asarray(burn_in, float), episodes=episodes)
    recorders = make_recorders(request, own, bind(), learner, traced=False)
    carry = bind(recorders).init(learner)
    return State(
        learner,
        position=drawn.rows.first_position(clock),
        step=zero,
        seed=key,
        run=number,
        overflow=jnp.zeros(2, jnp.uint32),
        recorders=recorders,
        memories=carry.memories,
        visits=carry.visits,
        walker=drawn.draw_walker(clock),
        episode=carry.episode,
        rule=rule,
    )


def words_of_seed(seed: ArrayLike) -> UInt32[Array, "2"]:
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
    source: Experience,
    state: State,
    alpha: ArrayLike,
    rule: Rule | None = None,
    *,
    params: Mapping[str, object] | None = None,
) -> tuple[State, PyTree]:
    """Draw one transition, learn from it and record it. `simulate` takes the same step at the same seed and run.

    The rule is by default the one that `init` was given. `params` gives any parameter of the rule or the behaviour
    another value than its default, or a schedule. For a `Process`, its x takes the transition's place.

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
    state, learner = replace(state, step=jnp.asarray(state.step)), jax.tree.map(jnp.asarray, state.held)
    if rule is not None:
        require_rule(rule)
    estimate, params = estimate_of(learner), with_schedules(params)
    rule = state.rule if rule is None else fitted(rule, estimate, source.sampler.sizes)[0]
    chex.assert_rank([alpha, state.position, state.step], 0)
    chex.assert_trees_all_equal_shapes(estimate, rule.form.example)
    if is_known(alpha) and not 0 <= float(np.asarray(alpha)) < np.inf:
        raise ValueError(f"The stepsize is {alpha}. Stepsizes must be finite and not negative.")
    one_step = build_step(source.sampler, source.behaviour, rule, state.recorders, learner=learner, params=params)
    if "visits" in one_step.extras and state.visits is None:
        raise ValueError(f"{rule.name} reads the visits, which this state does not count. Pass rule= to jaxq.init too.")
    if by_episode(one_step.rule_schedules + one_step.behaviour_schedules) and state.episode is None:
        raise ValueError("A schedule goes by episode, and this state counts none. Pass the same params= to jaxq.init.")

    clock, number = clock_of(state), state.steps_taken
    rows, positions = source.sampler.rows.draw(state.position, clock, 1)
    carry = Carry(positions[0], state.visits, learner, state.memories, state.walker, state.episode)
    stepsize, settings = source.sampler.checked_stepsize(alpha, rule), settings_of(rule, source.behaviour, params)
    with explained_tracer_errors():
        carry, t = with_slices_in_range(
            partial(one_step, carry, stepsize, settings, row=rows[0], clock=clock, number=number)
        )
    kept = {name: getattr(carry, name) for name in ("position", "visits", "memories", "walker", "episode")}
    state = replace(state, held=carry.learner, **kept)
    return restarted_where_due(counted_on(state), number), as_shown(t)


def with_schedules(params: Mapping[str, object] | None) -> PyTree:
    if not isinstance(params, Mapping):
        return params
    return {name: Schedule.of(value, name) if callable(value) else value for name, value in params.items()}


def settings_of(rule: Rule, behaviour: Behaviour | None, given: Mapping[str, PyTree] | None) -> Settings:
    """A value that is given reaches the rule and the behaviour, if both have its name. Defaults stay their own."""
    with_defaults(rule, given, others=behaviour.defaults if behaviour else ())
    numbers = {name: value.first if isinstance(value, Schedule) else value for name, value in (given or {}).items()}
    values = {name: jnp.asarray(value, float) for name, value in numbers.items()}
    for value in values.values():
        chex.assert_rank(value, 0, custom_message="Give one value of a parameter, and vmap over several.")
    known = {name: value for name, value in numbers.items() if is_known(value)}

    def params(owner: Rule | Behaviour | None) -> tuple[Array, ...]:
        if owner is None:
            return ()
        require_in_range(owner.ranges, known, owner.name)
        return tuple(values.get(name, jnp.asarray(default, float)) for name, default in owner.defaults.items())

    return Settings(rule_params=params(rule), behaviour_params=params(behaviour))


def restarted_where_due(state: State, before: Array) -> State:
    """Start afresh the memories whose restart came with the last step, which was number `before`."""
    memories = dict(state.memories)
    for name, recorder in by_memory(state.recorders).items():
        if recorder.restart_step is not None:
            due = (before < recorder.restart_step) & (recorder.restart_step <= state.steps_taken)
            restarted = recorder.restart(memories[name], state.held)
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
