"""Each contender on each case, in a process of its own so that peak memory and compile time are its own."""

import multiprocessing
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from typing import Any

import jax
import numpy as np
import pandas as pd

import jaxq

from .cases import CASES, Case

STANDARD_ERRORS = 5
LONGEST_LOG = 10**7


def in_jaxq(case: Case, runs: int, steps: int, engine: str) -> Callable[[], Any]:
    log, rule = case.log(steps), None if case.features is None else jaxq.rules.linear(case.features)
    if log is not None:
        return lambda: jaxq.replay(log, case.alphas, case.mdp.gamma, engine=engine).tail_average.values
    return lambda: (
        jaxq.simulate(case.mdp, case.alphas, steps, runs, engine=engine, rule=rule, progress=False).tail_average.values
    )


def elsewhere(module: str, function: str, *arguments: Any) -> Callable[[], Any]:
    return getattr(import_module(module, __package__), function)(*arguments)


# Slower programs get fewer steps of the same work.
CONTENDERS: dict[str, tuple[Callable[..., Any], float]] = {
    "jaxq": (partial(in_jaxq, engine="auto"), 6e8),
    "jaxq scan": (partial(in_jaxq, engine="scan"), 4e7),
    "Numba": (partial(elsewhere, ".in_numba", "build"), 6e8),
    "textbook JAX": (partial(elsewhere, ".in_jax", "build"), 2e6),
    "rlax": (partial(elsewhere, ".in_jax", "build_with_rlax"), 2e6),
}


def seconds(call: Callable[[], Any]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def measure(name: str, case: Case, scale: float) -> dict[str, Any]:
    build, updates = CONTENDERS[name]
    updates *= scale / (8 if case.kind == "linear" else 1) / (6 if case.runs == 1 else 1)
    if name in ("textbook JAX", "rlax"):
        updates /= 1 + case.states / 100
    steps = min(max(16, int(updates / case.runs / case.width)), LONGEST_LOG if case.kind == "replay" else 2**31)
    with jax.enable_x64(True):
        call = build(case, case.runs, steps)
        first, *warm = (seconds(call) for _ in range(3))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        size = (1, 2000) if case.kind == "replay" else (64, 400) if case.states <= 1000 else (8, 40)
        check = np.nan_to_num(build(case, *size)()).reshape(size[0], -1).sum(1)
    return {
        "million updates a second": case.runs * case.width * steps / min(warm) / 1e6,
        "compile seconds": max(0.0, first - min(warm)),
        "peak MB": peak / 1024,
        "check": check,
    }


def agree(first: np.ndarray, second: np.ndarray) -> bool:
    """Each has its own random numbers, so they agree in distribution. On a log they agree to rounding."""
    error = np.sqrt((first.var() + second.var()) / max(1, len(first) - 1))
    return bool(abs(first.mean() - second.mean()) <= STANDARD_ERRORS * error + 1e-9 * abs(first.mean()))


def toolbox(case: Case, scale: float) -> dict[str, Any]:
    """Its learner fixes its own exploration and stepsize, so it is its exact solver that must agree."""
    from mdptoolbox.mdp import PolicyIteration, QLearning

    mdp, steps = case.mdp, max(10**4, int(10**5 * scale))
    moves = np.zeros((mdp.n_actions, mdp.n_states, mdp.n_states))
    np.add.at(moves, (mdp.pair % mdp.n_actions, mdp.pair // mdp.n_actions, mdp.successor), mdp.probability)
    rewards = np.bincount(mdp.pair, mdp.probability * mdp.reward).reshape(mdp.shape)
    solver = PolicyIteration(moves, rewards, mdp.gamma)
    solver.run()
    rate = steps / seconds(QLearning(moves, rewards, mdp.gamma, steps).run) / 1e6
    return {"million updates a second": rate, "agrees": np.allclose(solver.V, jaxq.solve(mdp).v)}


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def compare(quick: bool) -> pd.DataFrame:
    rows, scale = [], 1e-3 if quick else 1
    for case in [CASES[0], *CASES[-2:]] if quick else CASES:
        about = {"kind": case.kind, "states": case.states, "runs": case.runs, "stepsizes": case.width}
        print(about, flush=True)
        found = {name: in_new_process(measure, name, case, scale) for name in CONTENDERS}
        checks = {name: row.pop("check") for name, row in found.items()}
        rows += [
            about | {"program": name, "agrees": agree(checks["jaxq"], checks[name])} | row
            for name, row in found.items()
        ]
        if case.runs == case.width == 1:
            rows.append(about | {"program": "pymdptoolbox"} | in_new_process(toolbox, case, scale))
    return pd.DataFrame(rows)
