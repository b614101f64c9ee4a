"""What a study's errors are measured from."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from .. import theory
from ..common.messages import some
from ..core.params import LIMIT_ARGUMENTS, named_by
from ..core.rule import TABLE, Limit, Rule, optimal_values
from ..problems import checks
from ..problems.behaviour import behaviour_table, by_label
from ..problems.log import Log
from ..problems.mdp import MDP
from ..rules import linear, q_learning
from .applicability import require_quick_to_differentiate, variants
from .study import Study, estimate_coords


def as_estimate(
    given: Any, name: str, *, problem: MDP | Log, rule: Rule, leading: Mapping[str, Any] | None = None
) -> NDArray[np.float64]:
    """A number, an array or a labelled array, in the shape of the rule's estimate after any `leading` dimensions."""
    coords = {dim: list(labels) for dim, labels in (leading or {}).items()} | estimate_coords(problem, rule)
    own, whole = rule.shape(problem.shape), tuple(map(len, coords.values()))
    if isinstance(given, xr.DataArray):
        others = [dim for dim in given.dims if dim not in coords]
        several = [dim for dim in others if given.sizes[dim] > 1]
        if several and set(rule.dims) <= set(given.dims):
            raise ValueError(
                f"{name} has {given.sizes[several[0]]:,} values of {several[0]}. Choose one, as in "
                f"{name}.isel({several[0]}=0)."
            )
        values = by_label(given.squeeze([dim for dim in others if dim not in several]), dict(coords), name)
    else:
        values = checks.numbers(given, name)
        if values.shape not in ((), own, whole):
            raise ValueError(f"{name} has shape {values.shape}. Give a number, or {own} along {rule.dims}.")
    return np.broadcast_to(values, whole).copy()


def as_target(study: Study, given: Any) -> NDArray[np.float64]:
    """Along the swept parameters, and then the estimate's dimensions."""
    for name, value in study.params.items():
        if isinstance(given, xr.DataArray) and name in given.indexes:
            if len(missing := np.setdiff1d(value, given.indexes[name])):
                raise ValueError(f"target has no table for {name} = {some(missing)}. Pass a target= that has one.")
            given = given if name in study.swept else given.sel({name: value}, drop=True)
    return as_estimate(given, "target", problem=study.problem, rule=study.rule, leading=study.swept)


def limit_value(study: Study) -> NDArray[np.float64]:
    """Where the rule converges to, shaped as by `as_target`.

    That is what it declares, or else its fixed point. Where theory finds none, Q-learning's limit stands in.
    """
    rule = study.rule
    if not isinstance(study.problem, MDP):
        raise ValueError("The truth is unknown for a log. Pass target=, such as jaxq.estimate(log, gamma).estimate.")
    limit = rule.traits.limit
    if limit is None:
        try:
            limit = derived_limit(study)
        except ValueError as reason:
            limit = assumed_limit(rule, reason)
    return values_of(limit, study)


def sup_error_target(study: Study) -> NDArray[np.float64]:
    """The rule's limit, but q* for a table that declares none. Stored sums go on from that."""
    rule = study.rule
    if rule.traits.limit is not None or rule.dims != TABLE or not isinstance(study.problem, MDP):
        return limit_value(study)
    warnings.warn(
        f"What {rule.name} converges to is not known, as it declares no limit, so sup_error is measured from q*. "
        "Declare it with Rule(converges_to=), or pass a target=, such as jaxq.theory.fixed_point(mdp, rule=rule).",
        stacklevel=5,
    )
    return values_of(Limit(optimal_values), study)


def limit_to_store(study: Study) -> NDArray[np.float64] | None:
    """The limit that only the user's code can give, since a file does not hold that code."""
    rule = study.rule
    if rule.traits.constructor is not None or isinstance(rule.converges_to, str):
        return None
    # A mistake in that code must not cost the user the result.
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        return values_of(rule.traits.limit or derived_limit(study), study)
    return None


def values_of(limit: Limit, study: Study) -> NDArray[np.float64]:
    mdp, rule = study.problem, study.rule
    assert isinstance(mdp, MDP)
    named = named_by(limit.value, study.params, after=LIMIT_ARGUMENTS)

    def under(behaviour: NDArray[np.float64]) -> NDArray[np.float64]:
        @cache
        def value_at(**params: float) -> NDArray[np.float64]:
            return as_estimate(limit.value(mdp, behaviour, **params), "converges_to", problem=mdp, rule=rule)

        values = [value_at(**{name: variant[name] for name in named}) for variant in variants(study)]
        return np.reshape(values, (*map(len, study.swept.values()), *study.shape))

    values = under(behaviour_table(mdp, study.behaviour))
    if study.explores and (limit.weighs_visits or differ(values, under(uneven_behaviour(mdp)))):
        raise ValueError(
            f"What {rule.name} converges to depends on the behaviour, and is known only for a fixed one. This "
            "behaviour explores. Pass target= to say what errors are measured from."
        )
    if limit.weighs_visits and (cause := reweighting(study)):
        warnings.warn(
            f"{cause} how much each pair counts, which can move the limit of {rule.name}. Errors are measured from "
            "its limit without that. To measure from elsewhere, pass target=.",
            stacklevel=3,
        )
    return values


def reweighting(study: Study) -> str | None:
    if study.stepsizes.by_visits.any() and not study.synchronous:
        return "Stepsizes by visits change"
    # In a table, each entry settles however often its state is visited.
    return "A time limit changes" if study.time_limit is not None and study.rule.features is not None else None


def uneven_behaviour(mdp: MDP) -> NDArray[np.float64]:
    weights = np.random.default_rng(0).uniform(1, 2, mdp.shape) * mdp.available
    return weights / weights.sum(1, keepdims=True)


def differ(first: NDArray[np.float64], second: NDArray[np.float64]) -> bool:
    size = np.abs(first[np.isfinite(first)]).max(initial=0)
    return not np.allclose(first, second, rtol=0, atol=1e-8 * size, equal_nan=True)


def derived_limit(study: Study) -> Limit:
    """The fixed point of the rule's update. Raises ValueError, with the reason, if some variant has none."""
    rule, mdp = study.rule, study.problem
    assert isinstance(mdp, MDP)
    require_quick_to_differentiate(study)
    if study.time_limit is not None and "ended" in study.extras:
        raise ValueError("Theory knows no time limit, and the rule reads t.ended.")

    @cache
    def fixed_point(behaviour: tuple[float, ...], **params: float) -> Any:
        return theory.fixed_point(mdp, np.reshape(behaviour, mdp.shape), rule=rule, params=params, q0=study.q0)

    def value(mdp: MDP, behaviour: NDArray[np.float64], **params: float) -> Any:
        return fixed_point(tuple(behaviour.flat), **{name: params[name] for name in rule.params or ()})

    for variant in variants(study):
        value(mdp, behaviour_table(mdp, study.behaviour), **variant)
    return Limit(value, weighs_visits=rule.dims != TABLE)


def assumed_limit(rule: Rule, reason: ValueError) -> Limit:
    unknown = f"What {rule.name} converges to is not known"
    remedy = f"Declare it with Rule(converges_to=), or pass target=. Theory cannot find it: {reason}"
    if rule.features is None and rule.dims != TABLE:
        raise ValueError(f"{unknown}. {remedy}")
    symbol, usual = ("q*", q_learning()) if rule.features is None else ("θ*", linear(rule.features))
    warnings.warn(f"{unknown}, so errors are measured from Q-learning's {symbol}. {remedy}", stacklevel=3)
    assert usual.traits.limit is not None
    return usual.traits.limit
