"""Tracing a study's functions when it starts: to report mistakes in the user's terms, and to fix what they read."""

import copy
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from ..common.jax_settings import standard_promotion
from ..core.rule import Rule, estimate_of, update_for
from ..core.tracing import Traced
from ..core.transition import example_transition, with_blank_extras, with_enough_extras
from ..problems import checks
from ..recorders.state_function import StateFunction
from .exploring import traced_behaviour
from .result import RESERVED_NAMES
from .study import SUP_ERROR, Study


@standard_promotion()
def with_traced_functions(study: Study) -> Study:
    rule, learner = traced_rule(study)
    test_function = study.test_function
    return replace(
        study,
        rule=rule,
        explorer=study.explorer and traced_behaviour(study.explorer, study),
        test_function=traced_test(test_function, estimate_of(learner)) if callable(test_function) else test_function,
        state_functions=tuple(traced_record(record, study, learner) for record in study.state_functions),
    )


def traced_rule(study: Study) -> tuple[Rule, Any]:
    """The rule, and the shapes of its state."""
    rule, is_own = copy.copy(study.rule), study.rule.traits.constructor is None
    if is_own:
        init = Traced.of(rule.init, study.q0)
        checks.set_fields(rule, init=init)
        learner = init.result
        estimate = estimate_of(learner)
        if getattr(estimate, "shape", None) != study.shape or estimate.dtype != np.float64:
            raise ValueError(
                f"init of {rule.name} must return the estimate, of shape {study.shape} and in float64, or a tuple "
                f"that starts with it. It returns {described(learner)}."
            )
    else:
        learner = study.first_learner
    update = traced_update(study, learner)
    checks.set_fields(rule, update=update)
    if is_own and described(update.result) != described(learner):
        raise ValueError(
            f"update of {rule.name} is given {described(learner)} and returns {described(update.result)}. It must "
            "return the new state, with the same structure, shapes and types."
        )
    return rule, learner


def traced_update(study: Study, learner: Any) -> Traced:
    """Traced with the extras of a transition that it turns out to read. The wheel's kernel needs no trace."""
    rule = study.rule
    numbers = [np.float64(0)] * (1 + len(rule.params or ()))  # the stepsize and the parameters

    def trace(extras: tuple[str, ...]) -> Traced:
        example = with_blank_extras(example_transition(study.problem.shape[1]), extras)
        update = Traced.of(update_for(rule, batch=False), learner, example, *numbers)
        if not rule.native and rule.traits.pair_update is None:
            _ = update.traced
        return update

    return with_enough_extras(trace, study.extras)


def described(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: f"{leaf.dtype}{list(leaf.shape)}", tree)


def traced_test(function: Any, estimate: Any) -> Traced:
    traced = Traced.of(function, estimate)
    try:
        shape = np.shape(traced.result)
    except TypeError as error:
        raise ValueError(f'JAX cannot trace test_function. Write it with jax.numpy, or use "{SUP_ERROR}".') from error
    if shape:
        raise ValueError(f"test_function gives an array of shape {shape}. It must give one number.")
    return traced


def traced_record(record: StateFunction, study: Study, learner: Any) -> StateFunction:
    name, traced = record.name, Traced.of(record.function, learner)
    if name in RESERVED_NAMES:
        raise ValueError(f"A record cannot be called {name!r}, which a result already uses. Give it another name.")
    try:
        result = traced.result
    except TypeError as error:
        raise ValueError(
            f"JAX cannot trace the record {name} on the learner's state, {described(learner)}. Write it with jax.numpy."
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
