"""Whether a log shows that its rows depend on each other, beyond what its units or episodes allow for."""

import numpy as np
from scipy import sparse, special

from .clustered import Floats, Integers, ratio, sums
from .mdp import beyond_rounding

FALSE_ALARM = 1e-5  # at each length of block
MATERIAL = 1.3  # a variance this many times too small takes a 95% interval to 91%
FEWEST_BLOCKS = 10
SEARCHED_ROWS = 2**17
GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))


def variance_inflation(
    target: Floats,
    pair: Integers,
    state: Integers,
    successor: Integers,
    *,
    episode: Integers | None = None,
    unit: Integers | None = None,
) -> float:
    """How many times more the sums of neighbouring TD errors vary than a Markov process allows, or 1 if they do not.

    If the state holds all that matters, the rows' targets stray from their pairs' means without correlation, however
    slowly the states mix. Rows of one `episode`, which lie together, or of one `unit`, which may lie anywhere, are
    allowed to depend on each other.
    """
    visits = np.bincount(pair)
    if np.count_nonzero(np.diff(pair)) < np.count_nonzero(visits) > 1:  # sorted by pair, so the order says nothing
        return 1.0

    def mean(values: Floats) -> Floats:
        return sums(pair, values, len(visits))[pair] / visits[pair]

    errors = beyond_rounding(target - mean(target), mean(np.abs(target)))
    errors = ratio(errors, np.sqrt(mean(errors**2)))
    orders = [np.arange(len(errors))]
    if (walks := walks_taking_turns(state[:SEARCHED_ROWS], successor[:SEARCHED_ROWS])) > 1:
        orders.append(np.argsort(orders[0] % walks, kind="stable"))
    if unit is not None:
        return max(inflation_between_units(errors[order], unit[order]) for order in orders)
    found = block_inflation(errors if episode is None else sums(episode, errors, 0))
    for order in orders[1:]:
        found = max(found, block_inflation(errors[order]))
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


def inflation_between_units(errors: Floats, unit: Integers) -> float:
    """The same with units: products of two units' errors in one block are 0 on average.

    Blocks that vary no more than whole units do are no cause for alarm, since intervals take their width from those.
    """
    allowed, size, found = np.sum(sums(unit, errors, 0) ** 2), 4, 1.0
    while len(errors) >= size * FEWEST_BLOCKS:
        block, size = np.arange(len(errors)) // size, 4 * size
        squares = sums(block, errors, 0) ** 2
        if squares.sum() <= MATERIAL * allowed:
            continue
        own = sparse.csr_array((errors, (block, unit))).power(2).sum(1)
        if squares.sum() > MATERIAL * (within := max(own.sum(), allowed)):
            inflation, freedom, products = squares.sum() / within, own.sum() ** 2 / (own @ own), squares - own
            # The first test is the keener with few units in a block, and the second with few blocks.
            chances = (
                special.ndtr(-products.sum() / np.linalg.norm(products)),
                special.chdtrc(freedom, inflation * freedom),
            )
            if min(chances) < FALSE_ALARM:
                found = max(found, float(inflation))
    return found


def walks_taking_turns(state: Integers, successor: Integers) -> int:
    """After how many rows a next state is most often taken up. In a panel sorted by time, that is its units' count."""
    # With states as points on a circle, equal ones add 1 to the correlation at a lag, and the others about 0.
    now, later = np.fft.fft(np.exp(1j * GOLDEN_ANGLE * np.stack([state, successor])), 2 * len(state))
    return 1 + int(np.fft.ifft(now * later.conj()).real[1 : len(state) + 1].argmax())
