"""Checking a behaviour that explores, and the arguments about episodes, before the run."""

import copy
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from ..common.jax_settings import in_float64
from ..common.memory import require_memory
from ..core.behaviour import Behaviour, Situation, as_given
from ..core.exploration import Agent, situation
from ..core.rule import estimate_of
from ..core.suitability import require_episodes
from ..core.tracer_errors import explained_tracer_errors
from ..problems import checks
from .fingerprints import StandIn
from .study import Study

PROBED_STATES, PROBED_VARIANTS = 256, 64
BYTES_PER_EPISODE = 48  # two sums, in the engine, on the host and in the result


def require_playable(study: Study) -> None:
    """Refuse episodes that cannot be played or recorded."""
    if study.synchronous and study.acts_step_by_step:
        raise ValueError("Synchronous sampling follows no trajectory. Give a fixed behaviour, and no time_limit.")
    if study.episodes is None:
        return
    require_episodes(synchronous=study.synchronous, ends=bool(study.time_limit or study.problem.terminated.any()))
    learners = study.columns * (1 if study.reduce else len(study.runs))
    require_memory(
        BYTES_PER_EPISODE * learners * study.episodes,
        f"Recording {study.episodes:,} episodes of {learners:,} learners",
        "Give fewer episodes=, or keep only a mean and a spread over runs with reduce=True.",
    )


def traced_behaviour(behaviour: Behaviour, study: Study) -> Behaviour:
    """A copy whose draws stay as they are now, whatever happens to the globals that it reads."""
    traced = copy.copy(behaviour)
    checks.set_fields(traced, draw=study.traced_draw(behaviour))
    return traced


def require_probabilities(behaviour: Behaviour, study: Study) -> None:
    """Try the behaviour at the start of a run, and on other values as they might be at its end."""
    if isinstance(behaviour.probabilities, StandIn):  # it asks for its code before the run
        return
    problem, names = study.problem, tuple(behaviour.params or ())
    for name, values in zip(names, study.behaviour_variants.T, strict=True):
        if name in behaviour.allowed:
            behaviour.allowed[name].require(name, values)
    if names and behaviour.constructor:  # valid by construction, which saves compiling the trial
        return
    schedules = [f"The schedule of {name} must stay {allowed.words}" for name, allowed in behaviour.allowed.items()]
    hint = schedules[0] if schedules else "Each must lie between 0 and 1. An unavailable action has the value −inf"
    states, variants = probed_states_and_variants(study)
    for agent, found in zip(probing_agents(study), probed_probabilities(behaviour, study), strict=True):
        for wrong, cause in (
            (~(found >= 0).all(-1), hint),
            (((found > 0) & ~study.available[states]).any(-1), "An unavailable action must have probability 0"),
            (np.abs(found.sum(-1) - 1) > checks.SUM_TOLERANCE, "They must sum to 1"),
        ):
            if wrong.any():
                variant, place = np.argwhere(wrong)[0]
                given = "".join(f", {name} = {value:g}" for name, value in zip(names, variants[variant], strict=True))
                raise ValueError(
                    f"The behaviour ({behaviour.name}{given}) gives the probabilities {found[variant, place].round(6)} "
                    f"at state {problem.states[states[place]]} and step {int(agent.step):,}. {cause}."
                )


def takes_every_action(study: Study) -> bool:
    """Whether the behaviour gives every available action a chance, at the start of a run and at its end."""
    behaviour = study.explorer
    assert behaviour is not None
    if behaviour.takes_every_action is not None:
        return behaviour.takes_every_action
    if behaviour.constructor:  # an ε or a temperature, as a number or as a power of the count
        return bool((study.behaviour_variants > 0).all())
    if isinstance(behaviour.probabilities, StandIn):
        raise ValueError("A file does not hold the code of a behaviour. Call jaxq.limit(result, behaviour=…) first.")
    available = study.available[probed_states_and_variants(study)[0]]
    return all((found[:, available] > 0).all() for found in probed_probabilities(behaviour, study))


def probed_states_and_variants(study: Study) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    states = np.unique(np.linspace(0, study.problem.shape[0] - 1, PROBED_STATES).astype(np.int32))
    variants = np.unique(study.behaviour_variants, axis=0) if study.behaviour_variants.size else np.zeros((1, 0))
    return states, variants[np.unique(np.linspace(0, len(variants) - 1, PROBED_VARIANTS).astype(int))]


def probed_probabilities(behaviour: Behaviour, study: Study) -> list[NDArray[np.float64]]:
    """For each of the `probing_agents`, as (variant, state, action)."""

    def probabilities(agent: Agent, state: Any, values: Any) -> Any:
        here = situation(state, agent, available=study.available, features=study.rule.features)
        return checked_shape(behaviour, here, dict(zip(behaviour.params or (), values, strict=True)))

    probe = jax.jit(jax.vmap(jax.vmap(probabilities, (None, 0, None)), (None, None, 0)))
    with in_float64(), explained_tracer_errors():
        return [np.asarray(probe(agent, *probed_states_and_variants(study))) for agent in probing_agents(study)]


def checked_shape(behaviour: Behaviour, here: Situation, params: dict[str, Any]) -> Any:
    probabilities = jax.numpy.asarray(behaviour.probabilities(as_given(here), **params), float)
    if probabilities.shape != here.available.shape:
        raise ValueError(
            f"The behaviour ({behaviour.name}) gives shape {probabilities.shape}. It must give a probability for each "
            f"of the {len(here.available)} actions."
        )
    return probabilities


def probing_agents(study: Study) -> list[Agent]:
    learner, rng = study.first_learner, np.random.default_rng(0)
    moved = estimate_of(learner) + rng.random(study.shape)
    later = (moved, *learner[1:]) if isinstance(learner, tuple) else moved
    later = jax.tree.unflatten(jax.tree.structure(learner), jax.tree.leaves(later))  # a named tuple keeps its type
    visits = study.available * np.float64(study.steps // study.available.sum())
    last = study.steps if "next_action" in study.extras else study.steps - 1  # a next action belongs to the next step
    return [Agent(learner, 0 * visits, np.float64(0), ()), Agent(later, visits, np.float64(last), ())]
