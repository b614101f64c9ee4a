import errno
import json
import os
import signal
import time

import numpy as np
import pytest
from filelock import FileLock

import jaxq
from jaxq.engines.engine import Engine
from jaxq.simulation.running import driver
from tests.support import ENGINES, EVERYTHING, ROOT, assert_same_bits, awkward_mdp, run_python, start_python

STEPSIZES = [0.1, jaxq.stepsizes.polynomial(0.6), jaxq.stepsizes.by_visits(0.8)]
WEIGHTS = awkward_mdp(0).available * np.array([1, 2, 3])
LEANING = WEIGHTS / WEIGHTS.sum(1, keepdims=True)


def study(**changes):
    options = {"steps": 4000, "runs": 11, "at": [100, 1500, 3000], "record": EVERYTHING, "test_function": "sup_error"}
    return jaxq.simulate(**{"mdp": awkward_mdp(0), "stepsizes": STEPSIZES} | options | changes)


def interrupted(monkeypatch, call, **changes):
    advance, calls = Engine.advance, []

    def counting(*arguments, **keywords):
        calls.append(None)
        if len(calls) == call:
            os.kill(os.getpid(), signal.SIGINT)
        return advance(*arguments, **keywords)

    with monkeypatch.context() as patch, pytest.raises(jaxq.Interrupted) as caught:
        patch.setattr(Engine, "advance", counting)
        study(**changes)
    return caught.value


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_extending_ends_on_the_same_bits(engine):
    short = study(steps=3000, runs=4, burn_in=2000, engine=engine)
    before = short.data.copy(deep=True)
    assert_same_bits(jaxq.extend(short, steps=4000, runs=11), study(engine=engine))
    assert short.data.identical(before)


def test_extending_a_reduced_result():
    assert_same_bits(jaxq.extend(study(runs=4, reduce=True), runs=11), study(reduce=True))
    assert_same_bits(jaxq.extend(study(steps=3000, burn_in=2000, reduce=True), steps=4000), study(reduce=True))
    with pytest.raises(ValueError, match="new total"):
        jaxq.extend(study(), steps=10)


@pytest.mark.slow
@pytest.mark.parametrize("reduce", [False, True])
@pytest.mark.parametrize("call", [3, 9])
def test_ctrl_c_keeps_the_work(monkeypatch, tmp_path, reduce, call):
    monkeypatch.setattr(driver, "CPU_WAVE_BYTES", 1)
    stop, whole = interrupted(monkeypatch, call, reduce=reduce, checkpoint=tmp_path / "c"), study(reduce=reduce)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert (stop.result.steps < 4000) == (call == 3)
    stop.result.save(tmp_path / "part.nc")
    assert_same_bits(jaxq.extend(jaxq.load(tmp_path / "part.nc"), 4000, 11), whole)
    assert_same_bits(study(reduce=reduce, checkpoint=tmp_path / "c"), whole)
    assert_same_bits(stop.resume(), whole)


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"seed": 1}, r"seed \(was 0\)"),
        ({"steps": 5000}, "steps"),
        ({"q0": 1}, "q0"),
        ({"runs": 12}, "runs"),
        ({"engine": "scan"}, "engine"),
        ({"mdp": awkward_mdp(1)}, "problem"),
        ({"stepsizes": [0.2, *STEPSIZES[1:]]}, "stepsizes"),
        ({"rule": jaxq.rules.double_q()}, "rule"),
        ({"mdp": awkward_mdp(0, gamma=0.8)}, r"gamma \(was 0.9\)"),
        ({"behaviour": LEANING}, "behaviour"),
        ({"burn_in": 10}, "burn_in"),
        ({"target": 0}, "target"),
        ({"at": [100]}, "at"),
        ({"record": "last"}, "record"),
        ({"record": [*EVERYTHING, {"top": lambda q: q.max()}]}, "state_functions"),
        ({"sampling": "synchronous", "engine": "scan"}, "sampling"),
        ({"reduce": True}, "reduce"),
    ],
)
def test_a_checkpoint_of_other_arguments_is_refused_and_kept(tmp_path, changes, named):
    study(checkpoint=(path := tmp_path / "c"))
    before = path.read_bytes()
    with pytest.raises(ValueError, match=f"other arguments.*{named}"):
        study(checkpoint=path, **changes)
    assert path.read_bytes() == before


@pytest.mark.slow
def test_a_changed_function_is_noticed(tmp_path):
    study(checkpoint=tmp_path / "c", stepsizes=lambda k: 0.1 + 0 * k, test_function=lambda q: q.max())
    with pytest.raises(ValueError, match=r"stepsizes.*test_function"):
        study(checkpoint=tmp_path / "c", stepsizes=lambda k: 0.1 + k / 1e5, test_function=lambda q: 2 * q.max())


def test_a_damaged_newer_or_busy_checkpoint_is_refused_and_kept(tmp_path):
    study(checkpoint=(path := tmp_path / "c.npz"))
    whole, arrays = path.read_bytes(), dict(np.load(path))
    with FileLock(tmp_path / ".c.npz.lock"), pytest.raises(ValueError, match="in use"):
        study(checkpoint=path)
    middle = len(whole) // 2
    for content in (
        b"",
        b"my notes",
        whole[:middle],
        whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :],
    ):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="damaged"):
            study(checkpoint=path)
        assert path.read_bytes() == content
    np.savez(path, **arrays | {"header": json.dumps({"format": "jaxq checkpoint", "version": 99})})
    with pytest.raises(ValueError, match="Upgrade"):
        study(checkpoint=path)
    np.savez(path, **arrays | {"position": arrays["position"] + 10**6, "reached": arrays["reached"] - 1})
    with pytest.raises(ValueError, match="not a state"):
        study(checkpoint=path)


def test_a_full_disk_loses_nothing_saved(monkeypatch, tmp_path):
    interrupted(monkeypatch, 3, checkpoint=(path := tmp_path / "c"))
    before = path.read_bytes()

    def full(descriptor):
        raise OSError(errno.ENOSPC, "full")

    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="No space left"):
        patch.setattr(os, "fsync", full)
        assert_same_bits(study(checkpoint=path), study())
    assert path.read_bytes() == before
    assert sorted(file.name for file in tmp_path.iterdir() if "lock" not in file.name) == ["c"]


def test_a_version_1_checkpoint_carries_on(tmp_path):
    (path := tmp_path / "c").write_bytes((ROOT / "tests/stored/checkpoint-1.npz").read_bytes())
    assert 0 < np.load(path)["reached"].max() < 4000
    np.testing.assert_allclose(
        study(mdp=jaxq.envs.gridworld_1x3(), test_function=None, checkpoint=path).tail_average,
        study(mdp=jaxq.envs.gridworld_1x3()).tail_average,
        atol=1e-10,
    )


VICTIM = """
import sys, jaxq
from jaxq.simulation.stored import checkpoints as checkpoint
from jaxq.simulation.running import driver
if "--save-always" in sys.argv:  # so that many kills land inside a save
    checkpoint.SECONDS_BETWEEN = checkpoint.WORK_PER_SAVE = 0
    driver.CALL_SECONDS = 0.004
arguments = jaxq.envs.frozen_lake(["SFS", "FHG"]), [0.1, jaxq.stepsizes.polynomial(0.6)]
jaxq.simulate(*arguments, 10, 16)
print("ready", flush=True)
result = jaxq.simulate(*arguments, 3 * 10**7, 16, at=[10**5, 10**6], checkpoint=sys.argv[1] or None)
print(result.data.to_dataarray().values.tobytes().hex())
"""


@pytest.mark.slow
def test_kills_at_random_moments_change_no_bit(tmp_path):
    path, reached = tmp_path / "c", set()
    for delay in np.random.default_rng(0).uniform(0.03, 0.1, 10):
        process = start_python(VICTIM, path, "--save-always")
        assert process.stdout.readline() == "ready\n"
        time.sleep(delay)
        process.kill()
        assert "Error" not in process.communicate()[1]
        reached.add(int(np.load(path)["reached"].sum()) if path.exists() else 0)
    assert len(reached) > 3
    assert run_python(VICTIM, path) == run_python(VICTIM, "")
