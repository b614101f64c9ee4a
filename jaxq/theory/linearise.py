"""Which linearisation serves a call: Q-learning's closed forms, or differentiation of the rule."""

from collections.abc import Mapping
from typing import Any, Literal

from numpy.typing import ArrayLike

from ..common.messages import in_python
from ..core.rule import Rule, require_rule, with_defaults
from ..problems.mdp import MDP, TABLE
from .any_rule import RuleLinearisation
from .chain import Chain
from .diagnostics import MAX_ENTRIES, require_dense
from .features import Features
from .linearisation import Linearisation

Params = Mapping[str, Any] | None
Ties = Literal["frozen"] | None


def has_closed_form(rule: Rule | None, features: ArrayLike | None, params: Params) -> bool:
    """It also checks that these arguments go together."""
    if rule is None:
        if params:
            raise ValueError("params are those of a rule. Pass rule= as well.")
        return True
    require_rule(rule)
    if features is not None:
        raise ValueError("features= means linear Q-learning, and a rule holds its own features. Give one of the two.")
    with_defaults(rule, params)
    return rule.constructor in ("q_learning", "linear")


def chain_for(mdp: MDP, behaviour: ArrayLike | None, rule: Rule) -> Chain:
    """Only a table of pairs needs every action to be taken."""
    return Chain(mdp, behaviour) if rule.dims == TABLE else Chain.followed(mdp, behaviour)


def linearise(
    mdp: MDP,
    behaviour: ArrayLike | None,
    features: ArrayLike | None,
    rule: Rule | None,
    params: Params,
    *,
    q0: ArrayLike = 0,
    square: str = "",
    limit: int = MAX_ENTRIES,
) -> Linearisation | RuleLinearisation:
    """Check the assumptions. `square` names a square result, whose size is checked first."""
    linear: Linearisation | RuleLinearisation
    closed_form = has_closed_form(rule, features, params)
    if rule is not None and not closed_form:
        chain = chain_for(mdp, behaviour, rule)
        chain.require_ergodic()
        linear = RuleLinearisation(chain, rule, params, q0)
    else:
        features = features if rule is None else rule.features
        if square and features is None:
            pairs = mdp.n_states * mdp.n_actions
            require_dense(square, pairs, pairs, limit=limit)
        chain = Chain(mdp, behaviour)
        chain.require_ergodic()
        linear = Linearisation(chain, None if features is None else Features(chain, features))
    return linear


def ties_matter(linear: Linearisation | RuleLinearisation, ties: Ties, *, zero_without_noise: bool = True) -> bool:
    """Whether a kink at the fixed point makes the linear formulas untrue, with neither side of it frozen."""
    if ties not in (None, "frozen"):
        raise ValueError(f'ties is {ties!r}. Give "frozen", or leave it out.')
    return ties is None and bool(linear.why_kinked) and not (zero_without_noise and linear.is_noiseless)


def require_no_ties(linear: Linearisation | RuleLinearisation, ties: Ties, *, zero_without_noise: bool = True) -> None:
    if ties_matter(linear, ties, zero_without_noise=zero_without_noise):
        raise ValueError(
            f"{linear.why_kinked} So the update has no single derivative there, its bias is of order √α, and its "
            "covariance is not the papers'. "
            + in_python("For Q-learning's bias, use theory.predict_bias. ")
            + in_python('For the recursion with its greedy policy held still, pass ties="frozen".')
        )
