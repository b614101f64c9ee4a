"""Putting a user's functions back into a study, for `extend`, if they are the ones that it was made with."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..common.forks import require_unforked
from ..core.exploration import as_behaviour
from ..recorders.choosing import split_record
from ..stepsizes.table import as_stepsizes
from .arguments import checked_rule
from .fingerprints import StandIn, fingerprint, own_code
from .functions import with_traced_functions
from .study import Study

RESTORABLE = ("stepsizes", "rule", "behaviour", "test_function", "record")


def restored(study: Study, given: dict[str, Any]) -> Study:
    require_unforked()
    if unknown := set(given) - set(RESTORABLE) or (set() if study.explores else set(given) & {"behaviour"}):
        raise TypeError(f"extend cannot change {min(unknown)}. Use jaxq.rerun for that.")
    changes = dict(given)
    if "stepsizes" in given:
        changes["stepsizes"] = as_stepsizes(given["stepsizes"])
    if "rule" in given:
        changes["rule"] = checked_rule(given["rule"], study.problem)
    if "behaviour" in given:
        changes["explorer"] = as_behaviour(changes.pop("behaviour"))
    if "record" in given:
        names, changes["state_functions"] = split_record(given["record"])
        changes["record"] = names or study.record
    new = replace(study, **changes)
    for argument in given:
        if outline(new, argument) != outline(study, argument):
            raise not_the_same(argument)
    require_code(new)
    new = with_traced_functions(new)
    for argument in given:
        if argument in ("behaviour", "test_function", "record") and argument not in own_code(new):
            continue
        before, after = fingerprint(study, argument), fingerprint(new, argument)
        # A schedule need only agree on the steps that were taken.
        if not (before.samples_match(after) if argument == "stepsizes" else before.matches(after)):
            raise not_the_same(argument)
    return new


def outline(study: Study, argument: str) -> Any:
    """What can be compared of an argument without running its code."""
    stepsizes, rule, explorer = study.stepsizes, study.rule, study.explorer
    return {
        "stepsizes": (stepsizes.visit_law.tolist(), np.nan_to_num(stepsizes.constants).tolist()),
        "rule": (rule.dims, study.shape, rule.traits.tables, list(rule.params or ())),
        "behaviour": explorer and (explorer.constructor, explorer.argument, explorer.params),
        "test_function": callable(study.test_function) or study.test_function,
        "record": (study.record, [record.name for record in study.state_functions]),
    }[argument]


def require_code(study: Study) -> None:
    for functions in own_code(study).values():
        if isinstance(functions[0], StandIn):
            functions[0]()  # it raises an error that asks for the code


def not_the_same(argument: str) -> ValueError:
    return ValueError(f"{argument} is not what this result was made with. Pass the same, or use jaxq.rerun.")
