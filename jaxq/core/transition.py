"""What a rule sees of one step."""

from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, NoReturn, cast

import jax
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int, Key

# Each of these costs time or memory, so a step works out only those that are read.
EXTRAS = {"next_action": np.int32, "step": float, "visits": float, "ended": bool}
UNREAD = cast(Array, None)

Extras = tuple[str, ...]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Transition:
    """What a rule sees of one step. `t._replace(reward=…)` gives a changed copy.

    In what `jaxq.step` returns, the last four attributes are None unless they were read.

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

    state: Int[Array, ""]
    action: Int[Array, ""]
    reward: Float[Array, ""]
    next_state: Int[Array, ""]
    discount: Float[Array, ""]
    next_available: Bool[Array, " action"]
    key: Key[Array, ""]
    next_action: Int[Array, ""] = field(default=UNREAD, kw_only=True)
    step: Float[Array, ""] = field(default=UNREAD, kw_only=True)
    visits: Float[Array, ""] = field(default=UNREAD, kw_only=True)
    ended: Bool[Array, ""] = field(default=UNREAD, kw_only=True)

    def _replace(self, **changes: Array) -> "Transition":
        """A copy with these attributes changed."""
        return replace(self, **changes)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            raise AttributeError(f"A transition has no {name}. It has {', '.join(f.name for f in fields(self))}.")


def is_batch(t: Transition) -> bool:
    """Whether these are the transitions of a whole sweep, along a first axis."""
    return np.ndim(t.state) == 1


def with_blank_extras(t: Transition) -> Transition:
    """The transition with zeros for the extras that it lacks. Users' functions are always traced with all of them."""
    missing = {name: kind for name, kind in EXTRAS.items() if getattr(t, name) is None}
    zeros = {name: np.zeros(np.shape(t.state), jax.dtypes.canonicalize_dtype(kind)) for name, kind in missing.items()}
    return replace(t, **zeros)  # type: ignore[arg-type]


def example_transition(n_actions: int) -> Transition:
    """A transition to trace with, whose values mean nothing."""
    index, number = np.int32(0), np.zeros((), jax.dtypes.canonicalize_dtype(float))
    key = jax.ShapeDtypeStruct((), jax.random.key_dtype("threefry2x32"))
    t = Transition(index, index, number, index, number, np.ones(n_actions, bool), key)  # type: ignore[arg-type]
    return with_blank_extras(t)


def extras_among(read: Transition) -> Extras:
    """The names of the extras that are true in an answer of `tracing.arguments_read`."""
    return tuple(name for name in EXTRAS if getattr(read, name))
