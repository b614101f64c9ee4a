"""Which engine runs a study, and on which devices."""

import importlib.util
import warnings
from functools import cache

import jax

from ..rules.features import is_plain_linear
from ..rules.tabular import q_update, unchanged
from ..studies.study import Study
from .cuda import CudaEngine
from .engine import Engine, usable_cores
from .fused import FusedEngine
from .library import native_library
from .scan import ScanEngine

ENGINES = ("auto", "scan", "fused")
NOT_BUILT = "jaxq was installed without a C++ compiler. Install GCC or Clang, then reinstall jaxq"
# A step waits for the one before, and a GPU thread is slow, so a GPU pays only when the cores have a queue of runs.
RUNS_PER_CORE_FOR_GPU = 16


def choose_engine(study: Study, name: str) -> Engine:
    if name not in ENGINES:
        raise ValueError(f"engine is {name!r}. Give one of {', '.join(ENGINES)}.")
    devices, cpus = (jax.local_devices(backend=backend)[: len(study.runs)] for backend in (None, cpu_backend()))
    few = name == "auto" and len(study.runs) <= RUNS_PER_CORE_FOR_GPU * usable_cores()
    obstacle = why_not_fused(study)
    if name == "fused" and obstacle:
        raise ValueError(f'The fused engine cannot run this: {obstacle}. Or use engine="auto".')
    if name == "auto" and obstacle == NOT_BUILT:
        warn_once(f"Running on the slower scan engine: {NOT_BUILT}.")
    if name == "scan" or obstacle:
        return ScanEngine(study, cpus if few else devices)
    if devices[0].platform != "cpu" and not (few and cpus[0].platform == "cpu") and study.dtype == "float64":
        if "cuda" in devices[0].client.platform_version.lower() and has_cuda_core():
            return CudaEngine(study, devices)
        warn_once('The fused engine is running on the CPU. For an NVIDIA GPU, install "jaxq[cuda]".')
    return FusedEngine(study, cpus) if cpus[0].platform == "cpu" else ScanEngine(study, devices)


def cpu_backend() -> str | None:
    """None where JAX_PLATFORMS leaves the CPU out."""
    platforms = jax.config.values["jax_platforms"]
    return "cpu" if not platforms or "cpu" in platforms else None


def has_cuda_core() -> bool:
    return bool(importlib.util.find_spec("cuda") and importlib.util.find_spec("cuda.core"))


def why_not_fused(study: Study) -> str | None:
    rule = study.rule
    if not ((rule.init is unchanged and rule.update is q_update and len(rule.dims) == 2) or is_plain_linear(rule)):
        return f"it has only tabular and plain linear Q-learning, not {rule.name}"
    if callable(study.test_function):
        return 'its only test function is "sup_error"'
    return None if native_library() else NOT_BUILT


@cache
def warn_once(message: str) -> None:
    warnings.warn(message, stacklevel=5)
