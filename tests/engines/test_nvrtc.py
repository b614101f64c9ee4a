"""A quick build of the CUDA kernel, with whichever NVRTC is installed. It is not skipped if that is missing."""

import re
import sys
from importlib.metadata import version
from types import SimpleNamespace

import pytest

import jaxq
from tests.engines.emulation import built_for, kernels_of, pretend_nvrtc_is
from tests.engines.harness import MDP
from tests.support import run_python

OLDEST_CARD = {12: "sm_70", 13: "sm_75"}  # that the manual promises


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="NVRTC is installed on Linux only")
def test_the_kernel_compiles_for_the_oldest_card(monkeypatch):
    from cuda.bindings import nvrtc

    major = int(version("cuda-bindings").partition(".")[0])
    assert nvrtc.nvrtcVersion()[1] == major, "another NVRTC was loaded, such as a CUDA toolkit's"

    def call(engine):
        return jaxq.simulate(MDP, [0.1, 0.3, 0.5], 100, burn_in=0, engine=engine)

    monkeypatch.setenv("JAXQ_CACHE", "off")
    build = built_for(OLDEST_CARD[major], kernels_of(call)[0].source)
    assert re.match(rb"\x7fELF.*advance_runs", build.cubin, re.DOTALL)
    assert (build.registers > 0, build.spilled_bytes) == (True, 0)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="NVRTC is installed on Linux only")
def test_a_kernel_builds_after_jax_has_loaded_nvrtc():
    """JAX's plug-in loads NVRTC alone. Version 13.0 then fails unless its builtins are loaded before it compiles."""
    program = """if True:
        import ctypes, pathlib, cuda.core, nvidia
        from tests.engines.emulation import built_for
        ctypes.CDLL(next(str(path) for top in nvidia.__path__ for path in pathlib.Path(top).glob("*/lib/libnvrtc.so*")))
        Program = cuda.core.Program
        def watched(*arguments):
            print("libnvrtc-builtins" in pathlib.Path("/proc/self/maps").read_text())
            return Program(*arguments)
        cuda.core.Program = watched
        print(built_for("sm_90", "__global__ void halve(double* x) { *x /= 2; }").registers > 0)
    """
    assert run_python(program, JAXQ_CACHE="off").split() == ["True", "True"]


@pytest.mark.parametrize(("release", "has_the_option"), [((12, 8), False), ((12, 9), True), ((13, 0), True)])
def test_nvrtc_is_given_only_the_options_that_it_has(release, has_the_option, monkeypatch):
    core, given = pytest.importorskip("cuda.core"), []

    def program(source, language, options):
        given.extend(options.as_bytes("nvrtc"))
        return SimpleNamespace(compile=lambda *arguments, logs: SimpleNamespace(code=b""))

    monkeypatch.setenv("JAXQ_CACHE", "off")
    pretend_nvrtc_is(monkeypatch, release)
    monkeypatch.setattr(core, "Program", program)
    built_for("sm_90", "")
    assert (b"--no-cache" in given) == has_the_option
