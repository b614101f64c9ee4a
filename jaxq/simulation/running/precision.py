"""Where float32 is worth having, and where it would mislead."""

from dataclasses import replace

import numpy as np

from ...common.jax_settings import cpu_backend
from ...common.messages import some, warn
from ...engines.library import library_fault
from ...engines.q_learning_plug import fits_q_learning_plug
from ..study.study import Study

FEWEST_STEPSIZES = 5  # up to four fit in one vector of float64
STALL_TOLERANCE = 1e-4  # relative to the values
SMALLEST, LARGEST = 1e-25, 1e30  # of rewards and q0, well within what float32 can hold


def usable_precision(study: Study, engine: str) -> Study:
    """In float64 unless float32 is asked for, faster and safe. `defaulted` then keeps that it was asked for."""
    if study.dtype == "float64" or not (cause := no_gain(study, engine) or risk(study)):
        return study
    warn(f"Running in float64. {cause}")
    return replace(study, dtype="float64", defaulted=(*study.defaulted, "dtype"))


def as_asked(study: Study) -> Study:
    """Undo `usable_precision`."""
    if "dtype" not in study.defaulted:
        return study
    return replace(study, dtype="float32", defaulted=tuple(name for name in study.defaulted if name != "dtype"))


def no_gain(study: Study, engine: str) -> str | None:
    plain = study.recording.test_function is None and not study.stepsizes.by_visits.any()
    if (
        plain
        and len(study.stepsizes) >= FEWEST_STEPSIZES
        and engine != "scan"
        and cpu_backend()
        and not library_fault()
        and fits_q_learning_plug(study.task)
    ):
        return None
    return (
        f"float32 is faster only for tabular Q-learning on the fused CPU engine, with {FEWEST_STEPSIZES} or more "
        "stepsizes, none by visit count, and no test function."
    )


def risk(study: Study) -> str | None:
    """A change below half a unit in the last place is lost, and the mean change is α(1 − γ) times the error."""
    smallest = study.stepsizes.at(np.linspace(0, study.steps - 1, 64).astype(np.int64)).min(0)
    if (stalls := smallest * (1 - study.source.gamma) * STALL_TOLERANCE < np.finfo(np.float32).epsneg).any():
        return (
            f"In float32 the iterate could stall at stepsize {some(study.stepsizes.labels[stalls])}, more than "
            f"{STALL_TOLERANCE:.2%} short of its limit."
        )
    sizes = np.abs(np.append(study.source.rewards, study.learner.every_q0))
    if ((sizes > LARGEST) | ((sizes > 0) & (sizes < SMALLEST))).any():
        return "Some rewards or entries of q0 are too large or too small for float32."
    return None
