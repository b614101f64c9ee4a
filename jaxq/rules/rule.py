"""The Rule type: an update as a pair of pure functions."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from ..problems import checks
from ..transitions.sampler import Transition

TABLE = ("state", "action")
DIMS = (TABLE, ("state",), ("feature",))


@dataclass(frozen=True, eq=False, repr=False)
class Rule:
    """An update rule, written for one run and one stepsize.

    The state is the estimate, or a tuple with the estimate first and any pytrees after it. The estimate is what
    gets recorded. In a table, unavailable actions hold −inf, so a plain maximum passes over them.

    Args:
        init: `init(q0) -> state`.
        update: `update(state, transition, alpha) -> state`.
        dims: Those of the estimate: ("state", "action"), ("state",) or ("feature",).
        name: What results call the rule.
        local: A promise that `update` changes only the visited entry. Averaging then takes the same time at any size.
        features: (state, action, feature), for an estimate along "feature".

    >>> import jaxq
    >>> def update(q, t, alpha):  # evaluates the uniform policy
    ...     target = t.reward + t.discount * q[t.next_state].mean(where=t.next_available)
    ...     return q.at[t.state, t.action].add(alpha * (target - q[t.state, t.action]))
    >>> rule = jaxq.Rule(lambda q0: q0, update, name="expected SARSA")
    >>> jaxq.simulate(jaxq.envs.gridworld_1x3(), 0.1, steps=100, rule=rule).engine
    'scan'
    """

    init: Callable[[Array], Any]
    update: Callable[[Any, Transition, Array], Any]
    _: KW_ONLY
    dims: tuple[str, ...] = TABLE
    name: str = "custom rule"
    local: bool = False
    features: Any = None

    def __post_init__(self) -> None:
        dims = (self.dims,) if isinstance(self.dims, str) else tuple(self.dims)
        if not callable(self.init) or not callable(self.update):
            raise TypeError("A Rule takes two functions: init(q0) and update(state, transition, alpha).")
        if dims not in DIMS:
            raise ValueError(f"dims is {self.dims!r}. Give one of {', '.join(map(str, DIMS))}.")
        if (dims == ("feature",)) != (self.features is not None) or (self.local and self.features is not None):
            raise ValueError('A rule with features needs both features= and dims=("feature",), and cannot be local.')
        checks.set_fields(self, dims=dims, features=None if self.features is None else as_features(self.features))

    def __repr__(self) -> str:
        return f"Rule: {self.name}"

    def shape(self, table: tuple[int, ...]) -> tuple[int, ...]:
        """The shape of the estimate, on a problem whose table has this shape."""
        return table[: len(self.dims)] if self.features is None else self.features.shape[2:]

    def start(self, q0: ArrayLike, available: ArrayLike) -> Any:
        return self.init(jnp.where(available, q0, -jnp.inf) if self.dims == TABLE else jnp.asarray(q0))


def estimate_of(state: Any) -> Any:
    return state[0] if isinstance(state, tuple) else state


def as_features(given: Any) -> np.ndarray:
    features = np.array(checks.numbers(given, "features"))
    if features.ndim != 3 or not features.size:
        raise ValueError(f"features has shape {features.shape}. Reshape it to (state, action, feature).")
    for state, action, feature in np.argwhere(~np.isfinite(features))[:1]:
        raise ValueError(f"features[{state}, {action}, {feature}] is not finite. Use 0 where a pair has no value.")
    return checks.read_only(features)
