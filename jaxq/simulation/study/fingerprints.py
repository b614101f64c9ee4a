"""Telling whether a user's function is the one that a stored study used, though a file cannot hold its code."""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from typing import NoReturn

import jax
import numpy as np
from numpy.typing import NDArray

from ... import __version__
from ...common.digests import digest
from ...common.messages import Worded, in_python
from ...core.part import Code, Stored
from ...core.tracing import Traced


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """Of the functions in one argument. Version 1 files hold only the samples."""

    samples: NDArray[np.float32]  # what they give on fixed inputs
    key: str | None = None  # a digest of their jaxprs, which only the same `libraries` reproduce
    libraries: str | None = None
    constants: tuple[str, ...] = ()  # digests of the floats in those jaxprs

    @staticmethod
    @np.errstate(over="ignore")
    def of(code: Code) -> "Fingerprint":
        if code.functions and isinstance(code.functions[0], StandIn):
            return code.functions[0].fingerprint
        functions = [function for function in code.functions if isinstance(function, Traced)]
        libraries = f"jaxq {__version__}, jax {jax.__version__}, optax {version('optax')}"
        constants = tuple(sorted({constant for function in functions for constant in function.constants}))
        return Fingerprint(
            np.asarray(code.samples(), np.float32), digest(*(f.key for f in functions)), libraries, constants
        )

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

    def __call__(self, *_: object, **__: object) -> NoReturn:
        remedy = f"To run it again, pass the same {self.argument}= to jaxq.extend or jaxq.rerun."
        raise ValueError(
            f"This result was loaded from a file, which does not hold the code of its {self.argument}. "
            + (
                Worded(remedy, "To run it again, pass the same --rule.")
                if self.argument == "rule"
                else in_python(remedy)
            )
        )


def fingerprints_of(code: Mapping[str, Code]) -> Fingerprints:
    """For each argument that holds any of the user's own functions."""
    return {argument: Fingerprint.of(own) for argument, own in code.items() if own.functions}


def lacks_code(code: Mapping[str, Code]) -> bool:
    return any(isinstance(function, StandIn) for own in code.values() for function in own.functions)


def require_code(code: Mapping[str, Code], given: Container[str]) -> None:
    """Ask for any function that a loaded study lacks, unless its argument is `given` again."""
    for argument, own in code.items():
        if argument not in given and lacks_code({argument: own}):
            own.functions[0]()


def is_same_code(before: Code, after: Code) -> bool:
    if before.outline != after.outline:
        return False
    if before.by_samples:
        return Fingerprint.of(before).samples_match(Fingerprint.of(after))
    return not after.functions or Fingerprint.of(before).matches(Fingerprint.of(after))


def stored_fingerprints(prints: Fingerprints) -> Stored:
    about = {name: {"key": p.key, "libraries": p.libraries, "constants": p.constants} for name, p in prints.items()}
    return Stored({"fingerprints": about}, {f"sampled_{name}": p.samples for name, p in prints.items()})


def restored_fingerprints(stored: Stored) -> Fingerprints:
    listed = stored.settings["fingerprints"].items()
    return {name: Fingerprint(stored.arrays[f"sampled_{name}"], **about) for name, about in listed}
