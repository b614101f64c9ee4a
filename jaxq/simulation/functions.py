"""Tracing a study's functions when it starts: to report mistakes in the user's terms, and to fix what they read."""

import copy
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from ..common.jax_settings import in_float64, standard_promotion
from ..core.packing import on_packed
from ..core.rule import Rule, estimate_of, update_for
from ..core.suitability import described, require_first_state, require_same_state, require_separate_assignments
from ..core.tracing import Traced
from ..core.transition import example_transition, with_blank_extras, with_enough_extras
from ..problems import checks
from ..recorders.state_function import StateFunction
from .exploring import traced_behaviour
from .result import RESERVED_NAMES
from .study import Study


@standard_promotion()
def with_traced_functions(study: Study) -> Study:
    rule, learner = traced_rule(study)
    test_function = study.test_function
    return replace(
        study,
        rule=rule,
        by_unit=getattr(study.problem, "unit", None) is not None and follows_episodes(rule, learner),
        explorer=study.explorer and traced_behaviour(study.explorer, replace(study, rule=rule)),
        test_function=traced_test(test_function, estimate_of(learner)) if callable(test_function) else test_function,
        state_functions=tuple(traced_record(record, study, learner) for record in study.state_functions),
    )


def follows_episodes(rule: Rule, learner: object) -> bool:
    """Whether a step can depend on its neighbours in the episode. A user's rule may keep a trace in its state."""
    assert isinstance(rule.update, Traced)
    reads_ahead = {"ended", "next_action"} & set(vars(rule.update.examples[1]))
    return bool(reads_ahead) or (rule.traits.constructor is None and len(jax.tree.leaves(learner)) > 1)


def traced_rule(study: Study) -> tuple[Rule, Any]:
    """The rule, and the shapes of its state."""
    rule, is_own = copy.copy(study.rule), study.rule.traits.constructor is None
    if is_own:
        init = Traced.of(on_packed(rule.init), study.q0)
        checks.set_fields(rule, init=init)
        learner = init.result
        require_first_state(rule, learner, study.shape, np.dtype(np.float64))
    else:
        learner = study.first_learner
    update = traced_update(study, learner)
    checks.set_fields(rule, update=update)
    if is_own:
        require_same_state(rule, learner, update.result)
    if is_own and study.synchronous:
        example = with_blank_extras(example_transition(study.problem.shape[1]), tuple(vars(update.examples[1])))
        with in_float64():
            require_separate_assignments(rule, update, learner, example, np.float64(0), *study.rule_variants[0])
    return rule, learner


def traced_update(study: Study, learner: Any) -> Traced:
    """Traced with the extras of a transition that it turns out to read. The wheel's kernel needs no trace."""
    rule = study.rule
    numbers = [np.float64(0)] * (1 + len(rule.params or ()))  # the stepsize and the parameters

    def trace(extras: tuple[str, ...]) -> Traced:
        example = with_blank_extras(example_transition(study.problem.shape[1]), extras)
        update = Traced.of(on_packed(update_for(rule, batch=False)), learner, example, *numbers)
        if not rule.native and rule.traits.pair_update is None:
            _ = update.traced
        return update

    return with_enough_extras(trace, study.extras)


def traced_test(function: Any, estimate: Any) -> Traced:
    traced = Traced.of(function, estimate)
    try:
        shape = np.shape(traced.result)
    except TypeError as error:
        raise ValueError(f"JAX cannot trace test_function. Write it with jax.numpy. {error}") from error
    if shape:
        raise ValueError(f"test_function gives an array of shape {shape}. It must give one number.")
    return traced


def traced_record(record: StateFunction, study: Study, learner: Any) -> StateFunction:
    name, traced = record.name, Traced.of(on_packed(record.function), learner)
    if name in RESERVED_NAMES:
        raise ValueError(f"A record cannot be called {name!r}, which a result already uses. Give it another name.")
    try:
        result = traced.result
    except TypeError as error:
        raise ValueError(
            f"JAX cannot trace the record {name} on the learner's state, {described(learner)}. "
            f"Write it with jax.numpy. {error}"
        ) from error
    if not isinstance(result, jax.ShapeDtypeStruct) or np.dtype(result.dtype).kind not in "biuf":
        raise ValueError(f"The record {name} gives {described(result)}. It must give one array of real numbers.")
    labels = record.labels
    if labels is None:
        labels = study.rule.dims if result.shape == study.shape else tuple(f"{name}_{i}" for i in range(result.ndim))
    known = dict(zip(("state", "action"), study.problem.shape, strict=True))
    known |= dict(zip(study.rule.dims, study.shape, strict=True))
    if len(set(labels) - {"run", "statistic", "stepsize", "step", name}) != result.ndim or any(
        known.get(label, size) != size for label, size in zip(labels, result.shape, strict=False)
    ):
        raise ValueError(
            f"The record {name} gives shape {result.shape}, which does not fit the dims {labels}. Name each of its "
            f"axes once. The sizes here are {known}."
        )
    return StateFunction(name, traced, labels)
