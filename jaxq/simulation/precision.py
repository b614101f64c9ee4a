"""Where float32 is worth having, and where it would mislead."""

import warnings
from dataclasses import replace

import numpy as np

from ..common.jax_settings import cpu_backend
from ..common.messages import some
from ..engines.library import library_fault
from ..engines.prebuilt import is_prebuilt
from .study import Study

FEWEST_STEPSIZES = 5  # up to four fit in one vector of float64
STALL_TOLERANCE = 1e-4  # relative to the values


def usable_precision(study: Study, engine: str) -> Study:
    if study.dtype == "float64":
        return study
    plain = study.rule.features is None and study.test_function is None and not study.stepsizes.by_visits.any()
    if (
        plain
        and len(study.stepsizes) >= FEWEST_STEPSIZES
        and engine != "scan"
        and cpu_backend()
        and not library_fault()
        and is_prebuilt(study.task())
    ):
        return study
    warnings.warn(
        f"Running in float64. float32 is faster only for tabular Q-learning on the fused CPU engine, with "
        f"{FEWEST_STEPSIZES} or more stepsizes, none by visit count, and no test function.",
        stacklevel=4,
    )
    return replace(study, dtype="float64")


def warn_of_stalls(study: Study) -> None:
    """A change below half a unit in the last place is lost, and the mean change is α(1 − γ) times the error."""
    if study.dtype == "float64":
        return
    smallest = study.stepsizes.at(np.linspace(0, study.steps - 1, 64).astype(np.int64)).min(0)
    stalls = smallest * max(1 - study.gamma, 1e-3) * STALL_TOLERANCE < np.finfo(np.float32).epsneg
    if stalls.any():
        warnings.warn(
            f"In float32 the iterate can stall at stepsize {some(study.stepsizes.labels[stalls])}, more than "
            f'{STALL_TOLERANCE:.2%} short of its limit, which looks like bias. Use dtype="float64".',
            stacklevel=4,
        )
