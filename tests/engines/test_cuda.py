"""What NVRTC alone can show of the CUDA kernels, and where they keep their tables. tests/gpu runs them."""

import jax.numpy as jnp
import pytest

import jaxq
from jaxq.engines.compiler.graph import Unsupported
from tests.engines import harness
from tests.engines.emulation import H100, built_for, kernels_of
from tests.engines.random_rules import random_rule
from tests.gpu.cases import CASES, GRID, LAKE, SMALL, simulation
from tests.support import all_but


@pytest.mark.slow
@pytest.mark.parametrize("case", all_but(CASES, "Q-learning", "many features"))
def test_the_kernel_compiles_without_spills(case):
    pytest.importorskip("cuda.core")
    for kernel in kernels_of(CASES[case]):
        build = built_for("sm_90", kernel.source)
        assert build.cubin.startswith(b"\x7fELF")
        assert (build.registers > 0, build.spilled_bytes) == (True, 0)


@pytest.mark.slow
def test_a_random_rule_compiles():
    pytest.importorskip("cuda.core")
    (kernel,) = kernels_of(harness.simulation(*random_rule(100, columns=2, length=12)))
    assert built_for("sm_90", kernel.source).registers > 0


@pytest.mark.parametrize(
    ("mdp", "runs", "card", "tables"),
    [
        pytest.param(GRID, 1000, H100, [1, 2], id="with room to spare, the averages join once they start"),
        pytest.param(GRID, 65_536, H100, [1, 1], id="they make way for more warps"),
        pytest.param(LAKE, 2000, H100, [1, 1], id="a larger table makes way sooner"),
        pytest.param(LAKE, 32, H100._replace(block_shared_bytes=49_152), [0, 0], id="what does not fit stays out"),
    ],
)
def test_which_tables_are_in_shared_memory(mdp, runs, card, tables):
    before_and_after_burn_in = kernels_of(simulation(mdp, [0.1, 0.2, 0.4], runs), card)
    assert [kernel.shared_bytes / (32 * 8 * mdp.available.size) for kernel in before_and_after_burn_in] == tables


def test_a_step_with_too_much_scratch_is_refused():
    rule = jaxq.Rule(lambda q0: (q0, jnp.zeros(3000)), lambda state, t, alpha: (state[0], state[1][::-1]))
    with pytest.raises(Unsupported, match="scratch memory on a GPU"):
        kernels_of(simulation(SMALL, 0.1, rule=rule))


def test_spills_are_reported_and_the_report_is_cached(monkeypatch, tmp_path):
    core = pytest.importorskip("cuda.core")
    monkeypatch.setenv("JAXQ_CACHE", str(tmp_path))
    crowded = """extern "C" __global__ void __launch_bounds__(1024, 2) crowded(volatile double* x) {
      double held[40];
      for (int i = 0; i < 40; i++) held[i] = x[i];
      for (int i = 0; i < 40; i++) x[i] = held[39 - i];
    }"""
    first = built_for("sm_90", crowded)
    assert first.registers == 32
    assert first.spilled_bytes > 0
    with pytest.raises(Unsupported, match=r"NVRTC failed.*nonsense"):
        built_for("sm_90", "nonsense")
    monkeypatch.setattr(core, "Program", None)
    assert built_for("sm_90", crowded) == first
