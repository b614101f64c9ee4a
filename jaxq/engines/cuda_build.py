"""Building a plug for a GPU with NVRTC, which needs neither a GPU nor a CUDA toolkit, and loading it."""

import ctypes
import io
import json
import logging
import re
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import jax

from .builds import HEADERS, cached_build
from .compiler.graph import Unsupported
from .cuda_source import Card

if TYPE_CHECKING:
    from cuda.core import Kernel

logger = logging.getLogger("jaxq")
# A build from NVRTC's own cache comes with no report of its registers. Older versions refuse the option to turn it off.
FIRST_WITH_A_CACHE = 12, 9
# These report the registers, and keep the PTX in the cubin, where profilers and the tests' stand-in driver read it.
PTXAS_OPTIONS = "-v", "-lineinfo"


class Build(NamedTuple):
    cubin: bytes
    registers: int  # for each thread
    spilled_bytes: int  # that did not fit in them, and are stored in memory


@cache
def load_nvrtc() -> tuple[int, int]:
    """Make NVRTC ready to compile, and return its version."""
    from cuda.bindings import nvrtc
    from cuda.pathfinder import load_nvidia_dynamic_lib

    _, major, minor = nvrtc.nvrtcVersion()
    # Version 13.0 does not look beside itself for its second library, and JAX loads only the first.
    folder = Path(load_nvidia_dynamic_lib("nvrtc").abs_path).parent
    for builtins in folder.glob(f"libnvrtc-builtins.so.{major}.{minor}"):
        ctypes.CDLL(str(builtins))
    return major, minor


def build_kernel(source: str, architecture: str) -> Build:
    def build() -> bytes:
        from cuda.core import Program, ProgramOptions

        options = ProgramOptions(
            arch=architecture,
            std="c++17",
            fma=False,
            include_path=str(HEADERS),
            ptxas_options=list(PTXAS_OPTIONS),
            no_cache=load_nvrtc() >= FIRST_WITH_A_CACHE,
        )
        log = io.StringIO()
        cubin = Program(source, "c++", options).compile("cubin", logs=log).code
        return json.dumps(log.getvalue()).encode() + b"\n" + bytes(cubin)

    try:
        built = cached_build(build, source, architecture, str(load_nvrtc()), version("cuda-core"), *PTXAS_OPTIONS)
    except Exception as error:  # cuda.core has no public class for its errors
        raise Unsupported(f"the build with NVRTC failed: {' '.join(str(error).split())[:300]}") from error
    report, _, cubin = built.partition(b"\n")
    registers, spills = (
        re.findall(pattern, report) for pattern in (rb"Used (\d+) registers", rb"(\d+) bytes spill stores")
    )
    found = Build(cubin, max(map(int, registers), default=0), sum(map(int, spills)))
    logger.info("The CUDA kernel uses %d registers and spills %d bytes.", found.registers, found.spilled_bytes)
    return found


def number_of(device: jax.Device) -> int:
    """As the driver knows it."""
    return device.local_hardware_id or 0


@cache
def card_of(device: jax.Device) -> Card:
    from cuda.core import Device

    facts = Device(number_of(device)).properties
    return Card(
        architecture=f"sm_{facts.compute_capability_major}{facts.compute_capability_minor}",
        multiprocessors=facts.multiprocessor_count,
        most_blocks=facts.max_blocks_per_multiprocessor,
        shared_bytes=facts.max_shared_memory_per_multiprocessor,
        block_shared_bytes=facts.max_shared_memory_per_block_optin,
        reserved_bytes=facts.reserved_shared_memory_per_block,
        float64_cost=facts.single_to_double_precision_perf_ratio,
    )


@cache
def loaded_kernel(source: str, architecture: str, shared_bytes: int, devices: tuple[int, ...]) -> "Kernel":
    """Kept for good: compiled programs hold its address."""
    from cuda.bindings import driver
    from cuda.core import ObjectCode

    kernel = ObjectCode.from_cubin(build_kernel(source, architecture).cubin).get_kernel("advance_runs")
    attribute = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    for device in devices:
        (status,) = driver.cuKernelSetAttribute(attribute, shared_bytes, kernel.handle, driver.CUdevice(device))
        if status != driver.CUresult.CUDA_SUCCESS:
            raise Unsupported(f"the GPU refused {shared_bytes:,} bytes of shared memory ({status.name})")
    return kernel
