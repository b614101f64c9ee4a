"""Whether the theory of a rule describes a study, and what to ask it."""

from collections.abc import Iterator, Mapping
from typing import Any

from ..core.rule import TABLE
from ..problems.mdp import MDP
from .limit import limit_of
from .study import Study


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


def theory_arguments(study: Study, variant: Mapping[str, float]) -> dict[str, Any]:
    """Those of a function in `jaxq.theory`, at these values of the swept parameters.

    Raises ValueError, with the reason, if its limit laws are not this study's.
    """
    rule = study.rule
    if not isinstance(study.problem, MDP):
        raise ValueError("Theory needs an MDP, and this study replays a log.")
    if reason := why_other_data(study):
        raise ValueError(f"Theory {reason}.")
    if study.stepsizes.by_visits.any() and rule.dims != TABLE:
        raise ValueError(f"Stepsizes by visits change how much each pair counts in the updates of {rule.name}.")
    if study.q0_by_run and "run" in limit_of(study).dims:
        raise ValueError("Its runs converge to different points, each with a law of its own.")
    params = {name: variant.get(name, study.params[name]) for name in rule.params or ()}
    return {"mdp": study.problem, "behaviour": study.behaviour, "rule": rule, "params": params, "q0": study.q0}
