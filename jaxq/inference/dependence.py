"""Whether a log that names no units shows that its rows depend on each other."""

import numpy as np
from scipy import special

from .clustered import Floats, Integers, ratio, sums
from .model import beyond_rounding

FALSE_ALARM = 1e-5  # at each length of block
MATERIAL = 1.3  # a variance this many times too small takes a 95% interval to 91%
FEWEST_BLOCKS = 10
SEARCHED_ROWS = 2**17
GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))


def variance_inflation(
    target: Floats, pair: Integers, state: Integers, successor: Integers, cluster: Integers | None = None
) -> float:
    """How many times more the sums of neighbouring TD errors vary than a Markov process allows, or 1 if they do not.

    If the state holds all that matters, the rows' targets stray from their pairs' means without correlation, however
    slowly the states mix. Rows of one `cluster` are allowed to depend on each other.
    """
    visits = np.bincount(pair)
    if np.count_nonzero(np.diff(pair)) < np.count_nonzero(visits) > 1:  # sorted by pair, so the order says nothing
        return 1.0

    def mean(values: Floats) -> Floats:
        return sums(pair, values, len(visits))[pair] / visits[pair]

    errors = beyond_rounding(target - mean(target), mean(np.abs(target)))
    errors = ratio(errors, np.sqrt(mean(errors**2)))
    found = block_inflation(errors if cluster is None else sums(cluster, errors, 0))
    if (walks := walks_taking_turns(state[:SEARCHED_ROWS], successor[:SEARCHED_ROWS])) > 1:
        found = max(found, block_inflation(errors[np.argsort(np.arange(len(errors)) % walks, kind="stable")]))
    return found


def dependence(inflation: float) -> list[str]:
    """A warning, if the rows show that they depend on each other."""
    if inflation == 1:
        return []
    return [
        f"Neighbouring rows depend on each other, so the intervals may be {inflation**0.5:.1f} times too narrow "
        "or more. If the rows come from patients, customers or the like, name that column as the unit, as in "
        'read_log(…, columns={"unit": "customer"}). If they were only sorted by their outcome, shuffle them.'
    ]


def block_inflation(errors: Floats) -> float:
    """Without correlation, a block's squared sum is on average the sum of its squares. Try 4, 16, 64, … rows."""
    totals, squares, found = errors, errors**2, 1.0
    while len(totals) >= 4 * FEWEST_BLOCKS and squares.any():
        blocks = np.arange(0, len(totals), 4)
        totals, squares = np.add.reduceat(totals, blocks), np.add.reduceat(squares, blocks)
        inflation, freedom = totals @ totals / squares.sum(), squares.sum() ** 2 / (squares @ squares)
        if inflation > MATERIAL and special.chdtrc(freedom, inflation * freedom) < FALSE_ALARM:
            found = max(found, float(inflation))
    return found


def walks_taking_turns(state: Integers, successor: Integers) -> int:
    """After how many rows a next state is most often taken up. In a panel sorted by time, that is its units' count."""
    # With states as points on a circle, equal ones add 1 to the correlation at a lag, and the others about 0.
    now, later = np.fft.fft(np.exp(1j * GOLDEN_ANGLE * np.stack([state, successor])), 2 * len(state))
    return 1 + int(np.fft.ifft(now * later.conj()).real[1 : len(state) + 1].argmax())
