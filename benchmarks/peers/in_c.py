"""Builds and calls mountain_car.c."""

import ctypes
import os
import platform
import shlex
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from ..control import CAR_STEPSIZE, EPISODES
from ..measuring import Floats

FLAGS = ["-O3", "-ffinite-math-only", "-march=native" if platform.machine() == "x86_64" else "-mcpu=native"]


@cache
def library() -> ctypes.CDLL:
    compiler, source = shlex.split(os.environ.get("CC", "cc")), Path(__file__).with_name("mountain_car.c")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "mountain_car.so")
        subprocess.run([*compiler, *FLAGS, "-shared", "-fPIC", source, "-o", path, "-lm"], check=True)
        loaded = ctypes.CDLL(str(path))
    loaded.one_run.argtypes = ctypes.c_uint64, ctypes.c_long, ctypes.c_double, ctypes.c_long, ctypes.c_void_p
    return loaded


def on_mountain_car(runs: int, steps: int) -> Floats:
    """The lengths of the first episodes, with NaN for those that do not end."""
    lengths, seeds = np.full((runs, EPISODES), np.nan), np.random.SeedSequence(0).generate_state(runs, np.uint64)
    for seed, own in zip(seeds.tolist(), lengths, strict=True):
        library().one_run(seed, steps, CAR_STEPSIZE, EPISODES, own.ctypes.data)
    return lengths
