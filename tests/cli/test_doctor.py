import re
import sys
from importlib.util import spec_from_file_location
from types import SimpleNamespace

import pytest

import jaxq
from jaxq.engines import choice, library


def findings(out):
    return dict(re.split(" {2,}", line, maxsplit=1) for line in out.splitlines())


@pytest.fixture
def library_is_forgotten():
    library.library_fault.cache_clear()
    choice.warn_once.cache_clear()
    yield
    library.library_fault.cache_clear()


@pytest.mark.slow
def test_a_healthy_install(command):
    status, out, _ = command("doctor --require-fused")
    assert (status, findings(out)["jaxq"], out.count("works on")) == (0, jaxq.__version__, 3), out
    assert re.search(r"jaxlib \d", findings(out)["packages"])


@pytest.mark.slow
def test_a_wrong_engine_fails_and_a_missing_compiler_is_named(command, monkeypatch):
    simulate = jaxq.simulate

    def wrong(mdp, *arguments, engine, **options):
        return simulate(mdp, *arguments, engine=engine, q0=float(engine == "fused"), **options)

    monkeypatch.setattr(jaxq, "simulate", wrong)
    monkeypatch.setenv("CXX", "no-such-compiler")
    status, out, _ = command("doctor")
    assert status == 1
    assert re.match("FAILED.*differs from scan", findings(out)["fused, Q-learning"])
    assert re.match("not available.*no-such-compiler", findings(out)["fused, a compiled rule"])


@pytest.mark.slow
def test_without_the_native_library_scan_works(command, monkeypatch, library_is_forgotten):
    monkeypatch.setitem(sys.modules, "_jaxq_native", None)
    status, out, _ = command("doctor")
    assert (status, findings(out)["scan"][:5]) == (0, "works")
    assert "was not built" in findings(out)["native library"]
    assert command("doctor --require-fused")[0] == 1


@pytest.mark.slow
def test_a_native_library_that_does_not_load_is_named(command, monkeypatch, library_is_forgotten, tmp_path):
    (tmp_path / "_jaxq_native.so").write_text("from another machine")
    spec = spec_from_file_location("_jaxq_native", tmp_path / "_jaxq_native.so")
    monkeypatch.setitem(sys.modules, "_jaxq_native", SimpleNamespace(__spec__=spec))
    with pytest.warns(UserWarning, match=r"slower scan engine, because .* does not load .*_jaxq_native\.so.*Reinstall"):
        assert jaxq.simulate(jaxq.envs.gridworld_1x3(), [0.1, 0.2, 0.4], 1000, 13, burn_in=0).engine == "scan"
    assert "does not load" in findings(command("doctor")[1])["native library"]
