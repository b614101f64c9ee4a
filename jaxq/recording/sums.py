"""The state of some runs, and the tables that are read from it."""

from bisect import bisect_left, bisect_right
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from ..engines.engine import ESTIMATE, Carry
from ..rules.rule import TABLE
from ..rules.tabular import Q_LEARNING, unchanged
from ..studies.study import Study
from ..transitions.sampler import first_states

RUNAWAY = 1e6  # times the largest value that the rewards and q0 can explain

Arrays = dict[str, NDArray[Any]]


def recorded(study: Study) -> tuple[str, ...]:
    return study.record + (("test_sum",) if study.test_function is not None else ())


def marks(study: Study) -> list[int]:
    """The steps at which the runs must pause for `note`."""
    halves = [step // 2 for step in study.at] if "tail_average" in study.record else []
    return sorted({*study.at, *halves, study.burn_in})


def templates(study: Study) -> Arrays:
    """The state of one run before its first step. Beside an engine's carry it holds:

    base        the sum of the iterates before the burn-in, once that is over
    <name>_at   what was recorded at each chosen step; until its step comes, a tail average holds the sum at half-way
    """
    width, rule = len(study.stepsizes), study.rule
    if rule.init is unchanged:
        leaves = [np.where(study.available, study.q0, -np.inf) if rule.dims == TABLE else study.q0]
    else:
        with jax.enable_x64(True):
            leaves = [np.asarray(leaf) for leaf in jax.tree.leaves(rule.start(study.q0, study.available))]
    state: Arrays = {f"learner{i}": np.broadcast_to(leaf, (width, *leaf.shape)) for i, leaf in enumerate(leaves)}
    state["position"] = np.zeros((), np.int32)
    zeros = {
        "moment": (study.averages, (width, *study.shape)),
        "base": (study.sums_from_start, (width, *study.shape)),
        "visits": (study.stepsizes.by_visits.any(), study.source.shape),
        "test_sum": (study.test_function is not None, (width,)),
    }
    state |= {name: np.broadcast_to(0.0, shape) for name, (needed, shape) in zeros.items() if needed}
    for name in recorded(study) if study.at else ():
        state[f"{name}_at"] = np.broadcast_to(np.nan, (width, len(study.at), *study.shape * (name != "test_sum")))
    return state


def fresh_state(study: Study, runs: NDArray[np.uint32]) -> Arrays:
    state = {name: np.broadcast_to(one, (len(runs), *one.shape)).copy() for name, one in templates(study).items()}
    if study.sampler:
        state["position"] = first_states(study.sampler, study.seed, runs)
    if len(runs) and 0 in marks(study):
        note(study, state, 0)
    return state


def carry_of(state: Arrays) -> Carry:
    return {name: array for name, array in state.items() if name != "base" and not name.endswith("_at")}


@np.errstate(all="ignore")  # unavailable actions hold −inf
def note(study: Study, state: Arrays, step: int) -> bool:
    """Record what falls due at one of the `marks`. Returns whether that changed the carry."""
    folds = step == study.burn_in and study.sums_from_start
    if folds:
        # A moment that restarts here keeps the tail average the same to the bit, whatever else is recorded.
        state["base"][...] = step * state[ESTIMATE] - state["moment"]
        state["moment"][...] = 0
    for place in sorted({*places(study.at, step, step), *places(study.at, 2 * step, 2 * step + 1)}):
        chosen = study.at[place]
        if "tail_average" in study.record and chosen // 2 == step:
            state["tail_average_at"][:, :, place] = running_sum(study, state, step)
        if chosen == step:
            lost = diverged(study, state)
            for name in recorded(study):
                if name == "tail_average":
                    window = running_sum(study, state, step) - state["tail_average_at"][:, :, place]
                    values = window / np.float64(step - step // 2)
                else:
                    values = current(study, state, step, name)
                state[f"{name}_at"][:, :, place] = masked(study, values, lost)
    return folds


def places(at: tuple[int, ...], first: int, last: int) -> range:
    return range(bisect_left(at, first), bisect_right(at, last))


def running_sum(study: Study, state: Arrays, step: int) -> NDArray[np.float64]:
    """q[0] + … + q[step − 1], or from the burn-in if nothing needs the earlier ones."""
    return state.get("base", 0) + ((step - (study.origin(step) or 0)) * state[ESTIMATE] - state["moment"])


def current(study: Study, state: Arrays, step: int, name: str) -> NDArray[np.float64]:
    if name == "tail_average":
        return state[ESTIMATE] - state["moment"] / (step - study.burn_in if step > study.burn_in else np.nan)
    if name == "partial_sum":
        return running_sum(study, state, step)
    return state[ESTIMATE if name == "last" else name]


def diverged(study: Study, state: Arrays) -> NDArray[np.bool_]:
    """(run, stepsize). Tabular Q-learning cannot diverge at stepsizes up to 1."""
    estimate, features = state[ESTIMATE], study.rule.features
    if study.rule is Q_LEARNING:
        return np.zeros(estimate.shape[:2], bool)
    if features is None:
        return np.asarray((~np.isfinite(estimate) & study.learned).any(tuple(range(2, estimate.ndim))))
    scale = np.abs(features).max((0, 1))
    horizon = min(study.steps, 1 / max(1 - study.gamma, 1e-300))
    explicable = np.abs(study.q0) @ scale + np.abs(study.source.reward).max() * horizon
    return ~(np.abs(estimate) @ scale <= RUNAWAY * explicable)


def masked(study: Study, values: NDArray[np.float64], lost: NDArray[np.bool_]) -> NDArray[np.float64]:
    values = np.where(study.learned, values, np.nan) if values.ndim > 2 else values.copy()
    values[lost] = np.nan
    return values


@np.errstate(all="ignore")
def tables(study: Study, state: Arrays, step: int) -> Arrays:
    """What a result shows of runs that have reached `step`."""
    lost = diverged(study, state)
    shown = {name: masked(study, current(study, state, step, name), lost) for name in recorded(study)}
    reached = int(np.searchsorted(study.at, step, side="right"))
    shown |= {f"{name}_at": state[f"{name}_at"][:, :, :reached] for name in recorded(study) if reached}
    return shown | {"diverged": lost}
