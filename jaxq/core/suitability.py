"""Whether a rule can do what it says on a problem. `simulate`, the pure layer and the theory all ask here."""

from typing import Any

import jax
import numpy as np
from jax.typing import ArrayLike
from numpy.typing import NDArray
from scipy import special

from ..problems.checks import SUM_TOLERANCE
from .params import Update
from .rule import TABLE, Rule, estimate_of
from .transition import Transition
from .writes import Assignment, Writes, update_with_writes

IMPOSSIBLE = 1e-9  # a p-value


def require_rule(rule: object) -> None:
    if not isinstance(rule, Rule):
        raise TypeError(f"rule is {rule!r}. Call one of jaxq.rules, or wrap your functions in jaxq.Rule(init, update).")


def require_features_fit(rule: Rule, table: tuple[int, ...]) -> None:
    if rule.features is not None and rule.features.shape[:2] not in (table, (table[0], 1)):
        raise ValueError(
            f"features has shape {rule.features.shape}, but the problem has {table[0]} states and {table[1]} actions. "
            "Give (state, action, feature)."
        )


def require_own_behaviour(rule: Rule, behaviour: ArrayLike | None, states: ArrayLike) -> None:
    """Importance ratios are right for one behaviour only. None is one that explores. Only the `states` count."""
    assumed = rule.traits.behaviour
    if assumed is not None and (
        behaviour is None or np.abs(assumed - np.asarray(behaviour))[np.asarray(states)].max() > SUM_TOLERANCE
    ):
        raise ValueError(
            f"{rule.name} was built for another behaviour than the one that runs, so its importance ratios would be "
            "wrong. Pass the same table of probabilities as behaviour= here and to the rule."
        )


def require_logged_behaviour(rule: Rule, visits: NDArray[np.float64]) -> None:
    """The same for a log, which is refused only if chance cannot explain its actions, by a likelihood-ratio test."""
    if (assumed := rule.traits.behaviour) is None:
        return
    expected = visits.sum(1, keepdims=True) * assumed
    degrees = np.count_nonzero(expected) - np.count_nonzero(visits.any(1))
    # Where visits are few, the statistic's mean is up to 1.4 times its degrees of freedom.
    if special.chdtrc(max(degrees, 1), special.rel_entr(visits, expected).sum() * 2 / 1.4) < IMPOSSIBLE:
        raise ValueError(
            f"{rule.name} was built for another behaviour than the log's actions show, so its importance ratios would "
            "be wrong. Pass the probabilities that chose them as behaviour= to the rule."
        )


def require_first_state(rule: Rule, learner: Any, shape: tuple[int, ...], dtype: np.dtype) -> None:
    estimate = estimate_of(learner)
    if getattr(estimate, "shape", None) != shape or estimate.dtype != dtype:
        raise ValueError(
            f"init of {rule.name} must return the estimate, of shape {shape} and in {dtype}, or a tuple that starts "
            f"with it. It returns {described(learner)}."
        )


def require_same_state(rule: Rule, learner: Any, after: Any) -> None:
    if described(after) != described(learner):
        raise ValueError(
            f"update of {rule.name} is given {described(learner)} and returns {described(after)}. It must return the "
            "new state, with the same structure, shapes and types."
        )


def described(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: f"{getattr(leaf, 'dtype', type(leaf).__name__)}{list(np.shape(leaf))}", tree)


def require_episodes(*, synchronous: bool, ends: bool) -> None:
    if synchronous:
        raise ValueError(
            'Synchronous sampling follows no trajectory, so it has no episodes. Use sampling="trajectory".'
        )
    if not ends:
        raise ValueError("No episode of this problem ever ends. Give time_limit=, or leave episodes out.")


def require_sweepable(rule: Rule) -> None:
    if rule.traits.sequential:
        raise ValueError(f'{rule.name} learns from one transition after another. Use sampling="trajectory".')
    if rule.features is not None:
        raise ValueError('Synchronous sampling is for tables, and this rule has features. Use sampling="trajectory".')


def shapes_of_writes(update: Update, learner: Any, t: Transition, *numbers: ArrayLike) -> list[Writes]:
    """For each leaf of the learner."""
    return jax.eval_shape(lambda *arguments: list(update_with_writes(update, *arguments)[1]), learner, t, *numbers)


def require_separate_assignments(rule: Rule, update: Update, learner: Any, t: Transition, *numbers: ArrayLike) -> None:
    """A sweep adds up the changes of its transitions, which is wrong if several of them set one entry to a value."""
    writes = shapes_of_writes(update, learner, t, *numbers)
    if not any(isinstance(write, Assignment) for to_leaf in writes for write in to_leaf):
        return

    def assigned(state: int, action: int) -> set[tuple[int, ...]]:
        seen = t._replace(state=np.int32(state), action=np.int32(action), key=jax.random.key(0, impl="threefry2x32"))
        zeros = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), learner)
        found = enumerate(update_with_writes(update, zeros, seen, *numbers)[1])
        return {(leaf, *map(int, w.place)) for leaf, to_leaf in found for w in to_leaf if isinstance(w, Assignment)}

    sizes = estimate_of(learner).shape
    neighbours = [(1, 0)] * (sizes[0] > 1) + [(0, 1)] * (rule.dims == TABLE and sizes[1] > 1)
    with jax.ensure_compile_time_eval():
        if any(assigned(0, 0) & assigned(*neighbour) for neighbour in neighbours):
            raise ValueError(
                f"Several transitions of a sweep make {rule.name} set the same entry, and their changes cannot be "
                'added. Write that change with .at[…].add, copy a whole array instead, or use sampling="trajectory".'
            )
