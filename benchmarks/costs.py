"""What the other operations cost. Each function runs in a new process and returns {description: figure}."""

import os
import resource
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import jaxq

from .cases import sparse_problem
from .speed import in_new_process, seconds

Figures = dict[str, float]
GRID = jaxq.envs.gridworld_4x4()


def peak_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def start_up() -> Figures:
    code = "import jaxq; jaxq.simulate(jaxq.envs.gridworld_4x4(), [0.1, 0.2], 10_000)"
    return {
        "From starting Python to a first result, s": min(
            seconds(partial(subprocess.run, [sys.executable, "-c", code], check=True)) for _ in range(3)
        )
    }


def sparse(pairs: int) -> Figures:
    jaxq.simulate(GRID, 0.1, 10)
    before, mdp = peak_mb(), sparse_problem(pairs // 4)
    return {
        f"{pairs:,} pairs: solve, s": seconds(lambda: jaxq.solve(mdp)),
        f"{pairs:,} pairs: simulate 10⁷ steps, s": seconds(lambda: jaxq.simulate(mdp, 0.1, 10**7, progress=False)),
        f"{pairs:,} pairs: added memory, MB": peak_mb() - before,
    }


def logs(rows: int) -> Figures:
    rng = np.random.default_rng(0)
    state, next_state = rng.integers(1000, size=(2, rows))
    frame = pd.DataFrame(
        {"s": state, "a": rng.integers(5, size=rows), "r": rng.normal(size=rows).round(6), "sp": next_state}
    )
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(csv := Path(folder, "log.csv"), index=False)
        frame.to_parquet(parquet := Path(folder, "log.parquet"))
        log = jaxq.read_log(frame)
        return {
            f"{rows:,} rows: read CSV, s": seconds(lambda: jaxq.read_log(csv)),
            f"{rows:,} rows: read Parquet, s": seconds(lambda: jaxq.read_log(parquet)),
            f"{rows:,} rows: replay, s": seconds(lambda: jaxq.replay(log, [0.1, 0.2], 0.9)),
            f"{rows:,} rows: estimate 5,000 pairs, s": seconds(lambda: jaxq.estimate(log, 0.9)),
        }


def prediction() -> Figures:
    problems = {212: jaxq.envs.frozen_lake("8x8", gamma=0.95), 400: jaxq.envs.random_mdp(80, 5, 0.9)}
    return {
        f"predict_bias, {pairs} pairs, s": seconds(partial(jaxq.theory.predict_bias, mdp, 0.1))
        for pairs, mdp in problems.items()
    }


def time_ratio(first: Callable[[], Any], second: Callable[[], Any]) -> float:
    """The calls alternate, so that a busy spell slows both. The median passes over the pair that compiles."""
    return float(np.median([seconds(first) / seconds(second) for _ in range(5)]))


def ratios(steps: int) -> Figures:
    figures = {}
    for width in (5, 8, 16):
        double = partial(jaxq.simulate, GRID, np.geomspace(0.1, 0.4, width), steps // 4, 256, progress=False)
        figures[f"float32 over float64 speed, {width} stepsizes"] = time_ratio(double, partial(double, dtype="float32"))
    for engine, length in (("fused", 200 * steps), ("scan", 2 * steps)):
        large, small = (
            partial(jaxq.simulate, sparse_problem(states), 0.1, length, engine=engine, progress=False)
            for states in (16_000, 16)
        )
        figures[f"Time a step at 16,000 states over 16, {engine}"] = time_ratio(large, small)
        if engine == "fused":
            rule = jaxq.rules.double_q()
            figures["The same for double Q"] = time_ratio(partial(large, rule=rule), partial(small, rule=rule))
    return figures


def chosen_steps(count: int) -> Figures:
    call = partial(jaxq.simulate, GRID, 0.1, 10 * count, progress=False)

    def processor_seconds(at: range) -> float:
        started = time.process_time()
        call(at=at)
        return time.process_time() - started

    extra = [processor_seconds(range(10, 10 * count + 1, 10)) - processor_seconds(range(0)) for _ in range(5)]
    return {"Processor time for each step in at, µs": 1e6 * float(np.median(extra)) / count}


def saved_sweep(path: Path, runs: int) -> None:
    jaxq.simulate(GRID, [0.1, 0.2, 0.4], 1000, runs, at=range(10, 1001, 10), progress=False).save(path)


def loading(path: Path) -> Figures:
    with tempfile.TemporaryDirectory() as folder:  # so that the libraries are in memory already
        saved_sweep(small := Path(folder, "small.nc"), 1)
        jaxq.load(small)
    before = peak_mb()
    jaxq.load(path)
    return {"Memory that load adds, over the size of its file": (peak_mb() - before) / (path.stat().st_size / 2**20)}


def long_runs(steps: int) -> Figures:
    call = partial(jaxq.simulate, GRID, [0.1, 0.2, 0.4], steps, 8192, progress=False)

    def saving() -> None:
        with tempfile.TemporaryDirectory() as folder:
            call(checkpoint=Path(folder, "sweep.npz"))

    cost = time_ratio(saving, call)
    # A background job starts with SIGINT ignored, and the run below would then never end.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    asked = time.perf_counter() + 2
    threading.Timer(2, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        jaxq.simulate(GRID, [0.1, 0.2, 0.4], 10**12, 8192, progress=False)
    except jaxq.Interrupted:
        waited = time.perf_counter() - asked
    return {
        "Time with a checkpoint over time without, 8,192 runs": cost,
        "From Ctrl-C to the exception, s": waited,
    }


def measure_costs(quick: bool) -> pd.DataFrame:
    scale = 100 if quick else 1
    jobs: list[Any] = [
        (start_up,),
        (sparse, 10**5 // scale),
        (sparse, 10**6 // scale),
        (logs, 10**7 // scale),
        (ratios, 10**6 // scale),
        (chosen_steps, 10**4 // scale),
        (long_runs, 5 * 10**5 // scale),
    ]
    figures: Figures = {}
    for job in jobs if quick else [*jobs, (prediction,)]:
        figures |= in_new_process(*job)
    with tempfile.TemporaryDirectory() as folder:
        in_new_process(saved_sweep, path := Path(folder, "sweep.nc"), 640 // scale)
        figures |= in_new_process(loading, path)
    return pd.DataFrame(figures.items(), columns=["what", "figure"])
