"""The memory that a finished study holds on to."""

import gc
import mmap
import tempfile
import tracemalloc
import weakref

import numpy as np
import pytest

import jaxq
from jaxq.simulation.records import shelving
from tests.support import assert_same_bits, awkward_mdp

MDP = awkward_mdp(0)


def simulate(steps=50, runs=5):
    return jaxq.simulate(MDP, [0.1, 0.2], steps, runs, burn_in=10, at=[20])


def is_shelved(result):
    return isinstance(result._work["moment"].base, mmap.mmap)


def test_a_shelved_result_is_saved_and_extended_to_the_same_bits(monkeypatch, tmp_path):
    short, long = simulate(), simulate(80)
    monkeypatch.setattr(shelving, "FEWEST_BYTES", 1)
    result = simulate()
    assert is_shelved(result)
    assert not is_shelved(short)
    assert_same_bits(result, short)
    result.last[:] = 0
    result.save(tmp_path / "r.nc")
    for kept in (result, jaxq.load(tmp_path / "r.nc")):
        assert_same_bits(jaxq.extend(kept, 80), long)


@pytest.mark.parametrize("lacking", ["a folder", "room"])
def test_the_state_stays_in_memory_if_the_disk_will_not_do(lacking, monkeypatch, tmp_path):
    expected = simulate()
    monkeypatch.setattr(shelving, "FEWEST_BYTES", 1)
    if lacking == "room":
        monkeypatch.setattr(shelving, "DISK_SHARE", 0)
    else:
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    result = simulate()
    assert not is_shelved(result)
    assert_same_bits(result, expected)


def test_the_state_goes_with_its_result_and_does_not_wait_for_the_garbage_collector():
    gc.disable()
    try:
        state = weakref.ref(simulate()._work["moment"])
        assert state() is None
    finally:
        gc.enable()


def test_many_runs_take_little_more_memory_than_their_records(monkeypatch):
    monkeypatch.setattr(shelving, "FEWEST_BYTES", 2**20)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "2")
    arguments = jaxq.envs.gridworld_4x4(), [0.1, 0.2, 0.4], 10
    jaxq.simulate(*arguments)  # the first call imports modules
    tracemalloc.start()
    try:
        result = jaxq.simulate(*arguments, 16_384)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert np.isfinite(result.tail_average.values).all()
    assert peak < 1.4 * result.data.nbytes
