import shlex
import sys
import warnings

import pytest

import jaxq
from jaxq.cli import main


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Runs a command line in a folder with log.csv and model.csv. It returns the status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    jaxq.trajectory(jaxq.simulate(jaxq.envs.gridworld_1x3(), 0.1, 20_000)).save("log.csv")
    (tmp_path / "model.csv").write_text(
        "s,a,sp,p,Profit\nnew,run,worn,1,1\nworn,fix,new,0.5,-1\nworn,fix,worn,0.5,-1\n"
    )

    def run(line):
        monkeypatch.setattr(sys, "argv", ["jaxq", *shlex.split(line)])
        with warnings.catch_warnings(), pytest.raises(SystemExit) as stop:
            warnings.simplefilter("default")
            main()
        return stop.value.code or 0, *capsys.readouterr()

    return run


@pytest.fixture
def refusal(command):
    """Runs a command line that must fail with one line and no output, and returns that line."""

    def run(line):
        status, out, errors = command(line)
        assert (status != 0, out, errors.count("\n")) == (True, "", 1), errors
        return errors

    return run
