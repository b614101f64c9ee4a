"""The Part type. A study is made of parts, and each knows how it is given again, stored and compared."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import xarray as xr
from numpy.typing import ArrayLike

Arguments = dict[str, Any]  # of `simulate`, as users give them


@dataclass
class Stored:
    """What a file holds of a study, or of one of its parts. docs/formats.md describes the names."""

    settings: dict[str, Any] = field(default_factory=dict)  # as JSON holds them
    arrays: dict[str, Any] = field(default_factory=dict)  # one that is None is left out
    groups: dict[str, xr.Dataset] = field(default_factory=dict)
    stand_ins: Mapping[str, Callable[..., Any]] = field(default_factory=dict)  # in a loaded study, for users' code

    def __or__(self, other: "Stored") -> "Stored":
        return Stored(self.settings | other.settings, self.arrays | other.arrays, self.groups | other.groups)


class Code(NamedTuple):
    """An argument that can hold a user's own functions, which no file can."""

    outline: object  # what can be compared of it without running them
    functions: Sequence[Callable[..., object]]  # empty if it holds only jaxq's own
    samples: Callable[[], ArrayLike]  # what they give on fixed inputs
    by_samples: bool = False  # whether those alone say if `extend` is given the same


class Part:
    """A subclass also has a static method `restored(stored, …)`, which undoes `stored`."""

    def arguments(self, changes: Arguments) -> Arguments:
        """Those that would make this part again, as far as they still apply beside the `changes` of a rerun."""
        raise NotImplementedError

    def stored(self) -> Stored:
        raise NotImplementedError

    def identity(self, steps: int) -> dict[str, str]:
        """The value or a digest of whatever in it decides the numbers. Checkpoints hold these, so they never change."""
        raise NotImplementedError

    def code(self, steps: int) -> dict[str, Code]:
        """Under the names of its arguments."""
        return {}
