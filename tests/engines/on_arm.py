"""The CPU kernel and generated plugs, cross-compiled for 64-bit Arm and run under QEMU, against scan on this machine.

`make test-arm` runs these. They take minutes, so the file's name keeps them out of `make test`.
"""

import os
import shlex
import shutil
import subprocess
from functools import partial

import numpy as np
import pytest

import jaxq
from jaxq.engines import cpu, cpu_build, engine, q_learning_plug
from jaxq.engines.builds import HEADERS
from jaxq.stepsizes import by_visits, polynomial
from tests.engines.emulation import HERE, run_program
from tests.engines.harness import assert_engines_agree
from tests.engines.random_rules import random_rule
from tests.support import assert_close, awkward_mdp

NAMED = os.environ.get("ARM_CXX")
COMPILERS = [NAMED] if NAMED else ["aarch64-linux-gnu-g++", "aarch64-conda-linux-gnu-g++"]
KERNEL_FLAGS = [  # as in CMakeLists.txt
    *("-std=c++17", "-O3", "-fPIC", "-ffp-contract=off", "-w"),
    *("-DJAXQ_KERNEL=kernel_baseline", "-DJAXQ_FILL_BITS=fill_bits_baseline"),
]
PLUG_FLAGS = [flag for flag in cpu_build.FLAGS if flag not in cpu_build.PROCESSOR] + ["-fno-tree-ter"]
BUILT_IN = 2**40  # in place of the address of the wheel's plug


class EmulatedArm:
    """Takes the calls that XLA would make to the native library."""

    def __init__(self, compiler, qemu, folder):
        self.compiler, self.qemu, self.folder = compiler, qemu, folder
        self.sources, self.calls = [], 0
        self.compile(*KERNEL_FLAGS, "-c", HEADERS / "cpu_kernel.cc", HEADERS / "cpu_bits.cc", HERE / "arm_handler.cc")
        self.link("built_in")

    def compile(self, *arguments):
        subprocess.run([self.compiler, f"-I{HEADERS}", *arguments], cwd=self.folder, check=True)

    def link(self, name, *plug):
        program, launcher = self.folder / f"{name}.arm", self.folder / name
        self.compile(*plug, "cpu_kernel.o", "cpu_bits.o", "arm_handler.o", "-static", "-o", program)
        launcher.write_text(f'#!/bin/sh\nexec {shlex.join([self.qemu, str(program)])} "$@"\n')
        launcher.chmod(0o755)

    def plug_address(self, source, command):
        self.sources.append(source)
        return self.sources.index(source)

    def plug_program(self, address):
        name = f"plug{address}"
        if not (self.folder / name).exists():
            (self.folder / f"{name}.cc").write_text(self.sources[address])
            self.link(name, *PLUG_FLAGS, f"{name}.cc")
        return name

    def advance(self, target, arguments, state, *, restarts, walks, rows):
        self.calls += 1
        rates, _, (address, _, draws_lone_runs) = map(np.asarray, arguments[4:7])
        name = "built_in" if address == BUILT_IN else self.plug_program(int(address))
        numbers = [*rates.shape[1:], len(state), *map(int, (restarts, walks, draws_lone_runs))]
        return run_program(self.folder / name, numbers, [*arguments, *state])[len(arguments) :]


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
    program_for, calls = engine.program_for, arm.calls

    def uncompiled(kernel, options, *arguments):
        return partial(kernel, options) if kernel is cpu.advance else program_for(kernel, options, *arguments)

    monkeypatch.setattr(engine, "program_for", uncompiled)
    monkeypatch.setattr(q_learning_plug, "wheel_plug", lambda name: BUILT_IN)
    monkeypatch.setattr(cpu, "call_in_place", arm.advance)
    monkeypatch.setattr(cpu, "plug_address", arm.plug_address)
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
