"""Whether a log shows that its rows depend on each other, beyond what its units allow for."""

from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from ...common.messages import Worded
from .transitions import Floats, Integers, ratio, sums
from .values import Values, beyond_rounding

FALSE_ALARM = 1e-5  # at each length of block
NEEDLESS_CLUSTERING = 0.01  # the chance of clustering by episode where rows are independent, which does little harm
MATERIAL = 1.3  # a variance this many times too small takes a 95% interval to 91%
FEWEST_BLOCKS = 10
SEARCHED_ROWS = 2**17
GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))


class Dependence(NamedTuple):
    """What the TD errors show of dependence between rows.

    Attributes:
        within_episodes: Whether the rows of an episode depend on each other, so that episodes must serve as units.
        inflation: How many times more the sums of neighbouring errors vary than the units allow, or 1 if they do not.
    """

    within_episodes: bool = False
    inflation: float = 1.0

    @property
    def warnings(self) -> list[str]:
        """A warning if there is dependence that the intervals do not allow for."""
        if self.inflation == 1:
            return []
        return [
            f"Neighbouring rows depend on each other, so the intervals may be {self.inflation**0.5:.1f} times too "
            "narrow or more. If the rows come from patients, customers or the like, name that column as the unit, as "
            + Worded('in read_log(…, columns={"unit": "customer"}).', "in --column unit=customer.")
            + " If they were only sorted by their outcome, shuffle them."
        ]


def find_dependence(values: Values) -> Dependence:
    """Test the TD errors for correlation, of which a Markov process has none, however slowly its states mix."""
    rows, pair = values.mdp.rows, values.mdp.row
    visits = np.bincount(pair)
    sorted_by_pair = np.count_nonzero(np.diff(pair)) < len(visits) > 1
    if sorted_by_pair or not rows.in_order:
        return Dependence()

    def mean(values: Floats) -> Floats:
        return sums(pair, values)[pair] / visits[pair]

    errors = beyond_rounding(values.td_error - mean(values.td_error), values.magnitude[pair])
    errors = ratio(errors, np.sqrt(mean(errors**2)))
    orders = [np.arange(len(errors))]
    if (walks := walks_taking_turns(rows.state[:SEARCHED_ROWS], rows.successor[:SEARCHED_ROWS])) > 1:
        orders.append(np.argsort(orders[0] % walks, kind="stable"))
    if rows.unit is not None:
        return Dependence(False, max(inflation_between_units(errors[order], rows.unit[order]) for order in orders))
    series = [errors[order] for order in orders]
    if rows.episode is None or rows.in_long_episode.any() or not correlated_within(rows.episode, errors):
        return Dependence(False, max(map(block_inflation, series)))
    return Dependence(True, max(map(block_inflation, [sums(rows.episode, errors), *series[1:]])))


def correlated_within(episode: Integers, errors: Floats) -> bool:
    """Whether the episodes' sums vary more than independent errors would make them, or materially less."""
    if not errors.any():
        return False
    inflation, chance = excess_variance(sums(episode, errors), sums(episode, errors**2))
    return chance < NEEDLESS_CLUSTERING or (chance > 1 - NEEDLESS_CLUSTERING and inflation < 1 / MATERIAL)


def excess_variance(totals: Floats, squares: Floats) -> tuple[float, float]:
    """The ratio of blocks' squared sums to their sums of squares, which is about 1 without correlation, and its p."""
    inflation, freedom = totals @ totals / squares.sum(), squares.sum() ** 2 / (squares @ squares)
    return float(inflation), float(special.chdtrc(freedom, inflation * freedom))


def block_inflation(errors: Floats) -> float:
    """The largest significant excess variance in blocks of 4, 16, 64, … errors, or 1 if there is none."""
    totals, squares, found = errors, errors**2, 1.0
    while len(totals) >= 4 * FEWEST_BLOCKS and squares.any():
        blocks = np.arange(0, len(totals), 4)
        totals, squares = np.add.reduceat(totals, blocks), np.add.reduceat(squares, blocks)
        inflation, chance = excess_variance(totals, squares)
        if inflation > MATERIAL and chance < FALSE_ALARM:
            found = max(found, inflation)
    return found


def inflation_between_units(errors: Floats, unit: Integers) -> float:
    """`block_inflation` with units, where products of two units' errors in one block are 0 on average.

    Blocks that vary no more than whole units do are no cause for alarm, since intervals take their width from those.
    """
    allowed, size, found = np.sum(sums(unit, errors) ** 2), 4, 1.0
    while len(errors) >= size * FEWEST_BLOCKS:
        block, size = np.arange(len(errors)) // size, 4 * size
        squares = sums(block, errors) ** 2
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
