"""A file holds no code. A loaded result has a stand-in for each of the user's functions, with samples to know it by."""

from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from ..stepsizes.table import as_stepsizes
from ..studies.arguments import checked_rule
from ..studies.identity import sampled_functions, sampled_stepsizes
from ..studies.study import Study


@dataclass(frozen=True, eq=False)
class StandIn:
    argument: str
    samples: NDArray[Any]

    def __call__(self, *_: Any) -> NoReturn:
        raise ValueError(
            f"This result was loaded from a file, which does not hold the code of its {self.argument}. To run it "
            f"again, pass the same {self.argument}= to jaxq.extend or jaxq.rerun."
        )


def stand_ins(study: Study) -> dict[str, StandIn]:
    held = [*study.stepsizes.items, study.rule.update, study.test_function]
    return {item.argument: item for item in held if isinstance(item, StandIn)}


def samples(study: Study) -> dict[str, NDArray[Any]]:
    if missing := stand_ins(study):
        return {argument: stand_in.samples for argument, stand_in in missing.items()}
    return sampled_functions(study) | {"stepsizes": sampled_stepsizes(study.stepsizes, study.steps)}


def restored(study: Study, given: dict[str, Any]) -> Study:
    """The study with the user's functions back in place, if they behave as the stored ones did."""
    if unknown := set(given) - {"stepsizes", "rule", "test_function"}:
        raise TypeError(f"extend cannot change {min(unknown)}. Use jaxq.rerun for that.")
    changes = dict(given)
    if "stepsizes" in given:
        changes["stepsizes"] = as_stepsizes(given["stepsizes"])
    if "rule" in given:
        changes["rule"] = checked_rule(given["rule"], study.source)
    whole = replace(study, **changes) if given else study
    for stand_in in stand_ins(whole).values():
        stand_in()
    before, after = (samples(study), samples(whole)) if given else ({}, {})
    for argument in given:
        old, new = before.get(argument), after.get(argument)
        if old is None or new is None or old.shape != new.shape or not np.allclose(old, new, 1e-5, 0, equal_nan=True):
            raise ValueError(f"{argument} is not what this result was made with. Pass the same, or use jaxq.rerun.")
    return whole
