"""Checking a behaviour that explores, and the arguments about episodes, before the run."""

import copy
from typing import Any

import jax
import numpy as np

from ..common.jax_settings import in_float64
from ..common.memory import require_memory
from ..core.behaviour import SUM_TOLERANCE, Behaviour, Situation
from ..core.exploration import Agent, situation
from ..core.rule import estimate_of
from ..problems import checks
from .fingerprints import StandIn
from .study import Study

PROBED_STATES, PROBED_VARIANTS = 256, 64
BYTES_PER_EPISODE = 48  # two sums, in the engine, on the host and in the result


def require_episodes(study: Study) -> None:
    """Refuse episodes that cannot be played or recorded."""
    if study.synchronous and (study.acts_step_by_step or study.episodes):
        raise ValueError(
            "Synchronous sampling follows no trajectory, so it has no episodes and cannot explore. Use "
            'sampling="trajectory", or leave out episodes, time_limit and a behaviour that explores.'
        )
    if study.episodes is None:
        return
    if study.time_limit is None and not study.problem.terminated.any():
        raise ValueError(f"No episode of {study.problem.name} ever ends. Give time_limit=, or leave episodes out.")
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
    states = np.unique(np.linspace(0, problem.shape[0] - 1, PROBED_STATES).astype(np.int32))
    variants = np.unique(study.behaviour_variants, axis=0) if names else np.zeros((1, 0))
    variants = variants[np.unique(np.linspace(0, len(variants) - 1, PROBED_VARIANTS).astype(int))]

    def probabilities(agent: Agent, state: Any, values: Any) -> Any:
        here = situation(state, agent, available=study.available, features=study.rule.features)
        return checked_shape(behaviour, here, dict(zip(names, values, strict=True)))

    schedules = [f"The schedule of {name} must stay {allowed.words}" for name, allowed in behaviour.allowed.items()]
    hint = schedules[0] if schedules else "Each must lie between 0 and 1. An unavailable action has the value −inf"
    probe = jax.jit(jax.vmap(jax.vmap(probabilities, (None, 0, None)), (None, None, 0)))
    for agent in probing_agents(study):
        with in_float64():
            found = np.asarray(probe(agent, states, variants))
        for wrong, cause in (
            (~(found >= 0).all(-1), hint),
            (((found > 0) & ~study.available[states]).any(-1), "An unavailable action must have probability 0"),
            (np.abs(found.sum(-1) - 1) > SUM_TOLERANCE, "They must sum to 1"),
        ):
            if wrong.any():
                variant, place = np.argwhere(wrong)[0]
                given = "".join(f", {name} = {value:g}" for name, value in zip(names, variants[variant], strict=True))
                raise ValueError(
                    f"The behaviour ({behaviour.name}{given}) gives the probabilities {found[variant, place].round(6)} "
                    f"at state {problem.states[states[place]]} and step {int(agent.step):,}. {cause}."
                )


def checked_shape(behaviour: Behaviour, here: Situation, params: dict[str, Any]) -> Any:
    probabilities = jax.numpy.asarray(behaviour.probabilities(here, **params), float)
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
