"""A generated problem of the kind that intensive-care records give, with the doctors' behaviour.

It is shaped after the ICU-Sepsis model, but holds none of its data: about 700 states and 25 treatments, stays of about
9 steps, and a reward of 1 for surviving, which 78% do and at best about 88% could. A quarter of the states have one
usual treatment, and the others four. A treatment that is not usual is as good as the usual ones on average.
"""

import numpy as np
from scipy import sparse, special

import jaxq

from .statistics import Floats

ACTIONS, SUCCESSORS = 25, 40
USUAL_ACTIONS, ONE_USUAL = 4, 0.25
USUAL_WEIGHT, RARE_WEIGHT = 10, 0.2  # the Dirichlet parameters of a state's behaviour
EFFECT = 0.42  # the standard deviation of a usual treatment's effect on the log-odds of dying
STAY = 0.3  # the chance of no change of state


def ward(n_states: int = 700, seed: int = 0) -> tuple[jaxq.MDP, Floats]:
    """The problem, and the behaviour as (state, action). States rise in severity, and the last two are the endings."""
    rng = np.random.default_rng(seed)
    behaviour, harm = treatments(rng, n_states)
    severity = np.linspace(-1, 1, n_states)[:, None] + harm
    dies, recovers = special.expit(-4.07 + severity), special.expit(-2.45 - severity / 2)

    # A state's treatments lead to the same nearby states, and a harmful one more often to the worse of them.
    states = np.arange(n_states)[:, None]
    near = np.clip(states + rng.normal(0, 0.15 * n_states, (n_states, SUCCESSORS)).round(), 0, n_states - 1)
    worse = (near - states) / n_states
    moves = special.softmax(rng.normal(size=worse.shape)[:, None] + 4 * harm[..., None] * worse[:, None], axis=2)
    goes_on = 1 - dies - recovers
    chances = np.dstack([(1 - STAY) * goes_on[..., None] * moves, STAY * goes_on, dies, recovers])
    successors = np.hstack([near, states, np.full((n_states, 2), [n_states, n_states + 1])]).astype(int)

    pairs, shape = np.arange(harm.size), (harm.size, n_states + 2)
    places = np.repeat(pairs, chances.shape[2]), np.repeat(successors, ACTIONS, axis=0).ravel()
    mdp = jaxq.MDP.from_arrays(
        sparse.csr_array((chances.ravel(), places), shape),
        sparse.csr_array((np.ones(len(pairs)), (pairs, np.full(len(pairs), n_states + 1))), shape),
        gamma=1,
        s_indices=pairs // ACTIONS,
        a_indices=pairs % ACTIONS,
        terminal=[n_states, n_states + 1],
        name="Ward",
    )
    return mdp, np.vstack([behaviour, np.zeros((2, ACTIONS))])


def treatments(rng: np.random.Generator, n_states: int) -> tuple[Floats, Floats]:
    """How often each treatment is given in each state, and its harm, of which the doctors know nothing."""
    n_usual = np.where(rng.random((n_states, 1)) < ONE_USUAL, 1, USUAL_ACTIONS)
    usual = rng.permuted(np.arange(ACTIONS) < n_usual, axis=1)
    weights = rng.gamma(np.where(usual, USUAL_WEIGHT * USUAL_ACTIONS / n_usual, RARE_WEIGHT))
    weights += 1e-6  # so that no simulation rounds a chance to 0
    effects = EFFECT * rng.standard_normal(usual.shape)
    harm = usual * (effects - effects.mean(1, where=usual, keepdims=True))
    return weights / weights.sum(1, keepdims=True), harm
