import errno
import json
import os
import signal
from functools import partial

import numpy as np
import pytest
from filelock import FileLock

import jaxq
from tests.interrupting import stopped
from tests.support import ENGINES, EVERYTHING, ROOT, assert_same_bits, awkward_mdp, start_python

STEPSIZES = [0.1, jaxq.stepsizes.polynomial(0.6), jaxq.stepsizes.by_visits(0.8)]
WEIGHTS = awkward_mdp(0).available * np.array([1, 2, 3])
LEANING = WEIGHTS / WEIGHTS.sum(1, keepdims=True)


def study(**changes):
    options = {"steps": 4000, "runs": 11, "at": [100, 1500, 3000], "record": EVERYTHING, "test_function": "sup_error"}
    return jaxq.simulate(**{"mdp": awkward_mdp(0), "stepsizes": STEPSIZES} | options | changes)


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
@pytest.mark.parametrize(
    ("engine", "runs", "share"), [("fused", 11, 0.3), ("scan", 4000, 0.6)], ids=["in the first wave", "in the second"]
)
def test_ctrl_c_keeps_the_work(tmp_path, reduce, engine, runs, share):
    call = partial(study, steps=40, runs=runs, at=[15, 30], reduce=reduce, engine=engine)
    stop, whole = stopped(share, call, checkpoint=tmp_path / "c"), call()
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert (stop.result.steps < 40) == (share < 0.5)
    if share > 0.5 and not reduce:
        assert stop.result.data.identical(whole.data.sel(run=stop.result.data.run))
    stop.result.save(tmp_path / "part.nc")
    assert_same_bits(jaxq.extend(jaxq.load(tmp_path / "part.nc"), 40, runs), whole)
    assert_same_bits(call(checkpoint=tmp_path / "c"), whole)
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
    stopped(0.1, study, checkpoint=(path := tmp_path / "c"))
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
import itertools, os, signal, stat, sys, time
from tests.interrupting import on_progress
from tests.simulation.test_long_runs import study
hours, syncs, clock = [], itertools.count(1), time.perf_counter

def sync_or_die(descriptor):
    if next(syncs) == int(sys.argv[2]):
        if stat.S_ISREG((about := os.fstat(descriptor)).st_mode):
            os.ftruncate(descriptor, about.st_size // 2)  # as if the rest was yet to be written
        signal.raise_signal(signal.SIGKILL)

os.fsync, time.perf_counter = sync_or_die, lambda: clock() + 3600 * len(hours)
with on_progress(lambda bar, count: hours.append(count)):  # so a save is always due
    study(checkpoint=sys.argv[1], progress=True)
"""


@pytest.mark.slow
def test_kills_in_the_middle_of_saving_change_no_bit(tmp_path):
    """A save syncs its file, renames it, and syncs the folder. So odd syncs come before a rename, and even after."""
    path, reached = tmp_path / "c", []
    for fatal_sync in (5, 4, 3):
        process = start_python(VICTIM, path, fatal_sync)
        errors = process.communicate(timeout=600)[1]
        assert process.returncode == -signal.SIGKILL, errors
        reached.append(np.load(path)["reached"].min())
    assert 0 < reached[0] < reached[1] < reached[2] < 4000
    assert_same_bits(study(checkpoint=path), study())
