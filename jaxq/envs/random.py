"""Random problems: the MDP and features of Zhang and Xie's Appendix G, and Garnets."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..problems import checks
from ..problems.mdp import MDP, assemble
from ..problems.outcomes import Outcomes

MAX_OUTCOMES = 5 * 10**7
FEATURE_DRAWS = 1000


def random_mdp(n_states: int = 20, n_actions: int = 5, gamma: float = 0.5, seed: int = 0) -> MDP:
    """An MDP whose rewards r(s, a) are uniform on [0, 1], with transition rows of normalised uniform numbers.

    The defaults are those of the paper's linear experiment.

    >>> random_mdp(5, 3, gamma=0.9, seed=0)
    Random 5×3 (seed 0): 5 states, 3 actions, 75 outcomes, γ = 0.9
    """
    require_whole(1, n_states=n_states, n_actions=n_actions)
    require_whole(0, seed=seed)
    if (size := int(n_states) ** 2 * int(n_actions)) > MAX_OUTCOMES:
        raise ValueError(
            f"This MDP is dense and would have {size:,} outcomes, past the limit of {MAX_OUTCOMES:,}. "
            "Use fewer states, or give sparse matrices to MDP.from_arrays."
        )
    rng = np.random.default_rng(seed)
    weights, rewards = rng.random((n_states, n_actions, n_states)), rng.random((n_states, n_actions))
    name = f"Random {n_states}×{n_actions} (seed {seed})"
    return MDP.from_arrays(weights / weights.sum(2, keepdims=True), rewards, gamma, action_axis=1, name=name)


def garnet(
    n_states: int = 30,
    n_actions: int = 4,
    branching: int = 3,
    gamma: float = 0.9,
    seed: int = 0,
    *,
    reward_sd: float = 0.0,
) -> MDP:
    """A Garnet (Archibald, McKinnon and Thomas, 1995): a random MDP in which each pair has `branching` next states.

    They are drawn without replacement, and their probabilities are uniform on the simplex. Each pair's mean reward is
    standard normal, and `reward_sd` adds noise to it. With little branching, a walk may never return to some states.

    >>> garnet(30, 4, branching=3)
    Garnet 30×4×3 (seed 0): 30 states, 4 actions, 360 outcomes, γ = 0.9
    """
    require_whole(1, n_states=n_states, n_actions=n_actions, branching=branching)
    require_whole(0, seed=seed)
    checks.table_size(n_states, n_actions)
    if branching > n_states:
        raise ValueError(f"branching is {branching}, and there are only {n_states} states. Give at most that many.")
    n_pairs = int(n_states) * int(n_actions)
    if (size := n_pairs * int(branching)) > MAX_OUTCOMES:
        raise ValueError(
            f"This Garnet would have {size:,} outcomes, past the limit of {MAX_OUTCOMES:,}. Use less branching."
        )
    rng = np.random.default_rng(seed)
    outcomes = Outcomes(
        pair=np.repeat(np.arange(n_pairs), branching),
        successor=np.ravel([rng.choice(n_states, branching, replace=False) for _ in range(n_pairs)]),
        probability=rng.dirichlet(np.ones(branching), n_pairs).ravel(),
        reward=np.repeat(rng.standard_normal(n_pairs), branching),
        terminated=np.zeros(size, bool),
        states=pd.RangeIndex(n_states),
        actions=pd.RangeIndex(n_actions),
    )
    name = f"Garnet {n_states}×{n_actions}×{branching} (seed {seed})"
    return replace(assemble(outcomes, gamma, name=name), reward_sd=reward_sd)


def random_features(mdp: MDP, d: int = 10, seed: int = 0, *, unit_rows: bool = True) -> NDArray[np.float64]:
    """Features (state, action, d) of fair coin flips, drawn again until they have full column rank.

    The paper asks only that no pair's features have a norm above 1. With `unit_rows` each is scaled to norm 1 (a row
    of zeros stays so); without, all are divided by the largest norm.

    >>> random_features(random_mdp(), d=10).shape
    (20, 5, 10)
    """
    require_whole(1, d=d)
    require_whole(0, seed=seed)
    n_pairs = mdp.n_states * mdp.n_actions
    rng = np.random.default_rng([seed, 1])  # not the stream that drew an MDP with the same seed
    for _ in range(FEATURE_DRAWS if d <= n_pairs else 0):
        flips = (rng.random((n_pairs, d)) < 0.5).astype(np.float64)
        if np.linalg.matrix_rank(flips) == d:
            norms = np.linalg.norm(flips, axis=1, keepdims=True).clip(1)
            return (flips / (norms if unit_rows else norms.max())).reshape(*mdp.shape, d)
    raise ValueError(f"{n_pairs} pairs do not give {d} independent features. Use a smaller d.")


def require_whole(least: int, **values: int) -> None:
    for name, value in values.items():
        if not isinstance(value, int | np.integer) or value < least:
            raise ValueError(f"{name} is {value!r}. Give a whole number, {least} or more.")
