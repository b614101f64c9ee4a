"""Q-learning with linear features."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jax import Array
from numpy.typing import ArrayLike

from ..transitions.sampler import Transition, take
from .rule import Rule, as_features
from .tabular import unchanged

LINEAR = "linear Q-learning"


@dataclass(frozen=True, eq=False)
class LinearUpdate:
    features: Any

    def direction(self, theta: Array, t: Transition) -> Array:
        phi = take(self.features, (t.state, t.action))
        best = jnp.where(t.next_available, (take(self.features, t.next_state) * theta).sum(1), -jnp.inf).max()
        return (t.reward - (phi * theta).sum() + t.discount * best) * phi

    def __call__(self, theta: Array, t: Transition, alpha: Array) -> Array:
        return theta + alpha * self.direction(theta, t)


def linear(features: ArrayLike, optimiser: Any = None) -> Rule:
    """Linear Q-learning (Zhang and Xie, eq. 37): θ += α·(r + γ·max φ(s′, ·)ᵀθ − φ(s, a)ᵀθ)·φ(s, a).

    Args:
        features: φ, as (state, action, feature).
        optimiser: An Optax optimiser, for the scan engine. It is given the semi-gradient, and α multiplies its
            update: `optax.sgd(1.0)` is the plain rule, and `optax.adam(1.0)` is Adam at learning rate α.

    >>> import jaxq
    >>> mdp = jaxq.envs.random_mdp()
    >>> rule = jaxq.rules.linear(jaxq.envs.random_features(mdp, d=10))
    >>> dict(jaxq.simulate(mdp, [0.1, 0.2], steps=1000, rule=rule).tail_average.sizes)
    {'run': 1, 'stepsize': 2, 'feature': 10}
    """
    plain = LinearUpdate(as_features(features))
    if optimiser is None:
        return Rule(unchanged, plain, dims=("feature",), name=LINEAR, features=plain.features)
    if not hasattr(optimiser, "update"):
        raise TypeError(f"optimiser is {optimiser!r}. Give an Optax optimiser, such as optax.adam(1.0).")

    def init(theta: Array) -> tuple[Array, Any]:
        return theta, optimiser.init(theta)

    def update(state: tuple[Array, Any], t: Transition, alpha: Array) -> tuple[Array, Any]:
        theta, memory = state
        change, memory = optimiser.update(-plain.direction(theta, t), memory, theta)
        return theta + alpha * change, memory

    return Rule(init, update, dims=("feature",), name=f"{LINEAR} with an optimiser", features=plain.features)


def is_plain_linear(rule: Rule) -> bool:
    update = rule.update
    return rule.init is unchanged and isinstance(update, LinearUpdate) and (update.features == rule.features).all()
