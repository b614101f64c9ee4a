"""Telling whether a user's function is the one that a stored study used, though a file cannot hold its code."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from .. import __version__
from ..common.digests import digest
from ..common.jax_settings import in_float64
from ..core.behaviour import Behaviour
from ..core.exploration import Agent, situation
from ..core.philox import Clock, Stream, seed_words, step_key
from ..core.replay import Replay
from ..core.rule import TABLE, estimate_of
from ..core.tracing import Traced
from ..core.transition import with_only
from ..core.walk import Walk
from ..problems.mdp import MDP
from ..stepsizes.table import Stepsizes, is_own
from .study import Study, available_pairs

PROBES = 256
KNUTH = 2654435761  # a multiplier that scatters numbers


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """Of the functions in one argument. Version 1 files hold only the samples."""

    samples: NDArray[np.float32]  # what they give on fixed inputs
    key: str | None = None  # a digest of their jaxprs, which only the same `libraries` reproduce
    libraries: str | None = None
    constants: tuple[str, ...] = ()  # digests of the floats in those jaxprs

    @staticmethod
    def of(functions: list[Any], samples: NDArray[np.float32]) -> "Fingerprint":
        libraries = f"jaxq {__version__}, jax {jax.__version__}, optax {version('optax')}"
        constants = {constant for function in functions for constant in function.constants}
        return Fingerprint(samples, digest(*(f.key for f in functions)), libraries, tuple(sorted(constants)))

    def matches(self, other: "Fingerprint") -> bool:
        if self.key is not None and self.libraries == other.libraries:
            return self.key == other.key and self.samples_match(other)
        # Another version of JAX may add a constant or drop one. If one has taken another's place, it was changed.
        mine, theirs = set(self.constants), set(other.constants)
        return self.samples_match(other) and not (mine - theirs and theirs - mine)

    def samples_match(self, other: "Fingerprint") -> bool:
        same_shape = self.samples.shape == other.samples.shape
        return same_shape and np.allclose(self.samples, other.samples, rtol=1e-5, atol=0, equal_nan=True)


Fingerprints = dict[str, Fingerprint]


@dataclass(frozen=True, eq=False)
class StandIn:
    """What a loaded result has in place of a user's function."""

    argument: str
    fingerprint: Fingerprint

    def __call__(self, *_: Any, **__: Any) -> NoReturn:
        raise ValueError(
            f"This result was loaded from a file, which does not hold the code of its {self.argument}. To run it "
            f"again, pass the same {self.argument}= to jaxq.extend or jaxq.rerun."
        )


def own_code(study: Study) -> dict[str, list[Any]]:
    """The user's own functions, under the arguments that gave them."""
    rule, explorer = study.rule, study.explorer
    found: dict[str, list[Any]] = {
        "stepsizes": [item for item in study.stepsizes.items if is_own(item)],
        "rule": [rule.init, rule.update] if rule.traits.constructor is None else [],
        "behaviour": [explorer.probabilities] if explorer and explorer.constructor is None else [],
        "test_function": [study.test_function] if callable(study.test_function) else [],
        "record": [record.function for record in study.state_functions],
    }
    return {argument: functions for argument, functions in found.items() if functions}


def fingerprint(study: Study, argument: str) -> Fingerprint:
    functions = own_code(study).get(argument, [])
    if functions and isinstance(functions[0], StandIn):
        return functions[0].fingerprint
    if argument == "rule":
        functions = [Traced.of(study.rule.init, study.q0), study.rule.update]
    if argument == "behaviour" and study.explorer:
        return Fingerprint.of([study.explorer.draw], sampled_actions(study, study.explorer))
    if argument == "stepsizes":
        return Fingerprint.of(functions, sampled_stepsizes(study.stepsizes, study.steps))
    return Fingerprint.of(functions, sampled(study, argument))


def own_fingerprints(study: Study) -> Fingerprints:
    return {argument: fingerprint(study, argument) for argument in own_code(study)}


def to_stored(prints: Fingerprints) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """The part for a JSON header, and the arrays."""
    header = {name: {"key": p.key, "libraries": p.libraries, "constants": p.constants} for name, p in prints.items()}
    return header, {f"sampled_{name}": p.samples for name, p in prints.items()}


def from_stored(header: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> Fingerprints:
    return {name: Fingerprint(arrays[f"sampled_{name}"], **fields) for name, fields in header.items()}


def sampled_stepsizes(stepsizes: Stepsizes, steps: int) -> NDArray[np.float32]:
    """Their values at steps spread both evenly and by powers, in float32 so that the last bits do not count."""
    share = np.arange(PROBES + 1)
    powers = [step for shift in range(54) for step in (1 << shift, 3 << shift) if step < steps]
    return stepsizes.at(np.append(share * (max(steps, 1) - 1) // PROBES, powers).astype(np.int64)).astype(np.float32)


def sampled_actions(study: Study, behaviour: Behaviour) -> NDArray[np.float32]:
    """What the behaviour draws from fixed bits, at estimates and visits that differ from one probe to the next."""
    estimate, *others = jax.tree.leaves(study.first_learner)
    table, available = study.problem.shape, study.available

    def draw(number: Any) -> Any:
        moved = estimate + jnp.sin(number * np.arange(1, estimate.size + 1)).reshape(estimate.shape)
        learner = jax.tree.unflatten(jax.tree.structure(study.first_learner), [moved, *others])
        agent = Agent(learner, available * (number % 7.0), 4.0 ** (number % 16), ())
        here = situation(
            (number % table[0]).astype(jnp.int32), agent, available=available, features=study.rule.features
        )
        return behaviour.draw(here, (number * KNUTH).astype(jnp.uint32), *study.behaviour_variants[0])

    with in_float64():
        return np.asarray(jax.lax.map(draw, np.arange(PROBES)), np.float32)


@np.errstate(over="ignore")
def sampled(study: Study, argument: str) -> NDArray[np.float32]:
    """What the rule, the test function or the records make of a fixed series of the problem's transitions."""
    problem, available = study.problem, available_pairs(study.problem)
    source = (
        Walk.of(problem, study.behaviour) if isinstance(problem, MDP) else Replay.of(problem, study.gamma, available)
    )
    test: Callable[[Any], Any] = study.test_function if argument == "test_function" else lambda q: 0.0  # type: ignore[assignment]

    def step(learner: Any, probe: tuple[Any, Any]) -> tuple[Any, Any]:
        row, number = probe
        t = source.outcomes.transition(row, step_key(Clock.at(seed_words(0), 0, number), Stream.RULE))
        next_action = t.next_available.argmax().astype(jnp.int32)
        t = t._replace(next_action=next_action, step=number + 0.0, visits=number // 8 + 1.0, ended=t.discount == 0)
        t = with_only(t, study.extras)
        after = study.rule.update(learner, t, jnp.float64(0.125), *study.rule_variants[0])
        return after, jnp.asarray(test(estimate_of(learner)), float)

    with in_float64():
        numbers = np.arange(PROBES)
        rows = numbers * KNUTH % len(source.outcomes.state)
        # Stored samples are of the user's functions alone, without the masks that a study adds.
        first = study.rule.init(jnp.where(available if study.rule.dims == TABLE else True, study.q0, -np.inf))
        learner, tests = jax.lax.scan(step, first, (rows, numbers))
        if argument == "record":
            return np.concatenate([np.ravel(r.function(learner)) for r in study.state_functions]).astype(np.float32)
    return np.asarray(estimate_of(learner) if argument == "rule" else tests, np.float32)
