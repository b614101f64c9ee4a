"""A long run at a small stepsize ends near the limit that jaxq reports, for random rules in random studies."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxq
from tests.support import all_but

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*will go unseen")]

RUNS, STEPS, ALPHAS = 16, 300_000, [0.004, 0.008]


def random_mdp(rng):
    moves, rewards = rng.dirichlet(np.ones(4), (4, 2)), rng.normal(size=(4, 2))
    return jaxq.MDP.from_arrays(moves, rewards, 0.6, action_axis=1, start=0)


def random_rule(rng, kind):
    """It mixes targets, bends its error, adds a pull and sometimes draws a penalty, so no known rule has its limit."""
    mix, bend, pull, chance = rng.dirichlet(np.ones(2)), rng.uniform(0, 0.5), rng.uniform(0, 0.3), rng.uniform(0, 0.2)
    features = {"table": np.eye(8), "features": np.eye(8)[:, :3] + rng.uniform(0, 0.5, (8, 3))}[kind].reshape(4, 2, -1)

    def change(values, t):
        following, own = values[t.next_state], values[t.state, t.action]
        target = mix[0] * jax.nn.logsumexp(following) + mix[1] * following[t.next_action]
        error = t.reward - 2 * jax.random.bernoulli(t.key, chance) + t.discount * target - own
        return error + bend * jnp.tanh(error) - pull * values[t.next_state, 0]

    if kind == "table":
        return jaxq.Rule(lambda q0: q0, lambda q, t, alpha: q.at[t.state, t.action].add(alpha * change(q, t)))
    phi = jnp.asarray(features)

    def update(theta, t, alpha):
        return theta + alpha * change((phi * theta).sum(2), t) * phi[t.state, t.action]

    return jaxq.Rule(lambda theta: theta, update, dims="feature", features=np.asarray(phi))


def random_behaviour(rng, without_an_action=False):
    table = rng.dirichlet([3, 3], 4)
    table[rng.integers(4)] = [1, 0] if without_an_action else [0.5, 0.5]
    return table


STUDIES = {
    "a walk": lambda rng: {"behaviour": random_behaviour(rng)},
    "an untried action": lambda rng: {"behaviour": random_behaviour(rng, without_an_action=True)},
    "a time limit": lambda rng: {"behaviour": random_behaviour(rng), "time_limit": 2},
    "a sweep": lambda rng: {"behaviour": random_behaviour(rng), "sampling": "synchronous"},
}
CASES = [
    (kind, study) for kind in ("table", "features") for study in STUDIES if (kind, study) != ("features", "a sweep")
]


@pytest.mark.parametrize("case", all_but(CASES, *CASES[1::2]), ids="-".join)
def test_a_long_run_ends_near_the_limit(case):
    (kind, study), rng = case, np.random.default_rng(CASES.index(case))
    mdp, rule, options = random_mdp(rng), random_rule(rng, kind), STUDIES[study](rng)
    steps = STEPS // 8 if study == "a sweep" else STEPS
    result = jaxq.simulate(mdp, ALPHAS, steps, RUNS, rule=rule, q0=rng.normal() + 2, **options)
    limit, ends = jaxq.limit(result).values, jaxq.extrapolate(result).values[:, 0]
    shown = np.isfinite(ends[0])
    assert shown.sum() >= 3
    assert np.array_equal(np.isfinite(limit), shown)
    errors, bias_left = (ends - limit)[:, shown], 1e-3
    assert (np.abs(errors.mean(0)) <= 4.5 * errors.std(0, ddof=1) / np.sqrt(RUNS) + bias_left).all()
    assert errors.std(0).max() < 0.1  # so a wrong limit would show
