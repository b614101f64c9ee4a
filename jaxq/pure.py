"""The pure layer: one run and one stepsize, for users to `jit`, `vmap` and `scan` themselves."""

from typing import Any, NamedTuple

import chex
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Int, UInt32

from .rules.rule import Rule, estimate_of
from .rules.tabular import Q_LEARNING
from .transitions.philox import seed_words
from .transitions.sampler import Sampler, Transition, first_state, transition, walk


class State(NamedTuple):
    """What `step` carries: the rule's `learner` state, the walk's `position`, and the `step`, `seed` and `run`."""

    learner: Any
    position: Int[Array, ""]
    step: Int[Array, ""]
    seed: UInt32[Array, "2"]
    run: UInt32[Array, ""]

    @property
    def q(self) -> Array:
        """The current estimate."""
        return estimate_of(self.learner)


def init(
    source: Sampler, seed: ArrayLike = 0, run: ArrayLike = 0, q0: ArrayLike = 0.0, rule: Rule | None = None
) -> State:
    """The state before step 0. It computes in float64 inside `jax.enable_x64(True)`, and in float32 outside.

    >>> import jaxq
    >>> jaxq.init(jaxq.sampler(jaxq.envs.gridworld_1x3())).q.shape
    (3, 2)
    """
    rule = rule or Q_LEARNING
    chex.assert_rank([seed, run], 0)
    available = source.outcomes.available
    shape = rule.shape(available.shape)
    chex.assert_is_broadcastable(jnp.shape(q0), shape)
    key = jnp.asarray(seed_words(int(seed))) if isinstance(seed, int | np.integer) else traced_words(jnp.asarray(seed))
    number = jnp.asarray(run, jnp.uint32)
    learner = rule.start(jnp.broadcast_to(jnp.asarray(q0, float), shape), available)
    return State(learner, first_state(source, key, number), jnp.zeros((), int), key, number)


def traced_words(seed: Array) -> UInt32[Array, "2"]:
    chex.assert_type(seed.astype(int) if seed.dtype.kind == "u" else seed, int)
    return jnp.stack([seed, seed >> 16 >> 16]).astype(jnp.uint32)


def step(source: Sampler, state: State, alpha: ArrayLike, rule: Rule | None = None) -> tuple[State, Transition]:
    """Draw one transition and learn from it. These are the transitions that `simulate` sees at the same seed and run.

    >>> import jax, jax.numpy as jnp, jaxq
    >>> source = jaxq.sampler(jaxq.envs.gridworld_1x3())
    >>> def last(run, alpha):
    ...     body = lambda state, _: jaxq.step(source, state, alpha)
    ...     return jax.lax.scan(body, jaxq.init(source, seed=0, run=run), length=100)[0].q
    >>> with jax.enable_x64(True):
    ...     jax.vmap(jax.vmap(last, (None, 0)), (0, None))(jnp.arange(8), jnp.array([0.1, 0.2])).shape
    (8, 2, 3, 2)
    """
    rule = rule or Q_LEARNING
    chex.assert_rank([alpha, state.position, state.step], 0)
    chex.assert_shape(state.q, rule.shape(source.outcomes.available.shape))
    slots, position = walk(source, state.seed, state.run, state.position, state.step, 1)
    seen = transition(source.outcomes, slots[0], state.seed, state.run, state.step)
    learner = rule.update(state.learner, seen, jnp.asarray(alpha))
    chex.assert_trees_all_equal_shapes(learner, state.learner)
    return state._replace(learner=learner, position=position, step=state.step + 1), seen
