"""What schedulers, containers, shared file systems and a user's own JAX settings ask of a run."""

import errno
import fcntl
import os
import signal
import stat
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import psutil
import pytest

import jaxq
from jaxq.common.machine import usable_cores
from tests.interrupting import once_past
from tests.support import ENGINES, assert_same_bits, awkward_mdp, run_python

MDP = jaxq.envs.gridworld_1x3()


def study(**options):
    return jaxq.simulate(MDP, 0.1, 4000, 2, at=[100, 1500], **options)


@pytest.mark.parametrize("answer", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_checkpoint_needs_no_flock(monkeypatch, tmp_path, answer):
    def flock(*_):
        raise OSError(answer, os.strerror(answer))

    monkeypatch.setattr(fcntl, "flock", flock)
    (tmp_path / ".c.lock").write_text("1\nanother-host\n")  # as a killed job might leave it
    for _ in range(2):
        with pytest.warns(UserWarning, match="has no locks"):
            assert_same_bits(study(checkpoint=tmp_path / "c"), study())
    assert (np.load(tmp_path / "c")["reached"] == 4000).all()


def test_the_folder_is_synced_after_the_rename_if_it_can_be(monkeypatch, tmp_path):
    found = []

    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            found.append("c" in os.listdir(descriptor))  # noqa: PTH208
            raise OSError(errno.EINVAL, "not for folders")

    monkeypatch.setattr(os, "fsync", fsync)
    study(checkpoint=tmp_path / "c")
    assert set(found) == {True}


@pytest.fixture
def sigterm_in_the_first_call():
    def terminate():
        assert callable(signal.getsignal(signal.SIGTERM)), "SIGTERM would end the process at once"
        signal.raise_signal(signal.SIGTERM)

    before = signal.getsignal(signal.SIGTERM)
    with once_past(0, terminate):
        yield
    signal.signal(signal.SIGTERM, before)


def test_sigterm_saves_the_checkpoint_and_exits(sigterm_in_the_first_call, tmp_path):
    with pytest.raises(SystemExit, match="143"):
        study(checkpoint=tmp_path / "c", progress=True)
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    assert 0 < np.load(tmp_path / "c")["reached"].min() < 4000
    assert_same_bits(study(checkpoint=tmp_path / "c"), study())


def test_a_handler_of_ones_own_keeps_sigterm(sigterm_in_the_first_call, tmp_path):
    heard = []
    signal.signal(signal.SIGTERM, lambda number, _: heard.append(number))
    assert study(checkpoint=tmp_path / "c", progress=True).steps == 4000
    assert set(heard) == {signal.SIGTERM}


GB = 10**9
# Each leaves 0.3 GB.
GROUPS = {
    "SLURM, version 2": {
        "membership": "0::/slurm/job/step/task",
        "slurm/job/memory.max": GB,
        "slurm/job/memory.current": 9 * GB // 10,
        "slurm/job/memory.stat": f"anon 1\nactive_file {GB // 10}\ninactive_file {GB // 10}",
        "slurm/job/step/memory.max": GB // 2,
        "slurm/job/step/memory.current": 0,
        "slurm/job/step/task/memory.max": "max",
        "slurm/other/memory.max": 1,
    },
    "SLURM, version 1": {
        "membership": "4:memory:/slurm/job/step\n3:cpu,cpuacct:/slurm/job\n2:cpuset:/other\n0::/",
        "memory/slurm/job/memory.limit_in_bytes": GB,
        "memory/slurm/job/memory.usage_in_bytes": 9 * GB // 10,
        "memory/slurm/job/memory.stat": f"inactive_file 0\ntotal_inactive_file {GB // 5}",
        "memory/slurm/job/step/memory.limit_in_bytes": 2**63 - 4096,
    },
    "a container that sees only its own group": {
        "membership": "0::/docker/abc",
        "memory.max": 3 * GB // 10,
    },
}


@pytest.mark.parametrize(("layout", "free"), [*((layout, "0.3") for layout in GROUPS), ("no groups", "0.7")])
def test_the_tightest_memory_limit_binds(monkeypatch, layout, free):
    files, read_text = GROUPS.get(layout, {}), Path.read_text

    def as_on_that_machine(path, *arguments, **options):
        if not str(path).startswith(("/proc/self/cgroup", "/sys/fs/cgroup/")):
            return read_text(path, *arguments, **options)
        name = "membership" if path.name == "cgroup" else str(path.relative_to("/sys/fs/cgroup"))
        if name not in files:
            raise FileNotFoundError(path)
        return f"{files[name]}\n"

    monkeypatch.setattr(Path, "read_text", as_on_that_machine)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=0.7 * GB))
    with pytest.raises(MemoryError, match=f"and {free} GB is free"):
        jaxq.simulate(MDP, 0.1, 1000, 10**6, at=range(1, 1001))


def test_fewer_cores_are_used_on_request(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    assert usable_cores() == 1


IMPORTING = """
import os, jax
os.environ.pop("KMP_INIT_AT_FORK", None)  # inherited from this test's process, if that has loaded joblib
before = dict(os.environ)
from jaxq import *
print(set(before.items()) ^ set(os.environ.items()))
"""


@pytest.mark.slow
def test_importing_changes_no_environment_variable_beyond_those_of_jax():
    assert run_python(IMPORTING, LOKY_MAX_CPU_COUNT="1") == "set()\n"


SCHEDULE_ON_TWO_DEVICES = """
import jax, numpy as np
from jaxq.stepsizes.table import Stepsizes
def schedule(step):
    print(*(device.id for device in jax.numpy.zeros(1).devices()))
    return 0.1 + 0 * step
with jax.default_device(jax.devices()[1]):
    Stepsizes((schedule,), ["own"]).values(0, 4)
"""


@pytest.mark.slow
def test_a_schedule_is_evaluated_on_the_host():
    """A second CPU device stands in for the accelerator."""
    assert run_python(SCHEDULE_ON_TWO_DEVICES, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="2") == "0\n"


def simulated(engine):
    result = jaxq.simulate(
        awkward_mdp(0),
        [0.1, optax.cosine_decay_schedule(0.2, 30)],
        50,
        rule=jaxq.rules.double_q(),
        test_function=lambda q: q[0, 0] + (q[0, 0] > 0),
        engine=engine,
    )
    return jaxq.extend(result, 60).tail_average


def stepped():
    source = jaxq.sampler(MDP, jaxq.behaviours.epsilon_greedy(0.5))
    start = jaxq.init(source, record="tail_average", burn_in=5)
    end, _ = jax.lax.scan(lambda state, _: jaxq.step(source, state, 0.1), start, length=20)
    return jaxq.extrapolate(jnp.stack([end.read("tail_average"), end.q]), stepsizes=jnp.array([0.1, 0.2]))


CALLS = {
    **{engine: lambda engine=engine: simulated(engine) for engine in ENGINES},
    "pure": stepped,
    "theory": lambda: jaxq.theory.limit_covariance(MDP, rule=jaxq.rules.double_q()),
    "trajectory": lambda: jaxq.trajectory(study()).reward,
}


QUICK_CALLS = {
    "a stepsize law": lambda: jaxq.stepsizes.polynomial(0.6)(jnp.arange(3)),
    "extrapolate": lambda: jaxq.extrapolate(jnp.arange(2), stepsizes=[0.1, 0.2]),
}


@pytest.mark.parametrize("name", [*QUICK_CALLS, *(pytest.param(name, marks=pytest.mark.slow) for name in CALLS)])
def test_strict_promotion_changes_nothing(name):
    call = (QUICK_CALLS | CALLS)[name]
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        found = np.asarray(call())
        assert jax.config.jax_numpy_dtype_promotion == "strict"
    assert np.isfinite(found).any()
    np.testing.assert_array_equal(found, call())
