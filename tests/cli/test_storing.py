"""A full disk does not cost the finished run, and no printed mean leaves a run out."""

import errno
import json
import re
import tempfile
from pathlib import Path

import pandas as pd
import pytest

import jaxq


@pytest.fixture
def fill(monkeypatch, tmp_path):
    """Makes the folders home, temporary and results, and lets writes fail in those that it is given."""
    for name in ("home", "temporary", "results"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    replace = Path.replace

    def fill(*names):
        def failing(written, target):
            if any(target.is_relative_to(tmp_path / name) for name in names):
                raise OSError(errno.ENOSPC, "full")
            return replace(written, target)

        monkeypatch.setattr(Path, "replace", failing)

    return fill


@pytest.mark.parametrize(("full", "kept_in"), [(["results"], "home"), (["results", "home"], "temporary")])
def test_the_run_is_kept_elsewhere(command, fill, tmp_path, full, kept_in):
    fill(*full)
    status, out, errors = command("simulate gridworld_1x3 -a 0.1 --steps 100 -o results/r.nc")
    kept = Path(re.search(r"No space left.*kept in (\S+) instead", errors)[1])
    assert (status, kept.parent.parent.name, "Stored in" in out) == (1, kept_in, False)
    assert jaxq.load(kept).data.identical(jaxq.simulate(jaxq.envs.gridworld_1x3(), 0.1, 100).data)
    assert not any(any((tmp_path / name).iterdir()) for name in full)


def test_so_is_a_replay_as_csv(command, fill):
    fill("results")
    errors = command("replay log.csv --gamma 0.9 -a 0.1 -o results/r.csv")[2]
    assert len(pd.read_csv(re.search(r"kept in (\S+) instead", errors)[1]).tail_average.dropna()) == 6


def test_with_no_room_anywhere_the_means_are_still_printed(command, fill):
    fill(".")
    status, out, errors = command("simulate gridworld_1x3 -a 0.1 --steps 100 -o results/r.nc --json")
    assert (status, json.loads(out)["steps"], "cannot take it either" in errors) == (1, 100, True)


def test_an_episode_that_some_run_has_not_ended_has_no_mean(command):
    line = "simulate random_walk -a 0.1 --steps 12 --runs 40 --episodes 1"
    assert json.loads(command(f"{line} --json")[1])["episode_length"] == [[None]]
    assert command(line)[1].split()[-4:] == ["0.1", "-", "-", "0"]


def test_a_stepsize_at_which_some_runs_diverge_has_no_mean(command):
    line = "simulate gridworld_1x3 -a 0.01,1 --steps 10 --runs 40 --diverged-above 15 -o r.nc"
    means = json.loads(command(f"{line} --json")[1])["tail_average"]
    assert 0 < jaxq.load("r.nc").diverged.sum() < 40
    assert (means[0][0][0] is None, means[1][0][0] is None) == (False, True)
    assert command(line)[1].splitlines()[-2].endswith(" -")
