"""Learners that explore, against Numba, and the cliff walk from a cold start."""

import os
import tempfile
from functools import partial
from typing import Any

import pandas as pd

import jaxq

from .costs import GRID, time_ratio
from .rules import ALPHAS, Q_STEPS, RUNS
from .speed import agree, in_new_process, seconds

EPSILON = 0.1
RULES = {"Q-learning": jaxq.rules.q_learning(), "SARSA": jaxq.rules.sarsa()}


def explored(name: str, mdp: jaxq.MDP, stepsizes: Any, runs: int, steps: int, **options: Any) -> jaxq.Result:
    behaviour = jaxq.behaviours.epsilon_greedy(EPSILON)
    return jaxq.simulate(
        mdp, stepsizes, steps, runs, rule=RULES[name], behaviour=behaviour, engine="fused", progress=False, **options
    )


def measure(name: str, scale: float) -> dict[str, Any]:
    from .exploring_in_numba import build

    def ours(runs: int, steps: int) -> Any:
        return explored(name, GRID, ALPHAS, runs, steps).tail_average.values

    numba, steps = build(name, GRID, ALPHAS, EPSILON), int(Q_STEPS * scale)
    call = partial(ours, RUNS, steps)
    return {
        "ε-greedy rule": name,
        "over Numba": time_ratio(partial(numba, RUNS, steps), call),
        "million updates a second": RUNS * len(ALPHAS) * steps / min(seconds(call) for _ in range(2)) / 1e6,
        "agrees": agree(*(program(2048, 2000).reshape(2048, -1).sum(1) for program in (ours, numba))),
    }


def cliff_walk(name: str, cache: str) -> float:
    """1,000 runs of 500 episodes, with an empty cache."""
    os.environ["JAXQ_CACHE"] = cache
    return seconds(partial(explored, name, jaxq.envs.cliff_walking(), 0.5, 1000, 30_000, episodes=500))


def compare_explorers(quick: bool) -> pd.DataFrame:
    rows = []
    for name in RULES:
        with tempfile.TemporaryDirectory() as cache:
            cold = {"cliff walk, s": in_new_process(cliff_walk, name, cache)}
        rows.append(in_new_process(measure, name, 1e-2 if quick else 1) | cold)
    return pd.DataFrame(rows)
