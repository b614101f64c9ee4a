"""The compiler against the scan engine, on rules that nobody chose."""

import platform
import shutil
from functools import cache

import jax
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import jaxq
from jaxq.engines import cpu_build
from jaxq.simulation.result import study_of
from tests.engines.harness import assert_engines_agree, assert_same_state, final_state, task_for
from tests.engines.random_rules import random_rule


@pytest.mark.slow
@settings(max_examples=3, phases=[Phase.generate])  # a smaller seed is no simpler
@given(seed=st.integers(0, 2**32), columns=st.sampled_from([3, 2, 5]), averaged=st.booleans())
def test_random_rules_agree_with_scan(seed, columns, averaged):
    assert_engines_agree(*random_rule(seed, columns), steps=3, averaged=averaged)


@cache
def one_case():
    task = task_for(*random_rule(102, columns=3), steps=3)
    return task, final_state(task, "scan")


@cache
def exploring_case():
    result = jaxq.simulate(jaxq.envs.gridworld_4x4(), 0.1, 50, behaviour=jaxq.behaviours.epsilon_greedy(), burn_in=0)
    task = study_of(result, "").task
    return task, final_state(task, "scan")


@pytest.mark.slow
@pytest.mark.skipif(jax.default_backend() != "cpu", reason="the fused engine builds no CPU plug here")
@pytest.mark.parametrize(("compiler", "target"), [("clang++", "native"), ("clang++", "x86-64"), ("c++", "x86-64")])
def test_other_compilers_and_processors_agree(compiler, target, monkeypatch):
    if not shutil.which(compiler) or platform.machine() != "x86_64":
        pytest.skip(f"needs {compiler} on x86-64")
    monkeypatch.setenv("CXX", compiler)
    monkeypatch.setattr(cpu_build, "FLAGS", [*cpu_build.FLAGS, f"-march={target}"])
    cpu_build.plug_address.cache_clear()
    task, expected = one_case()
    assert_same_state(final_state(task), expected)
    task, expected = exploring_case()  # which has no vector lanes
    assert_same_state(final_state(task), expected)
