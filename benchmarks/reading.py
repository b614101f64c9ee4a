"""Reading a large CSV file as a log, against pyarrow alone. Run it by itself with `python -m benchmarks.reading`."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv

import jaxq

REPEATS = 3


def logs(rows: int) -> dict[str, dict[str, NDArray | pa.Array]]:
    rng = np.random.default_rng(0)
    (state, next_state), action = rng.integers(1000, size=(2, rows)), rng.integers(5, size=rows)
    reward, names = rng.normal(size=rows).round(6), pa.array([f"room {number}" for number in range(1000)])
    return {
        "numbers": {"s": state, "a": action, "r": reward, "sp": next_state},
        "words, endings and units": {
            "unit": np.arange(rows) // 100,
            "s": names.take(state),
            "a": action,
            "r": reward,
            "sp": names.take(next_state),
            "done": rng.random(rows) < 0.05,
        },
    }


def seconds(read: Callable[[], object]) -> tuple[float, float]:
    """The least time on the clock, and the least CPU time of all threads."""
    times = []
    for _ in range(REPEATS):
        clock, cpu = time.perf_counter(), time.process_time()
        read()
        times.append((time.perf_counter() - clock, time.process_time() - cpu))
    return min(clock for clock, _ in times), min(cpu for _, cpu in times)


def compare_reading(quick: bool) -> pd.DataFrame:
    rows, found = 10**4 if quick else 10**7, []
    with tempfile.TemporaryDirectory() as folder:
        for name, columns in logs(rows).items():
            csv.write_csv(pa.table(columns), path := Path(folder, "log.csv"))
            ours, theirs = seconds(partial(jaxq.read_log, path)), seconds(partial(csv.read_csv, path))
            for measure, own, other in zip(("clock", "CPU"), ours, theirs, strict=True):
                found.append((name, rows, measure, own, other, own / other))
    return pd.DataFrame(found, columns=["log", "rows", "time", "read_log, s", "pyarrow, s", "ratio"])


if __name__ == "__main__":
    print(compare_reading(quick=False).to_string(index=False, float_format="{:.2f}".format))
