"""The bootstrap of the empirical MDP: reweight each pair's outcomes, and solve again."""

import numpy as np
from scipy import sparse

from .model import Floats, Model
from .plug_in import Errors, Margins
from .quantities import Contrasts
from .reasons import first_reason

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
    by_pair = sparse.csr_array((model.sample.reward, (model.row, outcomes)), (n_pairs, len(count)))
    generator, solved = model.generator(), []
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
    batch, pairs = np.arange(len(reward))[:, None], np.arange(len(model.pairs))
    policy = np.tile(model.greedy, (len(reward), 1))
    for _ in range(MOST_IMPROVEMENTS):
        system = np.eye(len(model.states)) - (1 - 1e-12) * kernel[batch, policy]
        value = np.linalg.solve(system, reward[batch, policy, None])
        q = reward + (kernel @ value)[..., 0]
        best = np.maximum.reduceat(q, model.first, axis=1)
        gaining = best > q[batch, policy] + 1e-9 * np.abs(best).max()
        if not gaining.any():
            break
        policy = np.where(
            gaining, np.maximum.reduceat(pairs * (q == best[:, model.state]), model.first, axis=1), policy
        )
    return q


def bootstrap(errors: Errors, wanted: Contrasts, of: str, level: float, simultaneous: bool) -> Margins:
    """The basic interval: the estimate is taken to miss the truth as the replicates miss the estimate."""
    model = errors.model
    estimate, q = wanted.of(model.q), replicates(model)
    misses = model.beyond_rounding(
        (np.maximum.reduceat(q, model.first) if of == "v" else wanted.of(q)) - estimate[:, None]
    )
    if simultaneous:
        spread = np.sqrt((misses**2).mean(1))
        below = above = spread * np.quantile((np.abs(misses) / (spread[:, None] + 1e-300)).max(0, initial=0), level)
    else:
        below, above = (np.quantile(sign * misses, (1 + level) / 2, axis=1, method="weibull") for sign in (1, -1))
    error = np.sqrt(errors.variance(wanted, errors.noise))
    return Margins(
        estimate, below, above, first_reason({}, errors.doubts(wanted, error), errors.near_ties(wanted, of, error))
    )
