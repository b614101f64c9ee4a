"""Telling whether two studies are the same, when their functions cannot be stored or compared."""

import hashlib
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from ..problems.mdp import MDP
from ..rules.rule import estimate_of
from ..rules.tabular import Q_LEARNING
from ..stepsizes.table import Stepsizes
from ..transitions.philox import seed_words
from ..transitions.sampler import transition
from .study import Study

PROBES = 256


def digest(*parts: Any) -> str:
    hashed = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray) and part.dtype.kind in "biuf":
            hashed.update(f"{part.shape}".encode())
            hashed.update(np.ascontiguousarray(part, part.dtype.newbyteorder("<")).data)
        else:
            hashed.update(repr(part.tolist() if hasattr(part, "tolist") else part).encode())
    return hashed.hexdigest()


def sampled_stepsizes(stepsizes: Stepsizes, steps: int) -> NDArray[np.float64]:
    """Their values at steps spread both evenly and by powers, in float32 so that the last bits do not count."""
    share = np.arange(PROBES + 1)
    powers = [step for shift in range(54) for step in (1 << shift, 3 << shift) if step < steps]
    return stepsizes.at(np.append(share * (max(steps, 1) - 1) // PROBES, powers).astype(np.int64)).astype(np.float32)


def sampled_functions(study: Study) -> dict[str, NDArray[np.float32]]:
    """What the rule and the test function make of a fixed series of the problem's transitions."""
    if study.rule is Q_LEARNING and not callable(study.test_function):
        return {}
    test: Callable[[Any], Any] = study.test_function if callable(study.test_function) else lambda q: 0.0

    def step(learner: Any, seen: tuple[Any, Any]) -> tuple[Any, Any]:
        t = transition(study.outcomes, seen[0], seed_words(0), 0, seen[1])
        return study.rule.update(learner, t, jnp.float64(0.125)), jnp.asarray(test(estimate_of(learner)), float)

    with jax.enable_x64(True):
        steps = np.arange(PROBES)
        indices = steps * 2654435761 % len(study.outcomes.state)
        learner, tests = jax.lax.scan(step, study.rule.start(study.q0, study.available), (indices, steps))
    return {"rule": np.asarray(estimate_of(learner), np.float32), "test_function": np.asarray(tests, np.float32)}


def identity(study: Study) -> dict[str, str]:
    """For each argument, its value or a digest of it."""
    source, functions = study.source, sampled_functions(study)
    if isinstance(source, MDP):
        problem = digest(
            source.pair, source.probability, source.successor, source.reward, source.terminated, source.start
        )
    else:
        problem = digest(source.pair, source.next_state, source.reward, source.terminated, study.available)
    stepsizes = study.stepsizes
    test = functions["test_function"] if callable(study.test_function) else study.test_function
    return {
        "problem": digest(problem, source.states, source.actions),
        "stepsizes": digest(
            stepsizes.labels, stepsizes.constants, stepsizes.visit_law, sampled_stepsizes(stepsizes, study.steps)
        ),
        "runs": digest(study.runs),
        "rule": digest(study.rule.name, study.rule.features, functions.get("rule")),
        "test_function": digest(test),
        **{name: digest(getattr(study, name)) for name in ("q0", "behaviour", "at", "target")},
        **{
            name: str(getattr(study, name))
            for name in ("gamma", "steps", "seed", "burn_in", "record", "reduce", "dtype")
        },
    }
