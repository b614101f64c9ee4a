"""The CPU kernel and generated plugs, cross-compiled for 64-bit Arm and run under QEMU, against scan on this machine.

`make test-arm` runs these. They take minutes, so the file's name keeps them out of `make test`.
"""

import os
import shutil

import pytest

import jaxq
from jaxq.stepsizes import by_visits, polynomial
from tests.engines.emulation import EmulatedArm
from tests.engines.harness import assert_engines_agree
from tests.engines.random_rules import random_rule
from tests.support import assert_close, awkward_mdp

NAMED = os.environ.get("ARM_CXX")
COMPILERS = [NAMED] if NAMED else ["aarch64-linux-gnu-g++", "aarch64-conda-linux-gnu-g++"]


@pytest.fixture(scope="module")
def arm(tmp_path_factory):
    compiler, qemu = next(filter(None, map(shutil.which, COMPILERS)), None), shutil.which("qemu-aarch64")
    lacking = [f"GCC for Arm ({' or '.join(COMPILERS)}; ARM_CXX names another)"] * (not compiler)
    lacking += ["QEMU's user mode (qemu-aarch64)"] * (not qemu)
    if lacking:
        pytest.exit(f"This machine lacks {' and '.join(lacking)}.", returncode=1)
    return EmulatedArm(compiler, qemu, tmp_path_factory.mktemp("arm"))


@pytest.fixture(autouse=True)
def fused_runs_on_arm(arm, monkeypatch):
    calls = arm.calls
    arm.stand_in(monkeypatch)
    yield
    assert arm.calls > calls


EPISODIC, GRID = awkward_mdp(0), jaxq.envs.gridworld_4x4()


def simulation(mdp, stepsizes, **options):
    """Its 13 runs go through the loops for 8, 4 and 1, and its steps fill more than a tile."""
    return lambda name: jaxq.simulate(mdp, stepsizes, 1203, 13, burn_in=0, engine=name, **options)


def replay(name):
    return jaxq.replay(jaxq.trajectory(jaxq.simulate(EPISODIC, 0.1, 1203)), 0.2, 0.9, burn_in=0, engine=name)


CASES = {
    "built in, one lane": replay,
    "built in, two lanes": simulation(GRID, [0.1, polynomial(0.6)]),
    "built in, four lanes": simulation(EPISODIC, [0.1, 0.2, 0.3, 0.4, by_visits(0.7)], test_function="sup_error"),
    "a plug, one lane": simulation(GRID, 0.1, behaviour=jaxq.behaviours.softmax(0.5), time_limit=9),
    "a plug, two lanes": simulation(EPISODIC, [0.1, by_visits(0.7)], rule=jaxq.rules.double_q()),
    "a plug, four lanes": simulation(EPISODIC, [0.1, 0.2, 0.4], rule=jaxq.rules.soft_q(0.5)),
}


@pytest.mark.parametrize("case", CASES)
def test_arm_agrees_with_scan(case):
    assert_close(CASES[case]("fused"), CASES[case]("scan"))


def test_float32_is_close_to_scan():
    stepsizes = [0.1, 0.2, 0.3, 0.4, 0.5]
    single, double = simulation(GRID, stepsizes, dtype="float32")("fused"), simulation(GRID, stepsizes)("scan")
    assert_close(single, double, tolerance=1e-4)
    assert (single.last != double.last).any()


def test_a_random_rule_agrees_with_scan():
    assert_engines_agree(*random_rule(100, columns=3, length=20), steps=3)
