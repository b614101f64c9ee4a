"""The studies whose results and checkpoints are stored here, one for each rule and kind of record.

It uses only the public names of the first release. Add to it, but never change a study that has stored files.
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd

import jaxq
from jaxq.stepsizes import by_visits, polynomial

STEPS, LONGER = 300, 500
ROWS = [
    ("hall", "walk", "den", 0.7, 1.0, False),
    ("hall", "walk", "hall", 0.3, -0.5, False),
    ("hall", "wait", "hall", 1.0, 0.25, False),
    ("den", "walk", "yard", 0.6, -1.0, False),
    ("den", "walk", "hall", 0.4, 2.0, True),
    ("yard", "walk", "hall", 0.5, 0.0, False),
    ("yard", "walk", "den", 0.5, 3.0, False),
    ("yard", "wait", "yard", 1.0, -2.0, False),
]
HOUSE = jaxq.read_mdp(pd.DataFrame(ROWS, columns=["s", "a", "sp", "p", "r", "terminated"]), 0.8)
LAKE = jaxq.envs.frozen_lake(["SF", "HG"])
FEATURES = np.arange(18).reshape(3, 2, 3) ** 2 % 7 / 10
MIXED = [0.1, polynomial(0.6), by_visits(0.8)]
EVERYTHING = {"record": ("last", "tail_average", "partial_sum"), "at": [0, 7, 120, 280]}


def expected_sarsa(q, t, alpha):
    target = t.reward + t.discount * q[t.next_state].mean(where=t.next_available)
    return q.at[t.state, t.action].add(alpha * (target - q[t.state, t.action]))


def noisy_momentum(state, t, alpha):
    q, extra = state
    error = t.reward + t.discount * q[t.next_state].max() - q[t.state, t.action] + 0.1 * jax.random.normal(t.key)
    velocity = (0.5 * extra["velocity"]).at[t.state, t.action].add(error)
    return q + alpha * velocity, {"count": extra["count"] + 1, "velocity": velocity}


def with_momentum(q0):
    return q0, {"count": jnp.zeros((), jnp.int32), "velocity": jnp.zeros(q0.shape)}


# The arguments that hold a user's own code, which `extend` needs again after `load`.
OWN_CODE = {
    "optimiser": {"rule": jaxq.rules.linear(FEATURES, optax.adam(1.0))},
    "own_local": {"rule": jaxq.Rule(lambda q0: q0, expected_sarsa, name="expected SARSA")},
    "own_state": {"rule": jaxq.Rule(with_momentum, noisy_momentum)},
    "own_test_function": {"test_function": lambda q: jnp.tanh(q.max())},
    "own_schedule": {"stepsizes": {"fixed": 0.2, "falling": lambda k: 5 / (k + 10.0)}},
}
ARGUMENTS = {
    "q_learning": {"stepsizes": MIXED, "test_function": "sup_error", **EVERYTHING},
    "q_learning_on_scan": {"stepsizes": MIXED, "test_function": "sup_error", "engine": "scan", **EVERYTHING},
    "behaviour": {"mdp": LAKE, "behaviour": [0.1, 0.2, 0.3, 0.4], "q0": 0.5, "burn_in": 20, "runs": [9, 2]},
    "given_target": {"test_function": "sup_error", "target": 1.5, "record": ()},
    "reduced": {"reduce": True, "runs": 5, **EVERYTHING},
    "float32": {"stepsizes": [0.1, 0.2, 0.3, 0.4, 0.5], "dtype": "float32"},
    "double_q": {"rule": jaxq.rules.double_q(), "test_function": "sup_error", **EVERYTHING},
    "td0": {"rule": jaxq.rules.td0(), "stepsizes": MIXED, **EVERYTHING},
    "synchronous": {"sampling": "synchronous", **EVERYTHING},
    "linear": {"rule": jaxq.rules.linear(FEATURES), "test_function": "sup_error", "target": 1.0, **EVERYTHING},
    **{name: own | EVERYTHING for name, own in OWN_CODE.items()},
}
# The first release counted these visits wrongly. Its files still open, and its counts are not built upon.
MISCOUNTED = {
    "double_q_by_visits": {"rule": jaxq.rules.double_q(), "stepsizes": MIXED},
    "synchronous_by_visits": {"sampling": "synchronous", "stepsizes": MIXED},
}
NAMES = (*ARGUMENTS, "replay")


def run(name, **options):
    if name == "replay":
        log = jaxq.trajectory(jaxq.simulate(HOUSE, 0.1, LONGER))
        return jaxq.replay(log, MIXED, 0.8, **{"steps": STEPS} | EVERYTHING | options)
    usual = {"mdp": HOUSE, "stepsizes": [0.1, 0.2], "steps": STEPS, "runs": 2, "seed": 2**40 + 3}
    return jaxq.simulate(**usual | (ARGUMENTS | MISCOUNTED)[name] | options)


def extended(name, result):
    """The first release kept the burn-in."""
    runs = None if name == "replay" else 7
    return jaxq.extend(result, LONGER, runs, burn_in=result.burn_in, **OWN_CODE.get(name, {}))
