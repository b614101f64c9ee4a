"""What a study's rule converges to. Every error, plot and `sup_error` asks here, and nothing stands in."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ..common.messages import some
from ..core.params import LIMIT_ARGUMENTS, named_by
from ..core.rule import TABLE, Limit, estimate_of, optimal_values
from ..core.suitability import require_own_behaviour
from ..problems.behaviour import behaviour_table
from ..problems.mdp import MDP
from ..problems.policy_iteration import PolicyIteration
from ..problems.undiscounted import NO_ACTION, idle_actions
from ..rules import q_learning
from ..theory.equilibrium import Equilibrium
from ..theory.mean_update import MeanUpdate
from ..theory.shares import Visits
from .exploring import takes_every_action
from .fingerprints import StandIn
from .run_numbers import as_array
from .study import Study
from .targets import as_estimate

MOST_SEARCHES = 2000  # for a fixed point, each from its own start or at its own parameters
SAME = 1e-8  # beside the largest value

Floats = NDArray[np.float64]


class UnknownLimit(ValueError):
    """jaxq does not know what a rule converges to in a study."""


def limit_of(study: Study) -> xr.DataArray:
    """Along the swept parameters and the estimate's dimensions, after "run" and "stepsize" if it depends on those."""
    if "limit" not in study.found:
        if not isinstance(study.problem, MDP):
            raise UnknownLimit(
                "The truth is unknown for a log. Pass target=, such as jaxq.estimate(log, gamma).estimate."
            )
        try:
            study.found["limit"] = checked_limit(study, study.problem)
        except ValueError as reason:
            declare = " Or declare it with Rule(converges_to=)." * (study.rule.traits.limit is None)
            raise UnknownLimit(
                f"What {study.rule.name} converges to in this study is not known. Pass target= to say what errors are "
                f"measured from, such as jaxq.solve(mdp).q.{declare} The reason: {reason}"
            ) from reason
    return study.found["limit"]


def limit_to_store(study: Study) -> xr.DataArray | None:
    """One that was found already, or that the user's own function declares, since a file cannot hold that code."""
    if "limit" not in study.found and callable(study.rule.converges_to) and isinstance(study.problem, MDP):
        with suppress(Exception):  # a mistake in that code must not cost the user the result
            return checked_limit(study, study.problem, may_differentiate=False)
    return study.found.get("limit")


def checked_limit(study: Study, mdp: MDP, may_differentiate: bool = True) -> xr.DataArray:
    if study.explores and not takes_every_action(study):
        raise ValueError("The behaviour can stop trying some actions, and what is learned then depends on luck.")
    finder = Finder(study, mdp, may_differentiate)
    values = finder.under(behaviour_table(mdp, study.behaviour))
    if study.explores and not same(values, finder.under(uneven_behaviour(mdp))):
        raise ValueError("It depends on the behaviour, and is known only for a fixed one. This behaviour explores.")
    coords = {"run": as_array(study.runs).astype(np.int64), "stepsize": study.stepsizes.labels}
    for axis, dim in reversed(list(enumerate(coords))):
        if same(values, values.take([0], axis)):
            values = values.take([0], axis).squeeze(axis)
            del coords[dim]
    coords |= {name: list(swept) for name, swept in study.swept.items()} | study.coords
    return xr.DataArray(values.reshape([len(labels) for labels in coords.values()]), coords, list(coords), "limit")


def same(first: Floats, second: Floats) -> bool:
    size = np.abs(first[np.isfinite(first)]).max(initial=0)
    return np.allclose(first, second, rtol=0, atol=SAME * size, equal_nan=True)


def uneven_behaviour(mdp: MDP) -> Floats:
    weights = np.random.default_rng(0).uniform(1, 2, mdp.shape) * mdp.available
    return weights / weights.sum(1, keepdims=True)


class Finder:
    """It takes the limit that the rule declares where that is known to hold, and otherwise differentiates the rule."""

    def __init__(self, study: Study, mdp: MDP, may_differentiate: bool) -> None:
        self.study, self.mdp, self.rule, self.may_differentiate = study, mdp, study.rule, may_differentiate
        self.starts = study.q0_of(study.runs) if study.q0_by_run else study.q0[None]

    def under(self, behaviour: Floats) -> Floats:
        """As (run, stepsize, variant, …), where the first axis may have one entry for all runs."""
        study, mdp = self.study, self.mdp
        require_own_behaviour(self.rule, None if study.explores else behaviour, ~mdp.terminal)
        swept = (
            (mdp.available.astype(np.float64) if self.rule.dims == TABLE else behaviour) if study.synchronous else None
        )
        exponents, of_stepsize = np.unique(study.stepsizes.visit_law[1], return_inverse=True)
        found = [self.given(Visits(mdp, behaviour, study.time_limit, swept, exponent)) for exponent in exponents]
        return np.where(study.learned, np.stack(np.broadcast_arrays(*found), axis=1)[:, of_stepsize], np.nan)

    def given(self, visits: Visits) -> Floats:
        """As (run, variant, …)."""
        _ = visits.pairs  # it refuses pairs that the walk leaves for good
        limit = None if self.reweighs(visits) else self.rule.traits.limit
        names = named_by(limit.value, self.study.params, after=LIMIT_ARGUMENTS) if limit else ()

        @cache
        def declared(**params: float) -> Floats | None:
            return self.declared(limit, visits, params) if limit else None

        @cache
        def derived(**params: float) -> Floats:
            return self.derived(visits, params)

        found = []
        for variant in self.variants():
            values = declared(**{name: variant[name] for name in names})
            found.append(
                derived(**{name: variant[name] for name in self.rule.params or ()}) if values is None else values
            )
        return np.stack(np.broadcast_arrays(*found), axis=1)

    def variants(self) -> Iterator[dict[str, float]]:
        return (dict(zip(self.study.params, values.tolist(), strict=True)) for values in self.study.variants)

    def reweighs(self, visits: Visits) -> bool:
        """Whether the study changes how much pairs count, in a way that can move a declared limit."""
        if self.rule.features is not None:
            return bool(visits.time_limit or visits.exponent)
        taken = np.where(visits.pairs, visits.behaviour, visits.behaviour.max(1, keepdims=True))
        return self.rule.dims != TABLE and bool(visits.exponent) and bool(np.ptp(taken, axis=1).max() > SAME)

    def declared(self, limit: Limit, visits: Visits, params: Mapping[str, float]) -> Floats | None:
        """As (run, …), or None where the declaration does not cover the study."""
        rule, mdp, is_users = self.rule, self.mdp, callable(self.rule.converges_to)

        def value(problem: MDP) -> Floats:
            given = limit.value(problem, visits.behaviour, **params)
            return as_estimate(given, "converges_to", problem=mdp, rule=rule)

        if rule.features is not None:
            if is_users:
                return value(mdp)[None]
            moves = np.broadcast_to(rule.features, (*mdp.shape, *self.study.shape))[visits.pairs].any(0)
            with suppress(ValueError):  # a closed form is for the regular case, and differentiation explains the others
                return np.where(moves, value(mdp), self.starts)
            return None

        updated = visits.pairs if rule.dims == TABLE else np.asarray(visits.pairs.any(1))
        goes_on = visits.pairs.ravel()[mdp.pair] & ~mdp.terminated
        idle = (mdp.available if rule.dims == TABLE else True) & ~updated
        if idle[mdp.successor[goes_on]].any() or (idle & self.study.learned).any():
            firsts = self.first_estimates()
            values = np.array([np.where(updated, value(frozen(mdp, updated, first)), first) for first in firsts])
            # A user's function may not mean for its problem to be changed so. Then it must make no difference.
            if is_users and not same(values[:, updated], value(mdp)[updated]):
                return None
        else:
            values = value(mdp)[None]
        if mdp.gamma == 1 and limit.value is optimal_values:
            self.require_no_idling(values, visits)
        return values

    def first_estimates(self) -> Floats:
        """As (run, …). A user's `init` may change q0."""
        if self.rule.traits.constructor:
            return self.starts
        self.require_code()
        return np.array([estimate_of(self.study.learner_from(q0, self.rule.init)) for q0 in self.starts])

    def require_no_idling(self, optimal: Floats, visits: Visits) -> None:
        """With γ = 1, a loop that pays nothing keeps any value that it is given, so q* is not the only fixed point."""
        mdp, search = self.mdp, PolicyIteration(self.mdp)
        can_end = np.bincount(mdp.pair, mdp.probability * mdp.terminated, visits.pairs.size).reshape(mdp.shape) > 0
        actions = idle_actions(search.kernel, np.where(visits.pairs & ~can_end, search.reward, -np.inf))
        if len(states := np.flatnonzero(actions != NO_ACTION)):
            firsts = self.first_estimates()
            too_high = (firsts > optimal + SAME * np.abs(optimal))[:, visits.pairs].any()
            if too_high or (firsts[:, states, actions[states]] < 0).any():
                raise ValueError(
                    f"With gamma = 1, a loop that pays nothing, as at state {some(self.mdp.states[states])}, keeps any "
                    "value that it is given. It ends at q* only from a q0 between 0 and q*. Use gamma below 1."
                )

    def derived(self, visits: Visits, params: Mapping[str, float]) -> Floats:
        """The fixed point that the mean update reaches from each start, as (run, …)."""
        study, rule = self.study, self.rule if self.rule.traits.sweeps is None else q_learning()
        if not self.may_differentiate:
            raise ValueError("The declared limit does not cover this study.")
        self.require_code()
        if study.time_limit is not None and "ended" in study.extras:
            raise ValueError("The rule reads t.ended, and theory does not know when a time limit sets it.")
        starts, of_run = np.unique(self.starts, axis=0, return_inverse=True)
        if (searches := len(starts) * len(study.variants)) > MOST_SEARCHES:
            raise ValueError(
                f"It would take {searches:,} searches, one for each q0 and value of the parameters, and the limit is "
                f"{MOST_SEARCHES:,}. jaxq.theory.fixed_point makes one."
            )
        chain, found = visits.chain(), []
        for q0 in starts:
            equilibrium = Equilibrium(MeanUpdate(chain, rule, params, q0))
            if equilibrium.why_unstable:
                raise ValueError(equilibrium.why_unstable)
            found.append(equilibrium.state[: q0.size].reshape(q0.shape))
        return np.array(found)[of_run]

    def require_code(self) -> None:
        if isinstance(self.rule.update, StandIn):
            raise ValueError("A file does not hold the code of a rule. Call jaxq.limit(result, rule=rule) first.")


def frozen(mdp: MDP, updated: NDArray[np.bool_], first: Floats) -> MDP:
    """The problem as the learner meets it: an entry that is never updated ends the episode, and pays its q0."""
    by_pair = (mdp.n_states, -1)
    idle = ~np.broadcast_to(updated.reshape(by_pair), mdp.shape).ravel()[mdp.pair]
    worth = np.broadcast_to(first.reshape(by_pair), mdp.shape).ravel()[mdp.pair]
    return replace(mdp, reward=np.where(idle, worth, mdp.reward), terminated=mdp.terminated | idle)
