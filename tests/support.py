"""Problems and independent references that several test files use."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import jaxq

ENGINES = ["scan", "fused"]
EVERYTHING = ("last", "tail_average", "partial_sum")
ROOT = Path(__file__).parent.parent


def all_but(names, *quick):
    """For `parametrize`, with the others marked thorough."""
    return [name if name in quick else pytest.param(name, marks=pytest.mark.thorough) for name in names]


def awkward_mdp(seed, n_states=5, n_actions=3, episodic=True, gamma=0.9):
    """Noisy rewards, unavailable actions, endings, and a start that is spread out."""
    rng, rows = np.random.default_rng(seed), []
    for state in range(n_states):
        for action in range(n_actions):
            if action != state % n_actions and state and rng.random() < 0.25:
                continue
            for chance in rng.dirichlet(np.ones(rng.integers(1, 6))):
                rows.append(
                    (state, action, rng.integers(n_states), chance, rng.normal(), episodic and rng.random() < 0.2)
                )
    return jaxq.read_mdp(pd.DataFrame(rows, columns=["s", "a", "sp", "p", "r", "terminated"]), gamma)


def one_state(reward=1.0, gamma=0.9):
    return jaxq.MDP.from_arrays([[[1.0]]], [[reward]], gamma)


def plain_loop(log, gamma, alpha, q0=0.0):
    """Every iterate q[0] … q[n] of Q-learning, in plain Python. `alpha` takes the step and the pair's visits."""
    q = np.where(True if log.available is None else log.available, np.broadcast_to(q0, log.shape), -np.inf)
    iterates, visits = [q.copy()], np.zeros(log.shape)
    for k, (s, a, r, t, end) in enumerate(
        zip(log.state, log.action, log.reward, log.next_state, log.terminated, strict=True)
    ):
        visits[s, a] += 1
        q[s, a] += alpha(k, visits[s, a]) * (r + (0 if end else gamma * q[t].max()) - q[s, a])
        iterates.append(q.copy())
    return np.array(iterates)


def assert_has_numbers(result):
    """xarray counts NaN as equal to NaN, so two results of nothing else would pass for the same."""
    for name, values in result.data.items():
        assert name.endswith("_at") or np.isfinite(values.values).any(), f"{name} holds no number"


def assert_close(first, second, tolerance=1e-9):
    assert_has_numbers(first)
    xr.testing.assert_allclose(first.data, second.data, rtol=tolerance, atol=tolerance)


def assert_same_bits(first, second):
    assert_has_numbers(first)
    xr.testing.assert_identical(first.data, second.data)


def start_python(code, *arguments, **variables):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path])} | variables
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.Popen(command, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def run_python(code, *arguments, **variables):
    process = start_python(code, *arguments, **variables)
    out, errors = process.communicate(timeout=600)
    assert process.returncode == 0, errors
    return out
