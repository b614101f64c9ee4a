import sys
from pathlib import Path

import numpy as np
import pytest

import jaxq


@pytest.fixture
def no_work(command, monkeypatch):
    for name in ("simulate", "replay", "estimate", "load"):
        monkeypatch.setattr(jaxq, name, lambda *_, **__: pytest.fail("The work started."))


@pytest.mark.parametrize(
    "line",
    [
        "estimate log.csv --gamma 0.9 -o log.csv",
        "estimate log.csv --gamma 0.9 -o folder/../log.csv",
        "replay log.csv --gamma 0.9 -o symbolic.csv",
        "replay symbolic.csv --gamma 0.9 -o hard.csv",
        "simulate model.csv --gamma 0.9 --column reward=Profit -o model.csv",
        "simulate model.npz --gamma 0.9 --checkpoint model.npz",
        "simulate gridworld_1x3 -o new.nc --checkpoint folder/../new.nc",
        "plot result.png",
    ],
)
def test_no_file_plays_two_parts(refusal, no_work, line):
    Path("folder").mkdir()
    Path("symbolic.csv").symlink_to("log.csv")
    Path("hard.csv").hardlink_to("log.csv")
    np.savez("model.npz", P=[[[1]]], R=[1])
    assert "is the same file as" in refusal(line)


@pytest.mark.skipif(sys.platform != "linux", reason="no user can create a file in Linux's /proc")
@pytest.mark.parametrize(
    "line",
    [
        "simulate gridworld_1x3 -o /proc/r.nc",
        "simulate gridworld_1x3 --checkpoint /proc/c.npz",
        "replay log.csv --gamma 0.9 -o link.csv",
        "estimate log.csv --gamma 0.9 -o /proc/r.csv",
        f"estimate log.csv --gamma 0.9 -o {'r' * 250}.csv",
        "plot r.nc -o /proc/r.png",
        "reproduce -o /proc",
    ],
    ids=lambda line: line[:50],
)
def test_a_place_that_cannot_be_written_is_refused_before_the_work(refusal, no_work, line):
    Path("link.csv").symlink_to("/proc/r.csv")
    assert "Cannot write" in refusal(line)
    assert sorted(path.name for path in Path().iterdir()) == ["link.csv", "log.csv", "model.csv"]
