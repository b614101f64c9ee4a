"""What the theory says when a result is qualified or out of reach."""

import warnings
from collections.abc import Sequence
from typing import Any

from ..problems.checks import some

MAX_ENTRIES = 36_000_000  # a square matrix over 6,000 pairs
MAX_NAMED = 12


class TheoryWarning(UserWarning):
    """A result is returned, but with less than its usual guarantee: tied actions, or a prediction out of range."""


def require_dense(what: str, rows: int, columns: int, limit: int = MAX_ENTRIES) -> None:
    if rows * columns > limit:
        raise ValueError(
            f"This problem is too large for {what}: it needs a dense {rows:,} × {columns:,} matrix "
            f"({8e-9 * rows * columns:.2g} GB), and the limit is {limit:,} entries. "
            "Use a smaller problem, or measure it with jaxq.simulate."
        )


def checked_stepsize(alpha: float) -> float:
    if not 0 < alpha <= 1:
        raise ValueError(f"The stepsize is {alpha}. Give a constant above 0 and at most 1.")
    return float(alpha)


def warn_of_ties(states: Sequence[Any], stacklevel: int) -> None:
    if len(states):
        warnings.warn(
            f"The best actions tie at state{'s' * (len(states) > 1)} {some(states, MAX_NAMED)}, so the optimal policy "
            "is not unique (Zhang and Xie's Assumption 2, Liu's Assumption 1). This result is exact for the recursion "
            "with the greedy policy frozen at one optimal choice. Q-learning itself still converges, and with a "
            "constant stepsize its averages are still normal, but its bias can gain a term of order √α and its "
            "covariance can differ. theory.predict_bias allows for ties.",
            TheoryWarning,
            stacklevel=stacklevel + 1,
        )
