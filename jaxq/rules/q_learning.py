"""Q-learning. This update is the definition that the hand-written plug is tested against."""

import chex
from jax import Array
from jaxtyping import Float

from ..core.indexing import add_at, take
from ..core.rule import Rule, built_in, unchanged
from ..core.transition import Transition

Table = Float[Array, "state action"]


def update(q: Table, t: Transition, alpha: Array) -> Table:
    chex.assert_rank([q, t.reward], [2, 0])
    pair = t.state, t.action
    return add_at(q, pair, alpha * (t.reward - take(q, pair) + t.discount * take(q, t.next_state).max()))


Q_LEARNING = built_in(Rule(unchanged, update, name="Q-learning", converges_to="q*"), "q_learning")


def q_learning() -> Rule:
    """Asynchronous Q-learning (Watkins, 1989), the default: q(s, a) += α·(r + γ·max q(s′, ·) − q(s, a)).

    >>> import jaxq
    >>> jaxq.rules.q_learning()
    Rule: Q-learning
    """
    return Q_LEARNING
