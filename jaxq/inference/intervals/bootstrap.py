"""The bootstrap of the empirical MDP: reweight each pair's outcomes, and solve again."""

import numpy as np
from scipy import sparse

from ...problems.evaluation import inverse_without_pivoting
from ...problems.policy_iteration import CLEAR_GAIN
from ..empirical.mdp import Floats, Model, beyond_rounding
from .doubts import doubts, leads_outside
from .errors import ALMOST_ONE, Errors
from .plug_in import Margins, withheld, within_range
from .solution import Contrasts

REPLICATES = 400
MAX_ENTRIES = 250_000  # pairs times states
CHUNK = 2**23
MOST_IMPROVEMENTS = 50


def replicates(model: Model) -> Floats:
    """q for each replicate, as (pair, replicate). Weights are Rubin's (1981), so that no pair loses all its data."""
    n_pairs, n_states, count = len(model.pairs), len(model.states), model.sample.count
    outcomes = np.arange(len(count))
    by_move = sparse.csr_array(
        (np.ones(len(count)), (model.row * (n_states + 1) + model.column, outcomes)),
        (n_pairs * (n_states + 1), len(count)),
    )
    by_pair = sparse.csr_array((model.reward, (model.row, outcomes)), (n_pairs, len(count)))
    generator, solved = np.random.default_rng(model.visits.astype(np.uint64)), []
    together = max(1, CHUNK // max(by_move.shape))
    for first in range(0, REPLICATES, together):
        weights = generator.standard_gamma(count[:, None], (len(count), min(together, REPLICATES - first)))
        moves = (by_move @ weights).T.reshape(-1, n_pairs, n_states + 1)
        total = moves.sum(2)
        solved.append(
            optimal_values(
                model, model.sample.gamma * moves[..., :-1] / total[..., None], (by_pair @ weights).T / total
            )
        )
    return np.concatenate(solved).T


def optimal_values(model: Model, kernel: Floats, reward: Floats) -> Floats:
    """Policy iteration on a batch of dense problems, from the model's own policy."""
    q, pairs = np.empty_like(reward), np.arange(len(model.pairs))
    unsolved, policy = np.arange(len(reward)), np.tile(model.greedy, (len(reward), 1))
    for _ in range(MOST_IMPROVEMENTS):
        chosen = np.arange(len(unsolved))[:, None], policy
        inverse = inverse_without_pivoting(np.eye(len(model.states)) - ALMOST_ONE * kernel[chosen])
        # A second column, without cancellation, gives the magnitude of each value.
        rewards = np.stack([reward, np.abs(reward)], axis=-1)
        values, magnitude = np.moveaxis(rewards + kernel @ (inverse @ rewards[chosen]), -1, 0)
        q[unsolved] = values
        is_best = values == np.maximum.reduceat(values, model.first, axis=1)[:, model.state]
        best = chosen[0], np.maximum.reduceat(pairs * is_best, model.first, axis=1)
        gaining = values[best] > values[chosen] + CLEAR_GAIN * np.maximum(magnitude[best], magnitude[chosen])
        again = gaining.any(1)
        if not again.any():
            break
        policy = np.where(gaining, best[1], policy)[again]
        unsolved, kernel, reward = unsolved[again], kernel[again], reward[again]
    return q


def bootstrap(errors: Errors, wanted: Contrasts, of: str, *, level: float, simultaneous: bool) -> Margins:
    """The basic interval: the estimate is taken to miss the truth as the replicates miss the estimate.

    That fails where actions tie, so each side is widened by what a tie could add. Merely flagging near-ties would not
    do: the runs that escape the flag would be those in which luck had pulled the tied actions apart.
    """
    model = errors.model
    estimate, q = wanted.of(model.q), replicates(Model(model.sample.merged()))
    replicated = np.maximum.reduceat(q, model.first) if of == "v" else wanted.of(q)
    magnitude = model.magnitude[wanted.plus] + (0 if wanted.minus is None else model.magnitude[wanted.minus])
    misses = beyond_rounding(replicated - estimate[:, None], magnitude[:, None])
    if simultaneous:
        spread = np.sqrt((misses**2).mean(1))
        below = above = spread * np.quantile((np.abs(misses) / (spread[:, None] + 1e-300)).max(0, initial=0), level)
    else:
        below, above = (np.quantile(sign * misses, (1 + level) / 2, axis=1, method="weibull") for sign in (1, -1))
    shift, _ = errors.tie_effect(wanted, of)
    error = errors.standard_error(wanted)
    margins = within_range(
        Margins(estimate, below + shift, above + shift, doubts(errors, wanted, error)), errors, wanted
    )
    return withheld(margins, leads_outside(errors, wanted, error))
