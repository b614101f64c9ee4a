"""Rules on a table. `q_update` is the definition that the native kernels are tested against."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from ..problems.mdp import MDP
from ..transitions.alias import alias_tables, whole_masses
from ..transitions.sampler import Transition, add_at, draw, slot_rows, take
from .rule import Rule

Table = Float[Array, "state action"]


def unchanged(q0: Array) -> Array:
    return q0


def q_update(q: Table, t: Transition, alpha: Array) -> Table:
    """This and `td_update` also take several stepsizes at once, along a last axis."""
    pair = t.state, t.action
    return add_at(q, pair, alpha * (t.reward - take(q, pair) + t.discount * take(q, t.next_state).max(0)))


def td_update(v: Array, t: Transition, alpha: Array) -> Array:
    return add_at(v, t.state, alpha * (t.reward - take(v, t.state) + t.discount * take(v, t.next_state)))


def double_init(q0: Table) -> tuple[Table, Array]:
    return q0, jnp.stack([q0, q0])


def double_update(state: tuple[Table, Array], t: Transition, alpha: Array) -> tuple[Table, Array]:
    mean, tables = state
    learner = jax.random.bits(t.key, dtype=jnp.uint32).astype(jnp.int32) & 1
    greedy = take(tables, (learner, t.next_state)).argmax()
    entry = learner, t.state, t.action
    target = t.reward + t.discount * take(tables, (1 - learner, t.next_state, greedy))
    change = alpha * (target - take(tables, entry))
    return add_at(mean, entry[1:], change / 2), add_at(tables, entry, change)


# One object each, so that JAX compiles each once.
Q_LEARNING = Rule(unchanged, q_update, name="Q-learning", local=True)
DOUBLE_Q = Rule(double_init, double_update, name="double Q-learning", local=True)
TD0 = Rule(unchanged, td_update, dims=("state",), name="TD(0)", local=True)
SYNCHRONOUS = "synchronous Q-learning"


def q_learning() -> Rule:
    """Asynchronous Q-learning (Watkins, 1989), the default: q(s, a) += α·(r + γ·max q(s′, ·) − q(s, a)).

    >>> import jaxq
    >>> jaxq.rules.q_learning()
    Rule: Q-learning
    """
    return Q_LEARNING


def double_q() -> Rule:
    """Double Q-learning (van Hasselt, 2010). A coin picks one of two tables, and the other values its greedy action.

    The estimate is the mean of the two.

    >>> import jaxq
    >>> jaxq.simulate(jaxq.envs.gridworld_1x3(), 0.1, steps=100, rule=jaxq.rules.double_q()).last.shape
    (1, 1, 3, 2)
    """
    return DOUBLE_Q


def td0() -> Rule:
    """TD(0) (Sutton, 1988), which learns the behaviour policy's value: v(s) += α·(r + γ·v(s′) − v(s)).

    >>> import jaxq
    >>> jaxq.simulate(jaxq.envs.gridworld_1x3(), 0.1, steps=100, rule=jaxq.rules.td0()).last.dims
    ('run', 'stepsize', 'state')
    """
    return TD0


def synchronous(mdp: MDP) -> Rule:
    """Synchronous Q-learning: at each step, every pair learns from an outcome of its own, drawn from `mdp`.

    >>> import jaxq
    >>> mdp = jaxq.envs.gridworld_1x3()
    >>> jaxq.simulate(mdp, 0.1, steps=100, rule=jaxq.rules.synchronous(mdp)).last.shape
    (1, 1, 3, 2)
    """
    return Rule(unchanged, SynchronousUpdate(mdp), name=SYNCHRONOUS)


class SynchronousUpdate:
    def __init__(self, mdp: MDP) -> None:
        place = np.cumsum(mdp.available) - 1  # an unavailable pair draws as its neighbour does, and is not written
        group = place[mdp.pair]
        tables = alias_tables(group, whole_masses(group, mdp.probability))
        self.mdp, self.origin = mdp, tables.item
        self.cursors = tables.cursor[place]
        self.slots = slot_rows(tables, np.zeros_like(tables.alias))

    def __call__(self, q: Table, t: Transition, alpha: Array) -> Any:
        mdp = self.mdp
        if q.shape != mdp.shape:
            raise ValueError(f"This synchronous rule is for a {mdp.shape} table, not {q.shape}. Build it on this MDP.")
        bits = jax.random.bits(t.key, self.cursors.shape, jnp.uint32)
        slots = jax.vmap(draw, (None, 0, 0))(self.slots, self.cursors, bits)[0]
        outcome = take(self.origin, slots).reshape(mdp.shape)
        future = jnp.where(take(mdp.terminated, outcome), 0, take(q.max(1), take(mdp.successor, outcome)))
        return jnp.where(mdp.available, q + alpha * (take(mdp.reward, outcome) + mdp.gamma * future - q), q)
