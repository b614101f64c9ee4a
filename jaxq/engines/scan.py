"""The scan engine: any rule, `vmap`ped over runs and stepsizes and looped over time."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..pure import traced_words
from ..rules.rule import Rule, estimate_of
from ..rules.tabular import q_update, td_update
from ..studies.study import SUP_ERROR, Study
from ..transitions.sampler import Outcomes, Sampler, Transition, add_at, take, transition, walk
from .engine import Carry, Engine, usable_cores

TILE = 128  # steps whose transitions are drawn together, ahead of the updates
RUNS_PER_THREAD = 32
# These take the stepsizes along a last axis. vmap cannot, and then a visit touches scattered numbers.
WIDE_UPDATES = q_update, td_update


class Options(NamedTuple):
    rule: Rule
    test_function: str | Callable[[Array], Array] | None


class Constants(NamedTuple):
    source: Sampler | Outcomes
    visit_law: Any
    target: Any


class State(NamedTuple):
    position: Any
    learner: Any
    moment: Any
    visits: Any
    test_sum: Any


def advance(
    options: Options, averaging: bool, state: State, runs: Array, constants: Constants, clock: Array, rates: Array
) -> State:
    rule, source = options.rule, constants.source
    outcomes = source.outcomes if isinstance(source, Sampler) else source
    key = traced_words(clock[0])
    first, count, first_age, rate_row = clock[1:].astype(jnp.int64)
    wide = rule.update in WIDE_UPDATES

    def test(q: Array) -> Array:
        if callable(options.test_function):
            return jnp.asarray(options.test_function(q), jnp.float64)
        return jnp.where(jnp.isnan(constants.target), 0, jnp.abs(q - constants.target)).max()

    def entry(t: Transition) -> tuple[Array, ...]:
        return (t.state, t.action)[: len(rule.dims)]

    def learn(parts: tuple, t: Transition, following: Transition, alpha: Array, age: Array) -> tuple:
        """One step of one run, at one stepsize or, if the update is wide, at all."""
        learner, moment, test_sum, old = parts
        before = estimate_of(learner)
        if options.test_function is not None:
            test_sum += jax.vmap(test, -1)(before) if wide else test(before)
        learner = rule.update(learner, t, alpha)
        after = estimate_of(learner)
        if averaging and rule.local:
            # The old value is read a step early. Read here, it would make XLA copy the table at every step.
            moment = add_at(moment, entry(t), (take(after, entry(t)) - old) * age)
            old = take(after, entry(following))
        elif averaging:
            moment += jnp.where(after == before, 0, after - before) * age
        return learner, moment, test_sum, old

    def learn_tile(state: State, run: Array, indices: Array, elapsed: Array, length: Array) -> State:
        def seen(i: Any) -> Transition:
            return transition(outcomes, take(indices, i), key, run, first + elapsed + i)

        def step(i: Array, carried: tuple) -> tuple:
            parts, visits = carried
            t, alpha = seen(i), rates[0] if len(rates) == 1 else take(rates, rate_row + elapsed + i)
            if visits is not None:
                visits = add_at(visits, (t.state, t.action), 1)
                offset, exponent = constants.visit_law
                alpha *= (take(visits, (t.state, t.action)) + offset) ** -exponent
            age = (first_age + elapsed + i).astype(jnp.float64)
            return (learn if wide else jax.vmap(learn, (0, None, None, 0, None)))(
                parts, t, seen(i + 1), alpha, age
            ), visits

        read = take if wide else jax.vmap(take, (0, None))
        old = read(estimate_of(state.learner), entry(seen(0))) if rule.local else None
        parts, visits = lax.fori_loop(
            0, length, step, ((state.learner, state.moment, state.test_sum, old), state.visits)
        )
        return State(state.position, parts[0], parts[1], visits, parts[2])

    def tile(number: Array, state: State) -> State:
        elapsed = number * TILE
        length = jnp.minimum(TILE, count - elapsed)
        # One step more than is learned from: it tells where the walk stands afterwards.
        if isinstance(source, Sampler):
            drawn = jax.vmap(lambda run, at: walk(source, key, run, at, first + elapsed, TILE + 1)[0], out_axes=1)
            indices = drawn(runs, state.position)
            state = state._replace(position=take(outcomes.state, take(indices, length)))
        else:
            rows = jnp.minimum(first + elapsed + jnp.arange(TILE + 1), len(outcomes.state) - 1)
            indices = jnp.broadcast_to(rows[:, None], (TILE + 1, len(runs)))
        return jax.vmap(learn_tile, (0, 0, 1, None, None))(state, runs, indices, elapsed, length)

    return lax.fori_loop(0, (count + TILE - 1) // TILE, tile, state)


class ScanEngine(Engine):
    name = "scan"
    kernel = staticmethod(advance)

    def __init__(self, study: Study, devices: Sequence[jax.Device]) -> None:
        super().__init__(study, devices)
        learner = jax.eval_shape(study.rule.start, study.q0, study.available)
        if study.rule.update not in WIDE_UPDATES:
            check_rule(study, learner)
        if callable(study.test_function):
            check_test_function(study.test_function, estimate_of(learner))
        leaves, self.structure = jax.tree.flatten(learner)
        self.leaves, self.axis = len(leaves), -1 if study.rule.update in WIDE_UPDATES else 1
        if len(devices) == 1 and devices[0].platform == "cpu":  # XLA runs a loop of small steps on one core
            self.threads = max(1, min(usable_cores(), len(study.runs) // RUNS_PER_THREAD))
        self.options = Options(study.rule, study.test_function)
        self.constants = self.place(Constants(study.sampler or study.outcomes, study.stepsizes.visit_law, study.target))
        entries = sum(leaf.size for leaf in leaves) + study.q0.size
        self.bytes_per_run = 16 * len(study.stepsizes) * entries + 64 * TILE
        self.cautious_rate = 1e6 if study.rule.local and study.test_function is None else 1e7 / (entries + 100)

    def pack(self, carry: Carry) -> State:
        learner = jax.tree.unflatten(self.structure, [carry[f"learner{i}"] for i in range(self.leaves)])
        learner, moment = jax.tree.map(lambda x: np.moveaxis(x, 1, self.axis).copy(), (learner, carry.get("moment")))
        return State(carry["position"], learner, moment, carry.get("visits"), carry.get("test_sum"))

    def unpack(self, state: State) -> Carry:
        tables = {f"learner{i}": leaf for i, leaf in enumerate(jax.tree.leaves(state.learner))} | {
            "moment": state.moment
        }
        carry = {name: np.moveaxis(table, self.axis, 1) for name, table in tables.items() if table is not None}
        return carry | {
            name: part for name in ("position", "visits", "test_sum") if (part := getattr(state, name)) is not None
        }


def check_rule(study: Study, learner: Any) -> None:
    """Trace the user's functions once, so that a mistake is reported in their terms and not a loop's."""
    rule, estimate = study.rule, estimate_of(learner)
    if getattr(estimate, "shape", None) != study.shape or estimate.dtype != np.float64:
        raise ValueError(
            f"init of {rule.name} must return the estimate, of shape {study.shape} and in float64, or a tuple that "
            f"starts with it. It returns {learner}."
        )

    def update(learner: Any, outcomes: Outcomes) -> Any:
        return rule.update(learner, transition(outcomes, 0, np.zeros(2, np.uint32), 0, 0), jnp.float64(0.5))

    def described(tree: Any) -> Any:
        return jax.tree.map(lambda leaf: f"{leaf.dtype}{list(leaf.shape)}", tree)

    if (after := described(jax.eval_shape(update, learner, study.outcomes))) != described(learner):
        raise ValueError(
            f"update of {rule.name} is given {described(learner)} and returns {after}. It must return the new state, "
            "with the same structure, shapes and types."
        )


def check_test_function(function: Callable[[Array], Array], estimate: Any) -> None:
    try:
        shape = jax.eval_shape(lambda q: jnp.asarray(function(q)), estimate).shape
    except TypeError as error:
        raise ValueError(f'JAX cannot trace test_function. Write it with jax.numpy, or use "{SUP_ERROR}".') from error
    if shape:
        raise ValueError(f"test_function gives an array of shape {shape}. It must give one number.")
