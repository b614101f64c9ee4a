"""What the theory says when a result is qualified or out of reach."""

from ..common.messages import SIMULATE

MAX_ENTRIES = 36_000_000  # a square matrix over 6,000 pairs
MAX_NAMED = 12
NO_NOISE = 1e-13  # beside the values, a TD error this small is rounding


class TheoryWarning(UserWarning):
    """A fact about a result of the theory, such as that a fixed point repels, or that a plot has no law to draw."""


def require_dense(what: str, rows: int, columns: int, *, limit: int = MAX_ENTRIES) -> None:
    if rows * columns > limit:
        raise ValueError(
            f"This problem is too large for {what}: it needs a dense {rows:,} × {columns:,} matrix "
            f"({8e-9 * rows * columns:.2g} GB), and the limit is {limit:,} entries. "
            "Use a smaller problem, or measure it with " + SIMULATE + "."
        )


def checked_stepsize(alpha: float) -> float:
    if not 0 < alpha <= 1:
        raise ValueError(f"The stepsize is {alpha}. Give a constant above 0 and at most 1.")
    return float(alpha)
