"""Reading what format version 1 stored."""

from typing import Any

import numpy as np

from ..common.digests import digest
from ..common.messages import warn
from ..core.rule import TABLE
from ..core.sweep import TRAJECTORY
from ..problems.mdp import MDP
from ..problems.solve import solve
from .fingerprints import sampled
from .identity import later_arguments, plain_arguments
from .run_numbers import as_array
from .study import Study
from .work import Arrays, Work

CONSTRUCTORS = {
    "Q-learning": "q_learning",
    "double Q-learning": "double_q",
    "TD(0)": "td0",
    "synchronous Q-learning": "synchronous",
    "linear": "linear",
    "own": None,
}


def upgraded_settings(settings: dict[str, Any], arrays: Arrays, problem: Any) -> dict[str, Any]:
    """A result's settings in today's form. Version 1 did not say which arguments were given, so that is inferred."""
    rule, defaulted = settings["rule"], []
    if settings["burn_in"] == settings["steps"] // 2:
        defaulted.append("burn_in")
    if "target" not in arrays or (tuple(rule["dims"]) == TABLE and is_optimal(arrays["target"], problem)):
        defaulted.append("target")
    return settings | {
        "rule": rule | {"constructor": CONSTRUCTORS[rule["kind"]], "arguments": {}, "converges_to": None, "params": {}},
        "params": {},
        "device": "unknown",
        "sampling": TRAJECTORY,
        "state_functions": {},
        "defaulted": defaulted,
        "fingerprints": {name.removeprefix("sampled_"): {} for name in arrays if name.startswith("sampled_")},
    }


def is_optimal(target: Any, problem: Any) -> bool:
    counted = ~np.isnan(target)
    return isinstance(problem, MDP) and np.allclose(target[counted], solve(problem).q.values[counted], atol=0)


def usable_work(study: Study, arrays: Arrays) -> Arrays:
    """Version 1 counted the wrong visits for these studies, so carrying on from it must start them again."""
    miscounted = study.stepsizes.by_visits.any() and (study.synchronous or study.rule.traits.tables > 1)
    if not miscounted:
        return arrays
    warn(
        f"This file is from a release that counted visits wrongly for {study.rule.name}, so its numbers at stepsizes "
        "by visits are wrong. Carrying on from it starts again at step 0."
    )
    return Work().to_arrays()


def target_digest(study: Study) -> str:
    return digest(None if study.target is None else np.where(study.reachable, study.target, np.nan))


def has_the_target(study: Study, stored: dict[str, str]) -> bool:
    """A checkpoint holds a digest of its target to the last bit, which another solver need not reproduce."""
    return target_digest(study) == stored.get("target")


def checkpoint_arguments(study: Study, stored: dict[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """The study's arguments as version 1 digested them, and the stored ones with those that it lacked."""
    rule, own_test = study.rule, callable(study.test_function)
    rule_samples = sampled(study, "rule") if own_test or rule.traits.constructor != "q_learning" else None
    ours = (
        plain_arguments(study)
        | later_arguments(study)
        | {
            "runs": digest(as_array(study.runs)),
            "rule": digest(rule.name, rule.features, rule_samples),
            "test_function": digest(sampled(study, "test_function") if own_test else study.test_function),
            "target": target_digest(study),
        }
    )
    if "target" in study.defaulted:
        del ours["target"]  # `has_the_target` judges it
    return ours, {
        "sampling": TRAJECTORY,
        "state_functions": "[]",
        "params": "{}",
        "q0 of each run": "the same",
    } | stored
