"""The table of what the other operations cost."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

import jaxq

from .measuring import Budget, Cells, Floats, Row, in_new_process, in_turns, peak_mb, seconds
from .studies import ALPHAS, GRID, RUNS, SOFT_Q, sparse_problem, tail_averages

Figures = dict[str, float]  # by what each measures


def start_up(budget: Budget) -> Figures:
    code = "import jaxq; jaxq.simulate(jaxq.envs.gridworld_4x4(), [0.1, 0.2], 10_000)"
    start = partial(subprocess.run, [sys.executable, "-c", code], check=True)
    return {"From starting Python to a first small result, s": min(seconds(start) for _ in range(2))}


def first_call(cache: str) -> float:
    """In a process that has imported jaxq's simulation and started JAX, but has run nothing."""
    os.environ["JAXQ_CACHE"] = cache
    jax.devices()
    return seconds(partial(jaxq.simulate, GRID, ALPHAS, 100, RUNS, engine="fused", rule=SOFT_Q))


def compiling(budget: Budget) -> Figures:
    with tempfile.TemporaryDirectory() as cache:
        return {
            "The first call with your own soft Q-learning, which compiles it, s": in_new_process(first_call, cache),
            "The same in a later process, from the cache, s": in_new_process(first_call, cache),
        }


def large_problem(budget: Budget) -> Figures:
    pairs, steps = budget.of(10**6), budget.of(10**7)
    jaxq.simulate(GRID, 0.1, 10)
    before, mdp = peak_mb(), sparse_problem(pairs // 4)
    return {
        f"`solve` of a sparse problem with {pairs:,} pairs and three outcomes each, s": seconds(
            lambda: jaxq.solve(mdp)
        ),
        f"`simulate` of {steps:,} steps on it, s": seconds(lambda: jaxq.simulate(mdp, 0.1, steps, progress=False)),
        "The memory that those add, MB": peak_mb() - before,
    }


def growing_table(budget: Budget) -> Figures:
    figures = {}
    for engine, steps in (("fused", 2**24), ("scan", 2**18)):
        large, small = (
            partial(tail_averages(sparse_problem(states), 0.1, engine), 1, budget.of(steps)) for states in (16_000, 16)
        )
        times = in_turns(large, small, budget.pairs, budget.clock)
        figures[f"The time of a step at 16,000 states ÷ at 16, on the {engine} engine"] = median_ratio(times)
    return figures


def median_ratio(times: Floats) -> float:
    return float(np.median(times[:, 0] / times[:, 1]))


def logs(budget: Budget) -> Figures:
    rows, rng = budget.of(2 * 10**6), np.random.default_rng(0)
    (state, next_state), names = rng.integers(1000, size=(2, rows)), pa.array([f"room {i}" for i in range(1000)])
    numbers = {"s": state, "a": rng.integers(5, size=rows), "r": rng.normal(size=rows).round(6), "sp": next_state}
    words = {"s": names.take(state), "sp": names.take(next_state)}
    words |= {"unit": np.arange(rows) // 100, "done": rng.random(rows) < 0.05}
    with tempfile.TemporaryDirectory() as folder:
        parquet.write_table(pa.table(numbers), path := Path(folder, "log.parquet"))
        log = jaxq.read_log(path)
        figures = {f"`read_log` of {rows:,} rows from Parquet, s": seconds(partial(jaxq.read_log, path))}
        for kind, columns in (("numbers", numbers), ("words, units and endings", numbers | words)):
            csv.write_csv(pa.table(columns), path := Path(folder, "log.csv"))
            times = in_turns(partial(jaxq.read_log, path), partial(csv.read_csv, path), budget.pairs, time.process_time)
            figures[f"The same from CSV ÷ pyarrow alone, in processor time, with {kind}"] = median_ratio(times)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of bias, on this log of pure noise
        return figures | {"`estimate` of that log's 5,000 pairs, s": seconds(partial(jaxq.estimate, log, 0.9))}


def prediction(budget: Budget) -> Figures:
    mdp = jaxq.envs.random_mdp(4 if budget.quick else 80, 5, 0.9)
    return {f"`predict_bias` for {mdp.available.size} pairs, s": seconds(partial(jaxq.theory.predict_bias, mdp, 0.1))}


def chosen_steps(budget: Budget) -> Figures:
    count = budget.of(10**4)
    call = partial(jaxq.simulate, GRID, 0.1, 10 * count, progress=False)
    times = in_turns(partial(call, at=range(10, 10 * count + 1, 10)), call, budget.pairs, time.process_time)
    return {"Each step in `at`, for one run, in µs of processor time": 1e6 * np.median(times @ [1, -1]) / count}


def save_sweep(path: Path, runs: int) -> None:
    jaxq.simulate(GRID, ALPHAS, 1000, runs, at=range(10, 1001, 10), progress=False).save(path)


def loading(budget: Budget) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        in_new_process(save_sweep, large := Path(folder, "large.nc"), budget.of(640))
        save_sweep(small := Path(folder, "small.nc"), 1)
        jaxq.load(small)  # so that the libraries are in memory already
        before = peak_mb()
        jaxq.load(large)
        return {
            "The memory that `load` adds ÷ the size of its file": (peak_mb() - before) * 2**20 / large.stat().st_size
        }


def checkpoints(budget: Budget) -> Figures:
    call = partial(jaxq.simulate, GRID, ALPHAS, budget.of(2**18), 8192, progress=False)

    def saving() -> None:
        with tempfile.TemporaryDirectory() as folder:
            call(checkpoint=Path(folder, "sweep.npz"))

    times = in_turns(saving, call, 1, budget.clock)  # one pair, since a call must last long enough to save
    return {"The time with a checkpoint ÷ without, at 8,192 runs": median_ratio(times)}


def interruption(budget: Budget) -> Figures:
    call = partial(jaxq.simulate, GRID, ALPHAS, runs=8192, progress=False)
    call(steps=100)
    # A background job starts with SIGINT ignored, and the run below would then never end.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    asked = time.perf_counter() + 2
    threading.Timer(2, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        call(steps=10**12)
    except jaxq.Interrupted:
        waited = time.perf_counter() - asked
    return {"From Ctrl-C to the exception, s": waited}


def row(measure: Callable[[Budget], Figures], *, alone: bool = False) -> Row:
    """What reads the peak memory or sends a signal runs `alone`, in a process of its own."""

    def lines(budget: Budget) -> list[Cells]:
        figures = in_new_process(measure, budget) if alone else measure(budget)
        return [{"Operation": operation, "Cost": cost} for operation, cost in figures.items()]

    return lines


COSTS: dict[str, Row] = {
    "start-up": row(start_up),
    "compiling": row(compiling),
    "large-problem": row(large_problem, alone=True),
    "growing-table": row(growing_table),
    "logs": row(logs),
    "prediction": row(prediction),
    "at": row(chosen_steps),
    "load": row(loading, alone=True),
    "checkpoint": row(checkpoints),
    "interruption": row(interruption, alone=True),
}
