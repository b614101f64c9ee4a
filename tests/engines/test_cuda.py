"""What can be shown of the CUDA kernel without a GPU: that NVRTC compiles it, and that its logic is right."""

import ctypes
import subprocess
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import jaxq
from jaxq.engines import cuda
from jaxq.running import execute
from jaxq.stepsizes import by_visits, polynomial
from tests.support import EVERYTHING, assert_close, awkward_mdp

SMALL, LARGE = awkward_mdp(0), jaxq.envs.frozen_lake("8x8")
LINEAR = jaxq.rules.linear(np.random.default_rng(0).uniform(0, 0.5, (*SMALL.shape, 3)))
CASES = {
    "shared": lambda **e: jaxq.simulate(jaxq.envs.gridworld_4x4(), [0.1, 0.2, 0.4], 1003, 23, **e),
    "global": lambda **e: jaxq.simulate(LARGE, [0.1, polynomial(0.5)], 1003, 40, q0=1, test_function="sup_error", **e),
    "visits": lambda **e: jaxq.simulate(SMALL, [by_visits(0.7), 0.3], 999, 5, at=[3, 10], record=EVERYTHING, **e),
    "linear": lambda **e: jaxq.simulate(SMALL, [0.1], 999, 5, rule=LINEAR, test_function="sup_error", target=1, **e),
    "replay": lambda **e: jaxq.replay(jaxq.trajectory(jaxq.simulate(SMALL, 0.1, 777, engine="scan")), 0.2, 0.9, **e),
}


@pytest.fixture
def emulated(monkeypatch, tmp_path):
    """Runs CudaEngine on the CPU, with the launch replaced. Returns the macros of each kernel that it asks for."""
    asked, libraries = [], []

    def load(macros, averaging, architecture):
        asked.append(cuda.with_averaging(macros, averaging))
        built, flags = tmp_path / f"{len(asked)}.so", [f"-D{name}={value}" for name, value in asked[-1].items()]
        source = Path(__file__).with_name("emulator.cc")
        subprocess.run(
            ["c++", "-std=c++17", "-w", "-shared", "-fPIC", f"-I{cuda.SOURCES}", *flags, source, "-o", built],
            check=True,
        )
        libraries.append(ctypes.CDLL(built))
        return SimpleNamespace(handle=len(libraries) - 1)

    def launch(target, arguments, state, kernel, grid, block):
        def on_host(*buffers):
            arrays = [np.array(buffer).view(part.dtype) for buffer, part in zip(buffers, parts, strict=True)]
            libraries[kernel].launch(grid, (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays)))
            return [array.view(np.uint32) for array in arrays[-len(state) :]]

        # As 32-bit words, because the callback's thread is outside enable_x64.
        parts = [*arguments, *state]
        words = [part.ravel().view(np.uint32) for part in parts]
        changed = jax.pure_callback(
            on_host, [jax.ShapeDtypeStruct(w.shape, w.dtype) for w in words[-len(state) :]], *words
        )
        return [new.view(old.dtype).reshape(old.shape) for new, old in zip(changed, state, strict=True)]

    monkeypatch.setattr(cuda, "loaded_kernel", load)
    monkeypatch.setattr(cuda, "call_in_place", launch)
    monkeypatch.setattr(cuda.CudaEngine, "architecture", lambda self: "emulated")
    choose, cpu = execute.choose_engine, jax.devices("cpu")[:1]
    monkeypatch.setattr(
        execute,
        "choose_engine",
        lambda study, name: cuda.CudaEngine(study, cpu) if name == "fused" else choose(study, name),
    )
    return asked


@pytest.mark.parametrize("case", CASES)
def test_the_kernel_agrees_with_scan_when_emulated_and_compiles_for_a_gpu(case, emulated):
    assert_close(CASES[case](engine="fused"), CASES[case](engine="scan"))
    assert emulated[-1]["IN_SHARED"] == (case != "global")
    pytest.importorskip("cuda.core")
    for macros in emulated:
        assert bytes(cuda.compile_kernel(macros, "sm_90").code).startswith(b"\x7fELF")


@pytest.mark.gpu
@pytest.mark.parametrize("case", CASES)
def test_the_kernel_agrees_with_scan_on_a_gpu(case):
    assert_close(CASES[case](engine="fused"), CASES[case](engine="scan"))
