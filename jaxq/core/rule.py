"""The Rule type: an update as a pair of pure functions, and what it declares about itself."""

from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from ..problems import checks
from ..problems.mdp import MDP
from ..problems.solve import solve
from .packing import on_packed
from .params import UPDATE_ARGUMENTS, ByKeyword, Update, checked_params, named_by, require_arguments
from .tracer_errors import explained_tracer_errors
from .transition import Transition
from .unavailable import masked

TABLE = ("state", "action")
DIMS = (TABLE, ("state",), ("feature",))
OPTIMAL = "q*"


@dataclass(frozen=True)
class Limit:
    """What is known exactly about where a rule ends up. Each function takes the MDP and the behaviour's table."""

    value: Callable[..., Any]  # it is also given those of the rule's parameters that it names
    closed_form: bool = False  # whether it is Q-learning's recursion, whose theory needs no differentiation
    predicted_bias: Callable[[MDP, Any, float], Any] | None = None  # at a constant stepsize
    has_plug_in: bool = False  # whether the empirical MDP's solution has the same noise, so that it can judge intervals


def optimal_values(mdp: MDP, behaviour: Any) -> Any:
    return solve(mdp).q


@dataclass(frozen=True)
class Traits:
    """What a built-in rule declares beyond the arguments of `Rule`. Other code reads these, and never a rule's name."""

    limit: Limit | None = None
    # A stored result holds this function's name in `jaxq.rules`, and `arguments`. It also supplies `features` or `mdp`
    # if the function takes them. Without a constructor, a rule is stored as a user's own code is.
    constructor: str | None = None
    arguments: Mapping[str, Any] = field(default_factory=dict)  # numbers and lists, as JSON holds them
    ranges: Mapping[str, Container[float]] = field(default_factory=dict)  # of its parameters
    sequential: bool = False  # whether it needs one transition after another, and so cannot sweep
    behaviour: Any = None  # the (state, action) probabilities that its importance ratios assume
    # Stepsizes by visits keep a count for each table.
    tables: int = 1
    table_of: Callable[[Transition], Array] | None = None
    # A rule that draws its own sweeps from an MDP gives that MDP, and the update that it applies to each pair.
    sweeps: MDP | None = None
    pair_update: Update | None = None


class NativeUpdate:
    """Marks Q-learning's update, which the wheel also holds as a hand-written kernel."""


@dataclass(frozen=True, eq=False, repr=False)
class Rule:
    """An update rule, written for one run and one stepsize.

    The state is the estimate, or a tuple with the estimate first and any pytrees after it. The estimate is what
    gets averaged. In a table, jaxq holds unavailable actions at −inf, so a plain maximum passes over them. Globals and
    closures are read when a call starts.

    Args:
        init: `init(q0) -> state`.
        update: `update(state, transition, alpha) -> state`, with one more argument for each of `params`.
        dims: Those of the estimate: ("state", "action"), ("state",) or ("feature",).
        name: What results call the rule.
        local: Has no effect. jaxq sees for itself which entries `update` writes.
        features: (state, action, feature), for an estimate along "feature".
        converges_to: What errors and plots measure from: "q*", or `function(mdp, behaviour) -> estimate`, where
            `behaviour` is a (state, action) table of probabilities. Any `params` follow, if it has arguments of their
            names. Without it, `jaxq.limit` finds the fixed point of the update, or says why it cannot.
        params: {name: default number}. `simulate` can sweep each, and new values need no compilation.

    >>> import jaxq
    >>> def update(q, t, alpha):  # Q-learning, with each change clipped
    ...     error = t.reward + t.discount * q[t.next_state].max() - q[t.state, t.action]
    ...     return q.at[t.state, t.action].add((alpha * error).clip(-1, 1))
    >>> rule = jaxq.Rule(lambda q0: q0, update, name="clipped Q-learning", converges_to="q*")
    >>> jaxq.simulate(jaxq.envs.gridworld_1x3(), 0.1, steps=100, rule=rule).last.shape
    (1, 1, 3, 2)
    """

    init: Callable[[Array], Any]
    update: Update
    _: KW_ONLY
    dims: tuple[str, ...] = TABLE
    name: str = "custom rule"
    local: bool = False
    features: Any = None
    converges_to: str | Callable[..., Any] | None = None
    params: Mapping[str, float] | None = None
    # Not arguments, so that `dataclasses.replace` with another update does not carry them over.
    traits: Traits = field(init=False)
    native: bool = field(init=False)

    def __post_init__(self) -> None:
        dims = (self.dims,) if isinstance(self.dims, str) else tuple(self.dims)
        if not callable(self.init) or not callable(self.update):
            raise TypeError("A Rule takes two functions: init(q0) and update(state, transition, alpha).")
        if dims not in DIMS:
            raise ValueError(f"dims is {self.dims!r}. Give one of {', '.join(map(str, DIMS))}.")
        if (dims == ("feature",)) != (self.features is not None):
            raise ValueError('A rule with features needs both features= and dims=("feature",).')
        features = None if self.features is None else as_features(self.features)
        native = isinstance(self.update, NativeUpdate) and dims == TABLE
        traits = Traits(limit=declared_limit(self.converges_to, dims))
        params = checked_params(self.params)
        require_arguments(self.name, tuple(params), update=self.update, limit=self.converges_to)
        checks.set_fields(self, dims=dims, features=features, params=params, traits=traits, native=native)

    def __repr__(self) -> str:
        return f"Rule: {self.name}"

    def shape(self, table: tuple[int, ...]) -> tuple[int, ...]:
        """The shape of the estimate, on a problem whose table has this shape."""
        return table[: len(self.dims)] if self.features is None else self.features.shape[2:]

    def start(self, q0: ArrayLike, available: ArrayLike) -> Any:
        """The packed state before step 0."""
        with explained_tracer_errors():
            learner = on_packed(self.init)(
                jnp.where(available, q0, -jnp.inf) if self.dims == TABLE else jnp.asarray(q0)
            )
        is_table = self.dims == TABLE and np.shape(estimate_of(learner)) == np.shape(q0)
        return masked(learner, available) if is_table else learner


def built_in(rule: Rule, traits: Traits) -> Rule:
    checks.set_fields(rule, traits=traits)
    return rule


def update_for(rule: Rule, batch: bool) -> Update:
    """The update to apply to one transition, or to each of a batch. It takes any parameters in the rule's order."""
    if batch and rule.traits.pair_update:
        return rule.traits.pair_update
    names = tuple(rule.params or ())
    by_name = names and named_by(rule.update, names, after=UPDATE_ARGUMENTS) == names
    return ByKeyword(rule.update, names) if by_name else rule.update


def with_defaults(rule: Rule, given: Mapping[str, Any] | None, others: Iterable[str] = ()) -> dict[str, Any]:
    """All of the rule's parameters, in its own order, and then any of the `others` that are given."""
    defaults = dict(rule.params or {})
    if not isinstance(given, Mapping | None):
        raise TypeError(f'params is {given!r}. Give values under their names, such as {{"tau": [0.1, 1]}}.')
    names = dict.fromkeys([*defaults, *others])
    if unknown := set(given or ()) - set(names):
        has = (
            f"You can set {', '.join(names)}."
            if names
            else "Declare it with jaxq.Rule(init, update, params={name: 1})."
        )
        raise ValueError(f"{rule.name} has no parameter {min(map(str, unknown))}. {has}")
    return defaults | dict(given or {})


def require_in_range(rule: Rule, params: Mapping[str, Any]) -> None:
    for name, allowed in rule.traits.ranges.items():
        for value in np.ravel(params.get(name, ())):
            if value not in allowed:
                raise ValueError(f"{name} is {value:g}, which {rule.name} cannot use. Give {allowed}.")


def declared_limit(converges_to: Any, dims: tuple[str, ...]) -> Limit | None:
    if converges_to is None:
        return None
    if callable(converges_to):
        return Limit(converges_to)
    if isinstance(converges_to, str) and converges_to == OPTIMAL and dims == TABLE:
        return Limit(optimal_values)
    raise ValueError(
        f'converges_to is {converges_to!r}. Give "{OPTIMAL}" for a (state, action) table that learns the optimal '
        "values, or a function(mdp, behaviour) that returns the limit."
    )


def unchanged(q0: Array) -> Array:
    """The `init` of a rule whose state is its estimate."""
    return q0


def estimate_of(learner: Any) -> Any:
    return learner[0] if isinstance(learner, tuple) else learner


def as_features(given: Any) -> np.ndarray:
    features = np.array(checks.numbers(given, "features"))
    if features.ndim != 3 or not features.size:
        raise ValueError(f"features has shape {features.shape}. Reshape it to (state, action, feature).")
    if not np.isfinite(features).all():
        state, action, feature = np.argwhere(~np.isfinite(features))[0]
        raise ValueError(f"features[{state}, {action}, {feature}] is not finite. Use 0 where a pair has no value.")
    return checks.read_only(features)
