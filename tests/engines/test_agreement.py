"""On a GPU machine, engine="fused" is the CUDA kernel, so these are its tests too."""

import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxq
from jaxq.stepsizes import by_visits, polynomial, rescaled_linear
from tests.support import ENGINES, EVERYTHING, assert_close, awkward_mdp, plain_loop, run_python

MIXED = [0.1, polynomial(0.6), by_visits(0.8), 1.0, optax.linear_schedule(0.5, 0.1, 200), rescaled_linear(0.9), 0.03]


@pytest.mark.parametrize("engine", ENGINES)
def test_every_record_equals_a_plain_loop(engine):
    mdp, steps, at = awkward_mdp(0), 1501, [1, 2, 77, 1000, 1501]
    q0 = np.random.default_rng(0).normal(size=mdp.shape)
    options = {"at": at, "record": EVERYTHING, "test_function": "sup_error", "burn_in": 400, "engine": engine}
    result = jaxq.simulate(mdp, [*MIXED[:3], MIXED[4]], steps, [5], q0=q0, **options)
    laws = [lambda k, n: 0.1, lambda k, n: (k + 1) ** -0.6, lambda k, n: n**-0.8, lambda k, n: max(0.1, 0.5 - k / 500)]
    for column, law in enumerate(laws):
        q = np.where(mdp.available, plain_loop(jaxq.trajectory(result), 0.9, law, q0), np.nan)
        errors = np.nanmax(np.abs(q - jaxq.solve(mdp).q.values), axis=(1, 2))
        expected = {
            "last": q[-1],
            "tail_average": q[400:-1].mean(0),
            "partial_sum": q[:-1].sum(0),
            "test_sum": errors[:-1].sum(),
            "last_at": q[at],
            "tail_average_at": [q[k // 2 : k].mean(0) for k in at],
            "partial_sum_at": [q[:k].sum(0) for k in at],
            "test_sum_at": [errors[:k].sum() for k in at],
        }
        # Optax computes a linear schedule's share in float32.
        tolerance = 1e-6 if column == 3 else 1e-11
        for name, values in expected.items():
            np.testing.assert_allclose(result.data[name][0, column], values, tolerance, tolerance, err_msg=name)


@pytest.mark.slow
@settings(max_examples=10)
@given(
    seed=st.integers(0, 2**64 - 1),
    n_states=st.integers(1, 12),
    n_actions=st.integers(1, 6),
    runs=st.integers(1, 13),
    width=st.integers(1, len(MIXED)),
    steps=st.integers(1, 3000),
    episodic=st.booleans(),
    linear=st.booleans(),
    tracked=st.booleans(),
)
def test_engines_agree_on_random_problems(seed, n_states, n_actions, runs, width, steps, episodic, linear, tracked):
    mdp = awkward_mdp(seed, n_states, n_actions, episodic, gamma=0.5 if linear else 0.9)
    features = np.random.default_rng(seed).uniform(0, 0.5, (*mdp.shape, 3))
    options = {"rule": jaxq.rules.linear(features) if linear else None, "record": EVERYTHING, "at": [steps // 3]}
    options |= {"test_function": "sup_error", "target": 0.3} if tracked else {}
    assert_close(*(jaxq.simulate(mdp, MIXED[:width], steps, runs, seed, engine=name, **options) for name in ENGINES))


@pytest.mark.slow
@pytest.mark.parametrize(
    "mdp", [jaxq.envs.gridworld_1x3(), jaxq.envs.frozen_lake("8x8"), jaxq.envs.random_mdp(200, 4)], ids=repr
)
def test_engines_agree_over_many_runs_and_across_schedule_blocks(mdp):
    assert_close(*(jaxq.simulate(mdp, MIXED[:2], 70_001, 37, engine=name) for name in ENGINES))


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_replaying_a_trajectory_gives_the_simulation(engine):
    result = jaxq.simulate(awkward_mdp(3), MIXED, 3000, [4], engine=engine)
    replayed = jaxq.replay(jaxq.trajectory(result), MIXED, 0.9, engine=engine)
    np.testing.assert_allclose(replayed.tail_average, result.tail_average, atol=1e-12)


def test_own_test_function_runs_fused_and_matches_the_built_in():
    mdp = jaxq.envs.gridworld_1x3()
    exact = jaxq.solve(mdp).q.values
    own = jaxq.simulate(mdp, [0.1, 0.4], 2000, 3, test_function=lambda q: jnp.abs(q - exact).max())
    built_in = jaxq.simulate(mdp, [0.1, 0.4], 2000, 3, test_function="sup_error")
    assert (own.engine, built_in.engine) == ("fused", "fused")
    assert_close(own, built_in)


@pytest.mark.slow
@pytest.mark.parametrize("switch", ["JAXQ_NO_AVX2", "JAXQ_NO_AVX512"])
@pytest.mark.thorough
def test_narrower_instruction_sets_agree(switch):
    code = """
import jaxq
from tests.support import *
for width in (1, 2, 3):
    assert_close(*(jaxq.simulate(awkward_mdp(0), [0.1, 0.2, 0.4][:width], 2000, 13, engine=e) for e in ENGINES))
print("agree")
"""
    assert "agree" in run_python(code, JAX_PLATFORMS="cpu", **{switch: "1"})


@pytest.mark.slow
def test_without_the_library_it_runs_on_scan_and_says_so_once():
    code = """
import sys, warnings
sys.modules["_jaxq_native"] = None
import jaxq
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    results = [jaxq.simulate(jaxq.envs.gridworld_1x3(), 0.1, 100) for _ in range(2)]
print(results[1].engine, sum("compiler" in str(w.message) for w in caught), int(results[0].visits.sum()))
"""
    assert run_python(code, JAX_PLATFORMS="cpu").split() == ["scan", "1", "100"]
