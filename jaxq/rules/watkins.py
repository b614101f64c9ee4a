"""Q-learning. This update is the definition that the native kernels are tested against."""

from typing import Any

from jax import Array
from jaxtyping import Float

from .. import theory
from ..core.indexing import add_at, take
from ..core.rule import Limit, NativeUpdate, Rule, Traits, built_in, optimal_values, unchanged
from ..core.transition import Transition
from ..problems.mdp import MDP

Table = Float[Array, "state action"]


class QUpdate(NativeUpdate):
    def __call__(self, q: Table, t: Transition, alpha: Array) -> Table:
        pair = t.state, t.action
        return add_at(q, pair, alpha * (t.reward - take(q, pair) + t.discount * take(q, t.next_state).max()))


def predicted_bias(mdp: MDP, behaviour: Any, alpha: float) -> Any:
    return theory.predict_bias(mdp, alpha, behaviour)


LIMIT = Limit(optimal_values, closed_form=True, predicted_bias=predicted_bias, has_plug_in=True)
Q_LEARNING = built_in(Rule(unchanged, QUpdate(), name="Q-learning"), Traits(LIMIT, constructor="q_learning"))


def q_learning() -> Rule:
    """Asynchronous Q-learning (Watkins, 1989), the default: q(s, a) += α·(r + γ·max q(s′, ·) − q(s, a)).

    >>> import jaxq
    >>> jaxq.rules.q_learning()
    Rule: Q-learning
    """
    return Q_LEARNING
