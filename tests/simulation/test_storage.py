import errno
import os
from functools import partial

import h5netcdf
import numpy as np
import optax
import pandas as pd
import pytest
import xarray as xr

import jaxq
from tests.interrupting import skipping_to
from tests.support import EVERYTHING, ROOT, assert_close, assert_same_bits, awkward_mdp

LINE = jaxq.envs.gridworld_1x3()
WORDS = jaxq.MDP.from_arrays(
    np.full((2, 3, 2), 0.5), np.eye(2, 3), 0.9, states=["=1+1", "größer"], actions=["007", "NA", "$x$"]
)
MIXED = [0.1, jaxq.stepsizes.polynomial(0.6), jaxq.stepsizes.by_visits()]
CASES = {
    "plain": lambda: jaxq.simulate(LINE, [0.1, 0.2], 100, 2, seed=2**64 - 1),
    "everything": lambda: jaxq.simulate(
        awkward_mdp(0), MIXED, 100, 2, at=[5, 80], record=EVERYTHING, test_function="sup_error"
    ),
    "words": lambda: jaxq.simulate(WORDS, {"slow": 0.1}, 100, behaviour=[0.2, 0.3, 0.5]),
    "reduced": lambda: jaxq.simulate(jaxq.envs.frozen_lake(), 0.1, 100, 5, at=[50], reduce=True),
    "linear": lambda: jaxq.simulate(LINE, 0.1, 100, rule=jaxq.rules.linear(jaxq.envs.random_features(LINE, 3))),
    "double": lambda: jaxq.simulate(LINE, 0.1, 100, rule=jaxq.rules.double_q()),
    "synchronous": lambda: jaxq.simulate(LINE, 0.1, 100, sampling="synchronous"),
    "sweeps": lambda: jaxq.simulate(LINE, MIXED, 100, [7, 3], rule=jaxq.rules.double_q(), sampling="synchronous"),
    "replay": lambda: jaxq.replay(jaxq.trajectory(jaxq.simulate(WORDS, 0.1, 300)), 0.1, 0.9, steps=100),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_a_result_comes_back_whole_and_runs_on(case, tmp_path):
    result = CASES[case]()
    result.save(tmp_path / "r.nc")
    loaded = jaxq.load(tmp_path / "r.nc")
    assert_same_bits(loaded, result)
    assert repr(loaded) == repr(result)
    assert_same_bits(jaxq.extend(loaded, 200), jaxq.extend(result, 200))
    with xr.open_dataset(tmp_path / "r.nc") as plain:
        np.testing.assert_array_equal(plain["last"], result.last)
        assert (plain.seed, plain.engine, plain.format_version) == (result.seed, result.engine, 3)
        assert plain.jax_version


def test_step_counts_past_32_bits_survive(tmp_path):
    result, _ = skipping_to(2**40, partial(jaxq.simulate, LINE, 0.1, 2**40 + 1), tmp_path / "c.npz")
    result.save(tmp_path / "r.nc")
    loaded = jaxq.load(tmp_path / "r.nc")
    assert (loaded.steps, loaded.burn_in) == (2**40 + 1, 2**39)


@pytest.mark.slow
def test_own_code_is_not_stored_and_is_asked_for(tmp_path):
    own = {
        "stepsizes": [optax.cosine_decay_schedule(0.5, 500)],
        "rule": jaxq.rules.linear(jaxq.envs.random_features(LINE, 3), optax.adam(1.0)),
        "test_function": lambda theta: theta.sum(),
    }
    result = jaxq.simulate(LINE, steps=100, **own)
    result.save(tmp_path / "r.nc")
    jaxq.load(tmp_path / "r.nc").save(tmp_path / "r.nc")
    loaded = jaxq.load(tmp_path / "r.nc")
    assert_same_bits(jaxq.extend(loaded, 200, **own), jaxq.extend(result, 200))
    assert_same_bits(jaxq.rerun(loaded, **own), result)
    for call in (lambda: jaxq.extend(loaded, 200), lambda: jaxq.rerun(loaded)):
        with pytest.raises(ValueError, match="pass the same stepsizes="):
            call()
    with pytest.raises(ValueError, match="not what this result was made with"):
        jaxq.extend(loaded, 200, **own | {"stepsizes": [optax.cosine_decay_schedule(0.5, 400)]})


def test_a_version_1_file_opens_and_runs_on():
    stored = jaxq.load(ROOT / "tests/stored/result-1.nc")
    fresh = jaxq.simulate(
        jaxq.envs.frozen_lake(["SF", "HG"]), MIXED, 1000, 2, 2**40, at=[100], test_function="sup_error"
    )
    assert_close(stored, fresh)
    assert_close(jaxq.extend(stored, 2000), jaxq.extend(fresh, 2000))


def test_damaged_and_newer_files_are_named(tmp_path):
    result, path = CASES["plain"](), tmp_path / "r.nc"
    result.save(path)
    whole = path.read_bytes()
    value = result.tail_average.values.tobytes()[:8]
    for content in (b"", b"s,a,r\n", whole[: len(whole) // 2], whole.replace(value, bytes(8))):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="damaged"):
            jaxq.load(path)
    path.write_bytes(whole)
    with h5netcdf.File(path, "r+") as file:
        file.attrs["format_version"] = newer = file.attrs["format_version"] + 1
    with pytest.raises(ValueError, match=rf"version {newer}.*Upgrade"):
        jaxq.load(path)


def test_a_full_disk_leaves_the_old_file(tmp_path, monkeypatch):
    CASES["plain"]().save(path := tmp_path / "r.nc")
    before = path.read_bytes()

    def full(descriptor):
        raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space left"):
        CASES["words"]().save(path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_tidy_tables_keep_labels_as_text(tmp_path):
    result = jaxq.simulate(WORDS, [0.1, 0.2], 100, 2, at=[10, 20])
    frame = result.to_dataframe().set_index(["run", "stepsize", "state", "action"])
    assert frame.loc[(1, 0.2, "größer", "NA"), "last"] == result.last[1, 1, 1, 1]
    assert len(result.to_dataframe(at=True)) == 2 * len(frame)
    result.to_csv(tmp_path / "r.csv")
    assert set(pd.read_csv(tmp_path / "r.csv").state) == {"'=1+1", "größer"}
