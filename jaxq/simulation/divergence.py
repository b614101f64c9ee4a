"""Telling a rule that trips over the −inf of an unavailable action from one that really diverges."""

import jax
import jax.numpy as jnp
import numpy as np

from ..common.jax_settings import in_float64
from ..core.rule import TABLE, estimate_of
from ..core.transition import Transition, with_only
from ..problems.checks import pair_name
from .study import Study


@in_float64()
def why_nan(study: Study) -> str | None:
    """It tries one step into a state that lacks an action, with −inf in the table and with a number in its place."""
    rule, available, problem = study.rule, study.available, study.problem
    if rule.traits.constructor or rule.dims != TABLE or available.all():
        return None
    state, missing = np.argwhere(~available)[0].astype(np.int32)
    action, one, key = np.int32(available[state].argmax()), np.float64(1), jax.random.key(0, impl="threefry2x32")
    t = Transition(state, action, one, state, np.float64(study.gamma), available[state], key)
    t = with_only(t._replace(next_action=action, step=0 * one, visits=one, ended=np.False_), study.extras)

    def spoils(learner: object) -> bool:
        after = estimate_of(rule.update(learner, t, one / 8, *study.rule_variants[0]))
        return not jnp.isfinite(after).all(where=available)

    without_infinities = jax.tree.map(lambda leaf: np.where(leaf == -np.inf, 0, leaf), study.first_learner)
    if not spoils(study.first_learner) or spoils(without_infinities):
        return None
    pair = pair_name(state * available.shape[1] + missing, problem.states, problem.actions)
    return (
        f"The cause is an unavailable action, such as {pair}. It holds −inf, and {rule.name} computes with that, as "
        "in 0·(−inf). Mask it, as in jnp.where(t.next_available, q[t.next_state], 0)."
    )
