"""Synchronous Q-learning as a rule: Q-learning's update, with a source of its own."""

from jax import Array

from ..core.rule import Limit, Rule, Traits, built_in, optimal_values, unchanged
from ..core.step import update_synchronously
from ..core.sweep import Sweep
from ..core.transition import Transition
from ..problems.mdp import MDP
from .watkins import Q_LEARNING


class SweepUpdate:
    """A whole sweep as one update. Of the transition it uses only the key."""

    def __init__(self, mdp: MDP) -> None:
        self.shape, self.sweep = mdp.shape, Sweep.of_pairs(mdp)

    def __call__(self, q: Array, t: Transition, alpha: Array) -> Array:
        if q.shape != self.shape:
            raise ValueError(f"This synchronous rule is for a {self.shape} table, not {q.shape}. Build it on this MDP.")
        return update_synchronously(Q_LEARNING.update, q, self.sweep.batch(t.key, rule_key=t.key), alpha)


def synchronous(mdp: MDP) -> Rule:
    """Synchronous Q-learning: at each step, every pair learns from an outcome of its own, drawn from `mdp`.

    It gives the same numbers as `simulate(mdp, …, sampling="synchronous")`, which takes any tabular rule.

    >>> import jaxq
    >>> mdp = jaxq.envs.gridworld_1x3()
    >>> jaxq.simulate(mdp, 0.1, steps=100, rule=jaxq.rules.synchronous(mdp)).last.shape
    (1, 1, 3, 2)
    """
    traits = Traits(Limit(optimal_values), constructor="synchronous", sweeps=mdp, pair_update=Q_LEARNING.update)
    return built_in(Rule(unchanged, SweepUpdate(mdp), name="synchronous Q-learning"), traits)
