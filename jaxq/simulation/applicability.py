"""Whether the theory of a rule describes a study, and what to ask it."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from ..core.rule import TABLE
from ..problems.mdp import MDP
from .study import Study

# Outcomes times entries squared, over all variants: some seconds of differentiation, which nobody has asked for.
MAX_UNASKED_WORK = 2e8


def variants(study: Study) -> Iterator[dict[str, float]]:
    """Each combination of the parameters' values."""
    return (dict(zip(study.params, variant.tolist(), strict=True)) for variant in study.variants)


def why_other_data(study: Study) -> str | None:
    """Why the transitions are not one trajectory of a fixed Markov chain, or None if they are."""
    assumption = "assumes one trajectory under a fixed behaviour, and this study"
    if study.explores:
        return f"{assumption} has a behaviour that explores"
    if study.time_limit is not None:
        return f"{assumption} cuts its episodes at a time limit"
    return f"{assumption} samples synchronously" if study.synchronous else None


def require_quick_to_differentiate(study: Study) -> None:
    if len(study.variants) * len(study.problem.pair) * math.prod(study.shape) ** 2 > MAX_UNASKED_WORK:
        raise ValueError("The problem is too large to differentiate the rule unasked. Call jaxq.theory with rule=.")


def theory_arguments(study: Study, variant: Mapping[str, float]) -> dict[str, Any]:
    """Those of a function in `jaxq.theory`, at these values of the swept parameters.

    Raises ValueError, with the reason, if its limit laws are not this study's.
    """
    rule, limit = study.rule, study.rule.traits.limit
    if not isinstance(study.problem, MDP):
        raise ValueError("Theory needs an MDP, and this study replays a log.")
    if reason := why_other_data(study):
        raise ValueError(f"Theory {reason}.")
    if study.stepsizes.by_visits.any() and rule.dims != TABLE:
        raise ValueError(f"Stepsizes by visits change how much each pair counts in the updates of {rule.name}.")
    if limit is None or not limit.closed_form:
        require_quick_to_differentiate(study)
    params = {name: variant.get(name, study.params[name]) for name in rule.params or ()}
    return {"mdp": study.problem, "behaviour": study.behaviour, "rule": rule, "params": params}
