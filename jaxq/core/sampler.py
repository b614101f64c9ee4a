"""The Sampler type: the half of a source that runs inside the step. `sources/source.py` has the other half."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Int, PyTree
from numpy.typing import NDArray

from .behaviour import Agent, Situation
from .philox import Clock
from .rows import Rows
from .rule import Mask, Rule
from .transition import Extras, Transition

Walker: TypeAlias = PyTree  # where one learner stands, if each has a trajectory of its own; otherwise None


class Bounds(NamedTuple):
    """Every entry of this array is always from `low` to `high`."""

    array: ArrayLike
    low: int
    high: int


@dataclass(frozen=True, eq=False)
class RowTable:
    """Transitions in columns, one for each row."""

    state: NDArray[np.integer]
    action: NDArray[np.integer]
    reward: NDArray[np.float64]
    next_state: NDArray[np.integer]
    terminated: NDArray[np.bool_]
    gamma: np.float64


class Sampler(ABC):
    """A pytree of arrays with pure methods, so new numbers in a problem need no compilation.

    Attributes:
        rows: Which row each step gets.
    """

    rows: Rows

    @property
    @abstractmethod
    def sizes(self) -> dict[str, int]:
        """The length of each dimension that an estimate can lie along."""

    @abstractmethod
    def mask(self, dims: tuple[str, ...]) -> Mask:
        """Which entries of an estimate along `dims` exist, or None if that is all of them."""

    @abstractmethod
    def example(self) -> Transition:
        """One transition to trace with."""

    @abstractmethod
    def for_rule(self, rule: Rule) -> Self:
        """The sampler as it serves this rule. Raises ValueError if the rule cannot do what it says here."""

    @abstractmethod
    def require_episodes(self) -> None:
        """Raise ValueError unless it has episodes that end."""

    @abstractmethod
    def observe(
        self, row: Int[Array, ""], clock: Clock, *, walker: Walker, agent: Agent, extras: Extras
    ) -> tuple[Transition, Walker]:
        """The transition of the step that got this row, and the walker after it.

        The transition has "next_action" and "ended" if they are among the `extras`.
        """

    def situation(self, state: Int[Array, ""], agent: Agent) -> Situation:
        """What a behaviour sees in this state. Only a source that lets a behaviour explore is asked."""
        raise NotImplementedError

    @property
    def batch(self) -> int | None:
        """How many transitions `observe` gives, along a first axis, or None for a single one."""
        return None

    @property
    def first_walker(self) -> Walker:
        return None

    @property
    def table(self) -> RowTable | None:
        """The transitions, if a step's row alone decides its transition. Hand-written kernels read them."""
        return None

    def bounds(self) -> list[Bounds]:
        """Of its own arrays and of those in `first_walker`. The compiler leaves out the checks that these settle."""
        return []
