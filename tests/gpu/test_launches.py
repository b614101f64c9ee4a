"""What jaxq asks of the driver, and what it does when a kernel fails."""

import json

import joblib
import numpy as np
import pytest

import jaxq
from jaxq.cli import doctor
from tests.engines.emulation import engine_of, miscompile_kernels, pretend_the_card_has, trust_kernels
from tests.gpu.cases import GRID, LAKE, PLAIN, SOURCES, on_the_cpu, simulation
from tests.support import run_python

pytestmark = [pytest.mark.gpu, pytest.mark.stand_in, pytest.mark.slow]
TABLE_BYTES = 32 * 8 * 64  # of a warp, on the 4×4 grid


def test_a_block_is_a_warp_of_runs_at_one_stepsize(driver, monkeypatch):
    trust_kernels(monkeypatch)
    SOURCES["Q-learning"]("fused")
    shapes = [(one["grid"], one["block"], one["shared_bytes"]) for one in driver.launches()]
    assert shapes == [(2 * 3, 32, TABLE_BYTES), (2 * 3, 32, 2 * TABLE_BYTES)]  # before the burn-in, and after
    assert driver.calls("launch") == driver.launches()
    assert driver.calls("copy", direction="within") == driver.calls("refusal") == []
    copied_back = sum(one["bytes"] for one in driver.calls("copy", direction="out"))
    assert 0 < copied_back <= 2 * 6 * (2 * TABLE_BYTES + 32 * 4)  # tables and cursors, at the burn-in and at the end


def test_a_kernel_is_loaded_and_checked_once(driver):
    PLAIN("fused")
    loads, launches = len(driver.calls("load")), len(driver.launches())
    PLAIN("fused")
    assert (len(driver.calls("load")), launches, len(driver.launches())) == (loads, 2, 3)


@pytest.mark.thorough
def test_scan_waits_for_the_host_at_each_step(driver):
    """That is why `auto` wants so much work in a step before it gives a scan to a GPU."""
    PLAIN("scan")
    assert len(driver.calls("wait")) >= 203


@pytest.mark.parametrize(("fault", "reason"), [("refuse", "could not be launched.*error 701"), ("idle", "disagreed")])
def test_a_faulty_kernel_is_caught_at_first_use(fault, reason, driver, monkeypatch):
    monkeypatch.setenv("STAND_IN_FAULT", fault)
    with pytest.raises(ValueError, match=reason):
        PLAIN("fused")
    with pytest.warns(UserWarning, match=f"running on the CPU, because .*{reason}"):
        chosen = engine_of(simulation(GRID, [0.1, 0.2], 20_000, 10**8, burn_in=0), "auto")
    assert (chosen.name, chosen.devices[0].platform) == ("fused", "cpu")


@pytest.mark.thorough
def test_a_wrong_kernel_is_caught_where_rewards_are_rare(driver, monkeypatch):
    """It also takes more shared memory than a block has without opting in."""
    miscompile_kernels(monkeypatch)
    with pytest.raises(ValueError, match="disagreed"):
        simulation(LAKE, 0.1, record="last")("fused")
    assert driver.launches()[0]["shared_bytes"] == 4 * TABLE_BYTES


def test_a_check_of_one_step_does_not_serve_a_longer_study(driver, monkeypatch):
    jaxq.simulate(GRID, [0.1, 0.2], 1, 32, burn_in=0, engine="fused")
    monkeypatch.setenv("STAND_IN_FAULT", "idle")
    with pytest.raises(ValueError, match="disagreed"):
        PLAIN("fused")


@pytest.mark.thorough
def test_the_doctor_counts_a_wrong_kernel_as_a_failure(driver, monkeypatch, capsys):
    monkeypatch.setenv("STAND_IN_FAULT", "idle")
    assert not doctor.report("fused", lambda: doctor.check_fused(own_rule=False), required=False)
    assert "disagreed" in capsys.readouterr().out


@pytest.mark.thorough
def test_more_shared_memory_than_the_card_has_is_refused(driver, monkeypatch):
    pretend_the_card_has(monkeypatch, shared_bytes=2**20, block_shared_bytes=2**20)
    with pytest.raises(ValueError, match="refused 262,144 bytes of shared memory"):
        simulation(jaxq.envs.garnet(256, 4), 0.1, record="last")("fused")


@pytest.mark.parametrize(("cores", "runs"), [(12, 400), (16, 100), (24, 777), (64, 2048)])
def test_any_cores_and_runs(cores, runs, driver, monkeypatch):
    expected = on_the_cpu(PLAIN)
    monkeypatch.setattr(joblib, "cpu_count", lambda: cores)
    found = simulation(GRID, [0.1, 0.2], runs, burn_in=0)("fused")
    np.testing.assert_allclose(found.tail_average.values[:32], expected.tail_average.values, rtol=1e-9)
    assert driver.launches()[-1]["grid"] == 2 * -(-runs // 32)


@pytest.mark.parametrize(
    ("devices", "cores", "cases"),
    [
        (3, 5, ["Q-learning"]),
        pytest.param(2, 1, list(SOURCES), marks=pytest.mark.thorough),
        pytest.param(8, 64, ["Q-learning", "episodes"], marks=pytest.mark.thorough),
    ],
)
def test_several_devices(devices, cores, cases):
    """Each buffer is an allocation of its own here, so the stand-in also sees any access that leaves one."""
    program = """if True:
        import json, os, sys, joblib
        from tests.gpu.cases import SOURCES, check_on_the_gpu
        from tests.gpu.stand_in.log import Log
        joblib.cpu_count, driver = lambda: int(sys.argv[1]), Log(os.getpid())
        for case in sys.argv[2:]:
            check_on_the_gpu(SOURCES[case], "fused")
        used = sorted({one["device"] for one in driver.launches()})
        print(json.dumps([used, driver.calls("copy", direction="between")]))
    """
    out = run_python(program, cores, *cases, STAND_IN_DEVICES=str(devices), XLA_PYTHON_CLIENT_ALLOCATOR="platform")
    assert json.loads(out) == [list(range(devices)), []]


@pytest.mark.thorough
@pytest.mark.parametrize("settings", [{"JAX_PLATFORMS": "cuda"}, {"JAX_CUDA_VISIBLE_DEVICES": "1"}], ids=str)
def test_with_the_cpu_or_a_gpu_hidden(settings):
    program = """if True:
        import os, jaxq
        from tests.gpu.cases import PLAIN
        from tests.gpu.stand_in.log import Log
        driver = Log(os.getpid())
        print(float(PLAIN("fused").tail_average.mean()), max(one["device"] for one in driver.launches()))
    """
    mean, device = run_python(program, STAND_IN_DEVICES="2", **settings).split()
    assert (float(mean), device) == (pytest.approx(float(on_the_cpu(PLAIN).tail_average.mean()), rel=1e-9), "1")
