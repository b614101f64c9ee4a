"""Generated code stays inside its arrays, and does nothing that C++ leaves undefined, whatever the indices."""

import subprocess
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxq
from jaxq.engines import cpu, plugs
from jaxq.engines.compiler.scalars import Scalars
from jaxq.engines.self_check import first_carry
from jaxq.simulation.result import study_of
from jaxq.sources.exploration import Walker
from tests.engines.emulation import SANITIZERS, EmulatedGpu, build_program, run_program
from tests.engines.harness import MDP, RUNS, assert_engines_agree, final_state, starting_from, task_for
from tests.engines.random_rules import MODES, random_rule

WILD = np.array([[-(2**63), 2**63 - 1, -(2**31), 2**31], [-1, 6, -7, 4], [5, 3, 2**32 + 1, -5]])


@pytest.fixture(scope="module", autouse=True)
def sanitizers_are_installed(tmp_path_factory):
    program = tmp_path_factory.mktemp("empty") / "program"
    build = subprocess.run(["c++", *SANITIZERS, "-x", "c++", "-", "-o", program], input=b"int main() {}")
    if build.returncode or subprocess.run([program], env={"ASAN_OPTIONS": "detect_leaks=0"}).returncode:
        pytest.skip("needs a compiler with sanitizers that run here")


def wild_update(state, t, alpha):
    q, wild, shown = state
    i, j = wild[:2]
    shared = jnp.int32(2**31 - 1) * (t.state - 2)  # the same in every lane
    for mode in MODES[1:]:
        shown += q.at[i, j].get(mode=mode, fill_value=1) + jnp.asarray(WILD).at[j, shared].get(mode="clip") % 3
        q = q.at[j, shared].add(1, mode=mode).at[i].max(0.5, mode=mode)
    q = lax.dynamic_update_slice(q, lax.dynamic_slice(q, (i, j), (2, 2)) + 1, (j, i))
    q = q.at[i + jnp.arange(20), j].add(1)
    numbers = i // j, i % j, i * j, -i, abs(i), i << j, i >> j, wild.repeat(5).sum(), (1e300 * j).astype(int)
    return q, jnp.roll(wild, 1), shown + sum(numbers) % 7


def wild_rule():
    return wild_update, (np.zeros((3, 6, 4)), WILD, np.zeros(3))


def on_the_cpu(task, folder):
    """The tables before and after, as the plug holds them."""
    with jax.enable_x64(True):
        engine, (plug,) = cpu.CpuEngine(task, jax.devices("cpu")[:1]), plugs.plugs_for(task).values()
    program = build_program("cpu_loop.cc", cpu.source_of(plug, task), folder, SANITIZERS)
    runs, constants = np.arange(RUNS, dtype=np.uint32), engine.constants_at(0)
    _, *tables = engine.pack(first_carry(task, runs))
    arrays = runs, engine.pack_rates(np.full((1, task.columns), 0.1)), constants.settings, *constants.shared, *tables
    return tables, run_program(program, [task.steps], arrays)[-len(tables) :]


@pytest.mark.slow
@pytest.mark.parametrize("rule", [wild_rule, lambda: random_rule(101, columns=3, length=20)], ids=["wild", "random"])
def test_the_cpu_loop_is_clean(rule, tmp_path):
    before, after = on_the_cpu(task_for(*rule(), steps=20, averaged=True), tmp_path)
    assert np.isfinite(after[0]).all()
    assert (after[0] != before[0]).any()


@pytest.mark.slow
def test_an_exploring_loop_is_clean_from_the_first_and_the_last_pair(tmp_path):
    explorer = jaxq.behaviours.epsilon_greedy(0.3)
    result = jaxq.simulate(MDP, [0.1, 0.2], 20, rule=jaxq.rules.sarsa(), behaviour=explorer, episodes=2, burn_in=0)
    task = study_of(result, "").task
    corners = Walker(state=np.array([0, 5]), action=np.array([0, 3]), age=np.array([-5, 2**40]))
    before, after = on_the_cpu(starting_from(task, walker=corners), tmp_path)
    assert (after[0] - before[0]).sum() == 2 * 20 * RUNS  # the visits


@pytest.mark.slow
@pytest.mark.parametrize("shared_limit", [0, 2**17])
def test_the_cuda_loop_is_clean(shared_limit, monkeypatch, tmp_path):
    gpu = EmulatedGpu(monkeypatch, tmp_path, SANITIZERS)
    gpu.shared_limit = shared_limit
    assert_engines_agree(*wild_rule(), steps=20)
    assert bool(gpu.shared_bytes[0]) == bool(shared_limit)


def test_a_missing_clamp_is_caught(monkeypatch, tmp_path):
    def only_promise(graph, index, low, high):
        wide = graph.convert(index, np.dtype(np.int64))
        return graph.new("convert", (wide,), wide.dtype, range=wide.range._replace(low=low, high=high))

    task = task_for(lambda q, t, alpha: q.at[t.state + 1, 0].add(1, mode="clip"), np.zeros((3, 6, 4)), steps=20)
    task = replace(task, steps=task.step.sampler.rows.count)
    assert final_state(task).sum() > 0
    plugs.translated.cache_clear()
    monkeypatch.setattr(Scalars, "clamp", only_promise)
    with pytest.raises(RuntimeError, match="heap-buffer-overflow"):
        on_the_cpu(task, tmp_path)
