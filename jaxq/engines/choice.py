"""Which engine runs a task, and on which devices."""

import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import jax

from ..common.jax_settings import cpu_backend
from ..common.messages import Option, warn
from .compiler.graph import Unsupported
from .cpu import CpuEngine
from .cuda import CudaEngine
from .cuda_build import card_of
from .engine import Engine, Task
from .gpu_gain import Devices, card_gains, kernel_gains, scan_gains, scan_is_long
from .library import library_fault
from .scan import ScanEngine
from .self_check import FaultyKernel, require_agreement

ENGINES = ("auto", "scan", "fused")
AUTO_SCAN = "auto, on scan"  # for work that began on the scan engine, and so must go on there
EXTRAS = '"jaxq[cuda13]" or "jaxq[cuda12]", to match the CUDA version of JAX'


def choose_engine(task: Task, name: str) -> Engine:
    if name not in (*ENGINES, AUTO_SCAN):
        raise ValueError(Option("engine") + f" is {name!r}. Give one of {', '.join(ENGINES)}.")
    devices, cpus = (jax.local_devices(backend=backend)[: task.runs] for backend in (None, cpu_backend()))
    if name == "scan":
        return ScanEngine(task, devices)
    if name != AUTO_SCAN:
        try:
            return fused_engine(task, devices, cpus, may_leave_gpu=name == "auto")
        except Unsupported as error:
            if name == "fused":
                cause = f"The fused engine cannot run {task.name}, because {error}."
                raise ValueError(f"{cause} Or use " + Option("engine", "auto") + ".") from error
            warn_once(f"Running {task.name} on the slower scan engine, because {error}.")
    return ScanEngine(task, devices if devices != cpus and scan_gains(task, devices) else cpus)


def fused_engine(task: Task, devices: Devices, cpus: Devices, *, may_leave_gpu: bool) -> Engine:
    if fault := library_fault():
        raise Unsupported(fault)
    has_kernel = is_cuda(devices[0]) and has_cuda_core()
    if has_kernel and may_leave_gpu and cpus[0].platform == "cpu":
        return faster_fused_engine(task, devices, cpus)
    if has_kernel:
        return checked_cuda_engine(task, devices, cpus)
    if cpus[0].platform != "cpu":
        raise Unsupported(f"it needs a CPU device, or an NVIDIA GPU and {EXTRAS}")
    engine = CpuEngine(task, cpus)
    if devices != cpus and (not may_leave_gpu or kernel_gains(task, devices)):
        warn_once(f"The fused engine is running on the CPU. For an NVIDIA GPU, install {EXTRAS}.")
    return engine


def faster_fused_engine(task: Task, gpus: Devices, cpus: Devices) -> Engine:
    """On the GPUs or on the cores, or on the other if that one cannot run the task."""
    try:
        with asking_the_gpu():
            if kernel_gains(task, gpus) and card_gains(card_of(gpus[0]), len(gpus)):
                return checked_cuda_engine(task, gpus, cpus)
    except Unsupported as error:
        engine = CpuEngine(task, cpus)
        warn_once(f"The fused engine is running on the CPU, because {error}.")
        return engine
    try:
        return CpuEngine(task, cpus)
    except Unsupported:  # such as for want of a C++ compiler, which a GPU does not need
        if not scan_is_long(task):
            raise
        return checked_cuda_engine(task, gpus, cpus)


def checked_cuda_engine(task: Task, devices: Devices, cpus: Devices) -> Engine:
    with asking_the_gpu():
        engine = CudaEngine(task, devices)
        require_agreement(engine, cpus)
    return engine


@contextmanager
def asking_the_gpu() -> Iterator[None]:
    try:
        yield
    except Unsupported:
        raise
    except Exception as error:  # the driver, cuda.core and XLA each have errors of their own
        said = " ".join(str(error).split())[:300].rstrip(".")
        raise FaultyKernel(f"the GPU's kernel could not be launched: {said}") from error


def is_cuda(device: jax.Device) -> bool:
    return device.platform != "cpu" and "cuda" in device.client.platform_version.lower()


def has_cuda_core() -> bool:
    return bool(importlib.util.find_spec("cuda") and importlib.util.find_spec("cuda.core"))


@cache
def warn_once(message: str) -> None:
    warn(message)
