"""How many runs go through an engine together."""

import math

import jax

from ..common.memory import RECORD_LESS, require_memory
from ..common.messages import counted
from ..engines.engine import Engine
from .readings import one_run, record_shape
from .study import Study

CPU_WAVE_BYTES = 2**25  # small enough to stay in the last cache
REDUCED_WAVE_BYTES = 2**28
DEVICE_SHARE = 0.25
FEWEST_RUNS = 8  # for each device, while memory allows: cores and lanes need several
FEWEST_RUNS_BYTES = 2**30


def wave_size(study: Study, engine: Engine) -> int:
    """Equal waves, divisible among devices and threads. Refuses a study that does not fit in memory."""
    runs, devices, each = len(study.runs), len(engine.devices), engine.bytes_per_run
    state = sum(one.size * one.itemsize for one in jax.tree.leaves(one_run(study)))
    entries = sum(math.prod(record_shape(study, recorder)) for recorder in study.recorders)
    shown = 8 * study.columns * (entries * (1 + len(study.at)) + study.q0.size)
    limit = (engine.devices[0].memory_stats() or {}).get("bytes_limit") if engine.devices[0].platform != "cpu" else None
    most = int(limit * DEVICE_SHARE if limit else CPU_WAVE_BYTES) // each
    if study.reduce:
        most = min(most, REDUCED_WAVE_BYTES // (state + shown))
    most = devices * max(1, most, min(FEWEST_RUNS, FEWEST_RUNS_BYTES // (each + state)))
    engine.threads = min(engine.threads, most)
    ways = devices * engine.threads * engine.runs_together
    size = ways * math.ceil(runs / math.ceil(runs / most) / ways)
    needed = (state + shown) * (5 * size + 8 if study.reduce else runs) + 2 * each * size
    remedy = "Record fewer steps in at=, or fewer stepsizes a call." if study.reduce else RECORD_LESS
    require_memory(needed, f"Recording {counted(runs, 'run')} of {counted(study.columns, 'table')} each", remedy)
    return size
