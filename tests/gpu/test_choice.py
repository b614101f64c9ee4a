"""Where `auto` sends a study, on a machine with 16 cores and a GPU."""

import joblib
import pytest
from jax import lax

import jaxq
from tests.engines.emulation import engine_of, forget_checks_and_warnings, pretend_the_card_has, trust_kernels
from tests.gpu.cases import GRID, SOURCES, on_the_cpu, simulation
from tests.support import all_but

pytestmark = [pytest.mark.gpu, pytest.mark.slow]
LONG = 10**8
UNCOMPILED = jaxq.Rule(lambda q0: q0, lambda q, t, alpha: q.at[t.state, t.action].add(alpha * lax.lgamma(t.reward + 9)))


@pytest.fixture(autouse=True)
def machine(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 16)
    pretend_the_card_has(monkeypatch, float64_cost=2)
    forget_checks_and_warnings(monkeypatch)
    trust_kernels(monkeypatch)


def place(runs, steps, engine="auto", mdp=GRID, **options):
    chosen = engine_of(simulation(mdp, [0.1, 0.2], runs, steps, burn_in=0, **options), engine)
    return chosen.name, chosen.devices[0].platform


@pytest.mark.parametrize(
    ("runs", "steps", "platform"),
    [
        pytest.param(1, LONG, "cpu", id="one run"),
        pytest.param(16 * 40, LONG, "cpu", id="a short queue for each core"),
        pytest.param(16 * 41, LONG, "gpu", id="a long queue"),
        pytest.param(65_536, 1000, "cpu", id="over before a GPU has started"),
        pytest.param(10**8, 100, "cpu", id="more copying than learning"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_the_fused_engine(runs, steps, platform):
    assert place(runs, steps, reduce=True) == ("fused", platform)


@pytest.mark.parametrize(
    ("runs", "steps", "platform"),
    [(16 * 41, LONG, "cpu"), (30_000, LONG, "cpu"), (65_536, LONG, "gpu"), (65_536, 100, "cpu")],
)
def test_a_scan_needs_far_more_runs(runs, steps, platform):
    with pytest.warns(UserWarning, match="slower scan engine"):
        assert place(runs, steps, rule=UNCOMPILED) == ("scan", platform)


@pytest.mark.stand_in
def test_tables_so_large_that_few_fit_stay_on_the_cpu():
    assert place(10_000, LONG, mdp=jaxq.envs.garnet(20_000, 4), reduce=True) == ("fused", "cpu")


@pytest.mark.parametrize(("multiprocessors", "platform"), [(40, "cpu"), (128, "gpu")])
@pytest.mark.stand_in
def test_a_card_that_is_slow_in_float64_must_be_large(multiprocessors, platform, monkeypatch):
    pretend_the_card_has(monkeypatch, float64_cost=64, multiprocessors=multiprocessors)
    assert place(65_536, LONG) == ("fused", platform)


def test_without_a_compiler_the_gpus_kernel_beats_a_scan(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert place(8, LONG, rule=jaxq.rules.td0()) == ("fused", "gpu")
    with pytest.warns(UserWarning, match="no-such-compiler"):
        assert place(8, 100, rule=jaxq.rules.td0()) == ("scan", "cpu")


@pytest.mark.parametrize("engine", ["fused", "scan"])
def test_an_engine_that_is_named_takes_the_gpu(engine):
    assert place(1, 10, engine) == (engine, "gpu")


def test_a_small_scan_goes_on_where_it_began(tmp_path):
    call = simulation(GRID, [0.1, 0.2], burn_in=0, checkpoint=tmp_path / "work.npz")
    first = on_the_cpu(call)
    for later in (call("auto"), jaxq.extend(first, steps=300)):
        assert (later.engine, later.device) == ("scan", "cpu")


@pytest.mark.stand_in
@pytest.mark.parametrize("case", all_but(SOURCES, "Q-learning"))
def test_a_study_on_the_cpu_runs_nothing_on_the_gpu(case, driver):
    assert SOURCES[case]("auto").device == "cpu"
    assert driver.calls("launch") == []
