"""Work is not lost, and requests do not blow up."""

import tracemalloc

import jax.extend
import jax.numpy as jnp
import numpy as np
import pytest

import jaxq
from tests.support import ENGINES, assert_same_bits, one_state, run_python

LINE = jaxq.envs.gridworld_1x3()


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("last", [70_000, 2**16])
def test_a_schedule_that_fails_late_leaves_the_work_before_it(engine, last):
    options = {"runs": 2, "burn_in": 100, "engine": engine}
    with pytest.raises(ValueError, match=f"nan at step {last:,}.*result") as caught:
        jaxq.simulate(LINE, lambda k: jnp.where(k < last, 0.1, jnp.nan), 10**5, **options)
    assert caught.value.result.steps == last
    mended = {"stepsizes": lambda k: jnp.where(k < last, 0.1, 0.05)}
    assert_same_bits(
        jaxq.extend(caught.value.result, 10**5, **mended), jaxq.simulate(LINE, steps=10**5, **mended, **options)
    )


def test_one_schedule_among_many_stepsizes_takes_little_memory():
    stepsizes = [*np.linspace(0.01, 0.5, 1000), jaxq.stepsizes.polynomial(0.7)]
    jaxq.simulate(LINE, stepsizes, 10)
    assert peak_bytes(lambda: jaxq.simulate(LINE, stepsizes, 5000)) < 50e6
    alone = jaxq.simulate(LINE, stepsizes[-1], 5000).last
    np.testing.assert_array_equal(jaxq.simulate(LINE, stepsizes, 5000).last[:, -1:], alone)


@pytest.mark.parametrize(
    "call",
    [
        lambda: jaxq.simulate(one_state(), 0.1, 10, runs=4 * 10**9),
        lambda: jaxq.simulate(LINE, 0.1, 10, runs=range(10**9)),
        lambda: jaxq.simulate(LINE, 0.1, 10, runs=range(0, 4 * 10**9, 2)),
        lambda: jaxq.extend(jaxq.simulate(LINE, 0.1, 10), runs=10**9),
    ],
)
def test_too_many_runs_are_refused_before_anything_is_allocated(call):
    def refused():
        with pytest.raises(MemoryError, match="GB of memory"):
            call()

    assert peak_bytes(refused) < 50e6


@pytest.mark.slow
def test_compiled_programs_do_not_pile_up():
    kept = 16

    def live_programs(first):
        for runs in range(first, first + kept):
            jaxq.simulate(LINE, 0.1, 10, runs, engine="fused")
        return len(jax.extend.backend.get_backend().live_executables())

    assert live_programs(1) >= live_programs(1 + kept) > 0


@pytest.mark.slow
def test_a_forked_worker_is_told_to_use_spawn_and_works_if_jax_had_not_started():
    code = """
import multiprocessing, jaxq
def work():
    try:
        return jaxq.simulate(jaxq.envs.gridworld_1x3(), 0.1, 100).steps
    except RuntimeError as error:
        return error
for _ in range(2):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(pool.apply_async(work).get(timeout=100))
    work()
"""
    before, after = run_python(code, JAX_PLATFORMS="cpu").splitlines()
    assert before == "100"
    assert "spawn" in after
