"""A quick build of the CUDA kernel, with whichever NVRTC is installed. It is not skipped if that is missing."""

import re
import sys
from importlib.metadata import version
from types import SimpleNamespace

import jax
import pytest

from jaxq.engines import cuda, cuda_build
from tests.engines.harness import MDP, q_learning_task

OLDEST_CARD = {12: "sm_70", 13: "sm_75"}  # that the manual promises


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="NVRTC is installed on Linux only")
def test_the_kernel_compiles_for_the_oldest_card(monkeypatch):
    from cuda.bindings import nvrtc

    major, builds = int(version("cuda-bindings").partition(".")[0]), []
    assert nvrtc.nvrtcVersion()[1] == major, "another NVRTC was loaded, such as a CUDA toolkit's"

    def loaded_kernel(source, architecture, *_):
        builds.append(cuda_build.build_kernel(source, architecture))
        return SimpleNamespace(handle=0)

    monkeypatch.setenv("JAXQ_CACHE", "off")
    monkeypatch.setattr(cuda, "loaded_kernel", loaded_kernel)
    monkeypatch.setattr(cuda, "shared_memory_limit", lambda device: 2**16)
    monkeypatch.setattr(cuda.CudaEngine, "architecture", lambda engine: OLDEST_CARD[major])
    with jax.enable_x64(True):
        cuda.CudaEngine(q_learning_task(3, MDP), jax.devices("cpu")[:1])
    (build,) = builds
    assert re.match(rb"\x7fELF.*advance_runs", build.cubin, re.DOTALL)
    assert (build.registers > 0, build.spilled_bytes) == (True, 0)
