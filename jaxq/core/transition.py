"""What a rule sees of one step."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int, Key

# Each costs time or memory to keep, so a transition has only those that the rule reads.
EXTRAS = ("next_action", "step", "visits", "ended")

T = TypeVar("T")


class Fields(NamedTuple):
    state: Int[Array, ""]
    action: Int[Array, ""]
    reward: Float[Array, ""]
    next_state: Int[Array, ""]
    discount: Float[Array, ""]
    next_available: Bool[Array, " action"]
    key: Key[Array, ""]


class MissingExtra(AttributeError):
    """A function read an extra that its transition lacks. `name` says which."""


@jax.tree_util.register_pytree_with_keys_class
class Transition(Fields):
    """What a rule sees of one step. It is built from, and unpacks to, its first seven attributes.

    Attributes:
        state, action, reward, next_state: States and actions are positions, not labels.
        discount: γ, or 0 where the episode terminates.
        next_available: Masks the next state's actions.
        key: For a rule's own randomness. It depends on the seed, the run and the step.
        next_action: The action that the behaviour takes at `next_state`. Reading it makes the behaviour choose it
            before this update, as SARSA does.
        step: The number of this step, from 0, as a float.
        visits: How often this pair has been visited, this time included, as a float.
        ended: Whether the episode ends here, because it terminates or reaches its time limit.
    """

    def __new__(
        cls,
        state: Any,
        action: Any,
        reward: Any,
        next_state: Any,
        discount: Any,
        next_available: Any,
        key: Any,
        **extras: Any,
    ) -> "Transition":
        if unknown := set(extras) - set(EXTRAS):
            raise TypeError(f"A transition has no {min(unknown)}. It has {', '.join(cls._fields + EXTRAS)}.")
        transition = super().__new__(cls, state, action, reward, next_state, discount, next_available, key)
        vars(transition).update({name: extras[name] for name in EXTRAS if name in extras})
        return transition

    def __getattr__(self, name: str) -> Any:
        if name in EXTRAS:
            raise MissingExtra(f"This transition has no {name}. Build it with {name}=.", name=name)
        raise AttributeError(f"A transition has no {name}. It has {', '.join(self._fields + EXTRAS)}.", name=name)

    def _replace(self, **changes: Any) -> "Transition":  # type: ignore[misc]
        return Transition(**(self._asdict() | vars(self) | changes))

    def tree_flatten_with_keys(self) -> tuple[list[tuple[Any, Any]], tuple[str, ...]]:
        names = (*self._fields, *vars(self))
        return [(jax.tree_util.GetAttrKey(name), getattr(self, name)) for name in names], names

    @classmethod
    def tree_unflatten(cls, names: tuple[str, ...], values: Any) -> "Transition":
        return cls(**dict(zip(names, values, strict=True)))


def is_batch(transition: Transition) -> bool:
    return jnp.ndim(transition.state) == 1


def example_transition(n_actions: int) -> Transition:
    index, number = np.int32(0), np.float64(0)
    key = jax.ShapeDtypeStruct((), jax.random.key_dtype("threefry2x32"))
    return Transition(index, index, number, index, number, np.ones(n_actions, bool), key)  # type: ignore[arg-type]


def with_blank_extras(transition: Transition, names: tuple[str, ...]) -> Transition:
    """An example to trace with: the named extras have the right types, and mean nothing."""
    whole, real = transition.action, transition.reward
    blanks = {"next_action": whole, "step": real, "visits": real, "ended": whole == 0}
    return transition._replace(**{name: blanks[name] for name in names})


def with_only(transition: Transition, extras: tuple[str, ...]) -> Transition:
    return Transition(*transition, **{name: getattr(transition, name) for name in extras})


def extras_read(function: Callable[[Transition], Any], example: Transition) -> tuple[str, ...]:
    """Which of `EXTRAS` the function reads."""

    def trace(extras: tuple[str, ...]) -> tuple[str, ...]:
        jax.eval_shape(lambda t: function(with_blank_extras(t, extras)), example)
        return extras

    return with_enough_extras(trace)


def with_enough_extras(attempt: Callable[[tuple[str, ...]], T], extras: tuple[str, ...] = ()) -> T:
    """`attempt(extras)`, tried again with one more for as long as it lacks one."""
    try:
        return attempt(extras)
    except MissingExtra as missing:
        if missing.name in extras:  # of another transition, which the function built itself
            raise
        more = tuple(name for name in EXTRAS if name in (*extras, missing.name))
    return with_enough_extras(attempt, more)
