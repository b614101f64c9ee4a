"""A source as the pure layer holds it, with the checks that `simulate` makes of the same arguments.

Inside `jit` a number may not be known yet. Then it cannot be refused, and a wrong one gives NaN.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import PyTreeDef
from jax.typing import ArrayLike

from ..common.numbers import whole
from ..problems.checks import SUM_TOLERANCE
from . import suitability
from .behaviour import Behaviour
from .exploration import Exploration
from .packing import on_packed
from .rule import TABLE, Rule, require_in_range, update_for, with_defaults
from .source import Outcomes
from .sweep import Sweep
from .transition import EXTRAS, example_transition, extras_read, with_blank_extras
from .unavailable import writes_rows
from .walk import Walk


class Needs(NamedTuple):
    extras: tuple[str, ...]  # those of a transition that the rule reads
    masking: bool  # whether its update can write over the −inf of unavailable actions


def is_known(value: object) -> bool:
    return not isinstance(value, jax.core.Tracer)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Sampler:
    source: Walk | Sweep | Exploration
    behaviour: ArrayLike | None  # (state, action) probabilities, or None if it explores
    live: ArrayLike  # the states that are not terminal
    explorer: Behaviour | None = field(metadata={"static": True})

    @property
    def outcomes(self) -> Outcomes:
        return self.source.outcomes

    def require_fit(self, rule: Rule) -> None:
        suitability.require_rule(rule)
        table = self.outcomes.available.shape
        suitability.require_features_fit(rule, table)
        if is_known(self.behaviour):
            suitability.require_own_behaviour(rule, self.behaviour, self.live)
        if isinstance(self.source, Sweep):
            suitability.require_sweepable(rule)
            if self.source.size != np.prod(rule.shape(table)):
                raise ValueError(
                    f"This source sweeps another table than that of {rule.name}. Pass rule= to jaxq.sampler."
                )

    def require_episodes(self, episodes: int | None) -> None:
        if episodes is not None:
            whole(episodes, "episodes", least=1, most=2**53)
            terminated, is_cut = self.outcomes.terminated, getattr(self.source, "time_limit", None) is not None
            ends = is_cut or not is_known(terminated) or bool(np.any(terminated))
            suitability.require_episodes(synchronous=isinstance(self.source, Sweep), ends=ends)

    def require_finite(self, q0: ArrayLike, rule: Rule) -> None:
        available = self.outcomes.available
        if is_known(q0) and is_known(available):
            counted = np.asarray(available) & np.asarray(self.live)[:, None]
            counted = True if rule.features is not None else counted if rule.dims == TABLE else counted.any(1)
            if (~np.isfinite(np.asarray(q0)) & counted).any():
                raise ValueError("q0 is not finite at an entry that can be learned. Give a finite number there.")

    def stepsize(self, alpha: ArrayLike, rule: Rule) -> Array:
        if is_known(alpha) and not 0 <= float(np.asarray(alpha)) < np.inf:
            raise ValueError(f"The stepsize is {alpha}. Stepsizes must be finite and not negative.")
        if rule.traits.behaviour is None or is_known(self.behaviour):
            return jnp.asarray(alpha)
        differences = jnp.abs(rule.traits.behaviour - self.behaviour).max(1)
        return jnp.where((differences <= SUM_TOLERANCE).all(where=self.live), alpha, jnp.nan)

    def parameters(self, rule: Rule, given: Mapping[str, ArrayLike] | None) -> tuple[list[Array], list[Array]]:
        """The rule's and the behaviour's, each in its own order. A value that is given reaches both."""
        defaults = dict(self.explorer.params or {}) if self.explorer else {}
        values = with_defaults(rule, given, defaults)
        message = "Give one value of a parameter, and vmap over several."
        chex.assert_rank([jnp.asarray(value) for value in values.values()], 0, custom_message=message)
        known = {name: value for name, value in values.items() if is_known(value)}
        require_in_range(rule, known)
        for name, allowed in self.explorer.allowed.items() if self.explorer else ():
            allowed.require(name, known[name] if name in known and name in (given or ()) else ())
        return (
            [jnp.asarray(values[name], float) for name in rule.params or ()],
            [jnp.asarray((given or {}).get(name, default), float) for name, default in defaults.items()],
        )

    def needs(self, rule: Rule, learner: Any) -> Needs:
        """Of a packed learner."""
        leaves, structure = jax.tree.flatten(jax.eval_shape(lambda: learner))
        available = self.outcomes.available
        found = needs_of(rule, structure, tuple(leaves), available.shape[1], isinstance(self.source, Sweep))
        return found._replace(masking=found.masking and not (is_known(available) and np.all(available)))


@lru_cache(maxsize=64)
def needs_of(
    rule: Rule, structure: PyTreeDef, leaves: tuple[jax.ShapeDtypeStruct, ...], n_actions: int, sweeps: bool
) -> Needs:
    learner, update = jax.tree.unflatten(structure, leaves), on_packed(update_for(rule, batch=False))
    example, numbers = example_transition(n_actions), [0.0, *(rule.params or {}).values()]

    try:
        extras = extras_read(
            lambda t: update(jax.tree.map(jnp.zeros_like, learner), t, *map(jnp.asarray, numbers)), example
        )
    except jax.errors.JAXTypeError:
        # A rule with Python's own `if` cannot be traced, so it gets all that need no counts.
        return Needs(tuple(name for name in EXTRAS if name != "visits"), masking=False)
    if rule.traits.constructor:
        return Needs(extras, masking=False)
    example = with_blank_extras(example, extras)
    suitability.require_same_state(rule, learner, jax.eval_shape(update, learner, example, *numbers))
    if sweeps:
        suitability.require_separate_assignments(rule, update, learner, example, *numbers)
    writes = suitability.shapes_of_writes(update, learner, example, *numbers)[0]
    return Needs(extras, masking=rule.dims == TABLE and writes_rows(writes))
