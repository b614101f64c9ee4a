"""Whether a rule will do what it says in a study, as far as it declares."""

import warnings

import numpy as np

from ..core.rule import require_in_range
from ..problems.behaviour import SUM_TOLERANCE, behaviour_table
from ..problems.mdp import MDP
from .study import Study


def check_rule_suits(study: Study) -> None:
    rule, assumed = study.rule, study.rule.traits.behaviour
    require_in_range(rule, study.params)
    if study.synchronous and rule.traits.sequential:
        raise ValueError(f'{rule.name} learns from one transition after another. Use sampling="trajectory".')
    if assumed is not None and isinstance(study.problem, MDP):
        differences = np.abs(assumed - behaviour_table(study.problem, study.behaviour))[~study.problem.terminal]
        if study.explores or (differences > SUM_TOLERANCE).any():
            warnings.warn(
                f"{rule.name} was built for another behaviour than the one simulated, so its importance ratios are "
                "wrong. Give the rule and simulate the same behaviour=.",
                stacklevel=4,
            )
