"""A short study of each kind of source and of step, as a function of the engine's name."""

import jax
import numpy as np
import optax
import pandas as pd
import pytest

import jaxq
from jaxq.stepsizes import by_visits, polynomial
from tests import beyond_tables
from tests.engines.emulation import keep_scan_on_the_cpu
from tests.support import EVERYTHING, assert_close, awkward_mdp

SMALL, GRID, LAKE = awkward_mdp(0), jaxq.envs.gridworld_4x4(), jaxq.envs.frozen_lake("8x8")


def soft_update(q, t, alpha, tau):
    target = t.reward + t.discount * tau * jax.nn.logsumexp(q[t.next_state] / tau)
    return q.at[t.state, t.action].add(alpha * (target - q[t.state, t.action]))


def linear(features, optimiser=None):
    return jaxq.rules.linear(np.random.default_rng(0).uniform(0, features**-0.5, (*SMALL.shape, features)), optimiser)


def simulation(mdp, stepsizes, runs=32, steps=203, **options):
    """With as many runs as the kernel's first check takes, the two share a compiled scan."""
    return lambda engine: jaxq.simulate(mdp, stepsizes, steps, runs, engine=engine, **options)


def beyond(name):
    return lambda engine: beyond_tables.simulate(name, runs=32, burn_in=0, engine=engine)


def replay(engine):
    rng, available = np.random.default_rng(0), np.argwhere(SMALL.available)
    state, action = available[rng.integers(len(available), size=777)].T
    rows = {"state": state, "action": action, "reward": rng.normal(size=777), "next_state": np.roll(state, -1)}
    log = jaxq.read_log(pd.DataFrame(rows))
    return jaxq.replay(log, 0.2, 0.9, burn_in=0, engine=engine)


PLAIN = simulation(GRID, [0.1, 0.2], burn_in=0)
SOFT = jaxq.Rule(lambda q0: q0, soft_update, params={"tau": 1.0})
EXPLORER = jaxq.behaviours.epsilon_greedy()
SOURCES = {
    "Q-learning": simulation(GRID, [0.1, 0.2, 0.4], runs=37),
    "episodes": simulation(SMALL, [0.1, 0.3], at=range(70), burn_in=0, record="last"),  # with pauses enough for a trail
    "exploring": simulation(GRID, [0.1, by_visits(0.7)], behaviour=EXPLORER, time_limit=9, episodes=5, burn_in=0),
    "synchronous": simulation(GRID, [0.1, 0.3], steps=43, sampling="synchronous", burn_in=0),
    "iid": simulation(SMALL, [0.1, 0.3], sampling="iid", burn_in=0),
    "chain": beyond("chain"),
    "process": beyond("process"),
    "environment": beyond("tiles"),
    "log": replay,
}
STEPS = {
    "a schedule": simulation(LAKE, [0.1, polynomial(0.5)], q0=1, test_function="sup_error", burn_in=0),
    "by visits": simulation(SMALL, [by_visits(0.7), 0.3], at=[3, 10], record=EVERYTHING),
    "double Q": simulation(SMALL, [0.1, by_visits(0.7)], rule=jaxq.rules.double_q(), burn_in=0),
    "TD(0)": simulation(SMALL, 0.1, rule=jaxq.rules.td0(), burn_in=0),
    "linear": simulation(SMALL, 0.1, rule=linear(3), test_function="sup_error", target=1, burn_in=0),
    "many features": simulation(SMALL, 0.01, rule=linear(50, optax.adam(1.0)), burn_in=0),
    "swept": simulation(SMALL, [0.1, 0.2], rule=SOFT, params={"tau": [0.1, 1, 3]}, burn_in=0),
    "network": beyond("network"),
}
CASES = SOURCES | STEPS


def on_the_cpu(call):
    """What the scan engine gives there."""
    with pytest.MonkeyPatch.context() as patch:
        keep_scan_on_the_cpu(patch)
        return call("scan")


def check_on_the_gpu(call, engine, tolerance=1e-9):
    found, expected = call(engine), on_the_cpu(call)
    assert (found.engine, jax.devices("cuda")[0].device_kind in found.device, expected.device) == (engine, True, "cpu")
    assert_close(found, expected, tolerance)
