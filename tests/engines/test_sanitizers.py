"""Generated code stays inside its arrays, and does nothing that C++ leaves undefined, whatever the indices."""

import subprocess

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxq
from tests.engines.emulation import SANITIZERS, forget_to_clamp, sanitized_on_the_cpu
from tests.engines.harness import MDP, RUNS, apart_at_first, simulation
from tests.engines.random_rules import MODES, random_rule

WILD = np.array([[-(2**63), 2**63 - 1, -(2**31), 2**31], [-1, 6, -7, 4], [5, 3, 2**32 + 1, -5]])
FULL = jaxq.envs.garnet(6, 4)  # every action is available


@pytest.fixture(scope="module", autouse=True)
def sanitizers_are_installed(tmp_path_factory):
    program = tmp_path_factory.mktemp("empty") / "program"
    build = subprocess.run(["c++", *SANITIZERS, "-x", "c++", "-", "-o", program], input=b"int main() {}")
    if build.returncode or subprocess.run([program], env={"ASAN_OPTIONS": "detect_leaks=0"}).returncode:
        pytest.skip("needs a compiler with sanitizers that run here")


def wild_update(state, t, alpha):
    q, wild, shown = state
    wild = apart_at_first(t, alpha, WILD, wild)
    i, j = wild[:2]
    shared = jnp.int32(2**31 - 1) * (t.state - 2)  # the same in every lane
    for mode in MODES[1:]:
        shown += q.at[i, j].get(mode=mode, fill_value=1) + jnp.asarray(WILD).at[j, shared].get(mode="clip") % 3
        q = q.at[j, shared].add(1, mode=mode).at[i].max(0.5, mode=mode)
    q = lax.dynamic_update_slice(q, lax.dynamic_slice(q, (i, j), (2, 2)) + 1, (j, i))
    q = q.at[i + jnp.arange(20), j].add(1)

    def one_round(k, carry):
        table, index = carry
        return table.at[index, k].add(q[j, index]).at[index * jnp.arange(5), 0].max(0.25), index * i + j

    q, last = lax.fori_loop(i % 3, j % 4, one_round, (q, i))
    many = wild.repeat(5)
    q, rows = lax.scan(lambda table, k: (table.at[k, last].multiply(0.5), table[k]), jnp.tanh(q), many, reverse=True)
    shown += rows[j, i] + (jnp.nan * shown).astype(jnp.uint32) + (-3e9 * j).astype(jnp.int32) % 5
    numbers = i // j, i % j, i * j, -i, abs(i), i << j, i >> j, many.sum(), (1e300 * j).astype(int)
    return q, jnp.roll(wild, 1), shown + sum(numbers) % 7


def wild_rule():
    return wild_update, (np.zeros((6, 4)), WILD[0], np.zeros(()))


@pytest.mark.slow
@pytest.mark.parametrize("rule", [wild_rule, lambda: random_rule(101, columns=3, length=10)], ids=["wild", "random"])
def test_the_cpu_loop_is_clean(rule, tmp_path):
    before, after = sanitized_on_the_cpu(simulation(*rule(), steps=20, averaged=True, mdp=FULL), tmp_path)
    assert np.isfinite(after[0]).all()
    assert (after[0] != before[0]).any()


@pytest.mark.slow
def test_an_exploring_loop_is_clean_from_the_first_and_the_last_pair(tmp_path):
    def call(engine):
        options = {"rule": jaxq.rules.sarsa(), "behaviour": jaxq.behaviours.epsilon_greedy(0.3), "episodes": 2}
        return jaxq.simulate(MDP, [0.1, 0.2], 20, RUNS, burn_in=0, engine=engine, **options)

    before, after = sanitized_on_the_cpu(call, tmp_path, state=[0, 5], action=[0, 3], age=[-5, 2**40])
    assert (after[0] - before[0]).sum() == 2 * 20 * RUNS  # the visits


def test_a_missing_clamp_is_caught(monkeypatch, tmp_path):
    def update(q, t, alpha):
        return q.at[t.state + 1, 0].add(1, mode="clip")

    call = simulation(update, np.zeros((6, 4)), mdp=FULL)
    forget_to_clamp(monkeypatch)
    with pytest.raises(RuntimeError, match="heap-buffer-overflow"):
        sanitized_on_the_cpu(call, tmp_path, every_row=True)
