"""Compiled rules, against built-in Q-learning and against Numba, and what their first call costs."""

import os
import tempfile
from functools import partial
from typing import Any

import jax
import numpy as np
import pandas as pd

import jaxq

from .costs import GRID, time_ratio
from .speed import agree, in_new_process, seconds

ALPHAS, RUNS = np.array([0.1, 0.2, 0.4]), 256
Q_STEPS = 2**19


def expected_sarsa(q: Any, t: jaxq.Transition, alpha: Any) -> Any:
    target = t.reward + t.discount * q[t.next_state].mean(where=t.next_available)
    return q.at[t.state, t.action].add(alpha * (target - q[t.state, t.action]))


def soft_q(q: Any, t: jaxq.Transition, alpha: Any, tau: Any) -> Any:
    target = t.reward + t.discount * tau * jax.nn.logsumexp(q[t.next_state] / tau)
    return q.at[t.state, t.action].add(alpha * (target - q[t.state, t.action]))


# Each with the steps that take about as long as Q-learning's.
RULES: dict[str, tuple[dict[str, Any], int]] = {
    "expected SARSA": ({"rule": jaxq.Rule(lambda q0: q0, expected_sarsa)}, 2**19),
    "double Q": ({"rule": jaxq.rules.double_q()}, 2**17),
    "soft Q": ({"rule": jaxq.Rule(lambda q0: q0, soft_q, params={"tau": 1.0})}, 2**16),
    "synchronous Q": ({"sampling": "synchronous"}, 2**13),
}


def in_jaxq(options: dict[str, Any], runs: int, steps: int) -> Any:
    return jaxq.simulate(GRID, ALPHAS, steps, runs, engine="fused", progress=False, **options).tail_average.values


def measure(name: str, scale: float) -> dict[str, Any]:
    from .rules_in_numba import build

    options, steps = RULES[name][0], int(RULES[name][1] * scale)
    ours, numba, q_steps = partial(in_jaxq, options), build(name, GRID, ALPHAS), int(Q_STEPS * scale)
    call = partial(ours, RUNS, steps)
    return {
        "rule": name,
        "over Q-learning": time_ratio(partial(in_jaxq, {}, RUNS, q_steps), call) * steps / q_steps,
        "over Numba": time_ratio(partial(numba, RUNS, steps), call),
        "million updates a second": RUNS * len(ALPHAS) * steps / min(seconds(call) for _ in range(2)) / 1e6,
        "agrees": agree(*(program(64, 400).reshape(64, -1).sum(1) for program in (ours, numba))),
    }


def first_call(name: str, cache: str) -> float:
    """In a process that has imported jaxq's simulation and started JAX, but has run nothing."""
    os.environ["JAXQ_CACHE"] = cache
    jax.devices()
    call = partial(jaxq.simulate, GRID, ALPHAS, 100, RUNS, engine="fused", **RULES[name][0])
    return seconds(call)


def compare_rules(quick: bool) -> pd.DataFrame:
    rows = []
    for name in RULES:
        with tempfile.TemporaryDirectory() as cache:
            first = {when: in_new_process(first_call, name, cache) for when in ("first call, s", "from the cache, s")}
        rows.append(in_new_process(measure, name, 1e-2 if quick else 1) | first)
    return pd.DataFrame(rows)
