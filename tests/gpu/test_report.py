"""`make gpu-report`, rehearsed on the stand-in."""

import getpass
import os
import re
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

from tests.gpu import report, trials
from tests.gpu.cases import SOURCES
from tests.support import ROOT

rehearsal = pytest.mark.stand_in


def run_report(folder, *options, lacking=(), **variables):
    """Its exit status, the verdicts in its file, and that file's text."""
    for module in lacking:
        (folder / f"{module}.py").write_text(f"raise ModuleNotFoundError('No module named {module}', name='{module}')")
    variables["PYTHONPATH"] = os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", "")])
    command = [sys.executable, ROOT / "tests/gpu/report.py", "--output", folder / "report.md", *options]
    status = subprocess.run(command, env=os.environ | variables, cwd=folder).returncode
    text = (folder / "report.md").read_text()
    assert not any(str(private) in text for private in (ROOT, folder, sys.prefix, f"{Path.home()}/"))
    return status, dict(re.findall(r"^\| (.+?) \| (.+?) \| \d", text, re.MULTILINE)), text


@rehearsal
@pytest.mark.thorough
def test_all_of_it_passes_with_few_packages(tmp_path):
    lacking = "h5netcdf", "gymnasium", "ipykernel", "numba", "rlax", "openpyxl"
    limits = "--seconds", "3000", "--trial-seconds", "300"  # the stand-in is far slower than a card
    status, verdicts, text = run_report(tmp_path, "--runs", "40", *limits, lacking=lacking)
    assert (status, set(verdicts.values()), len(verdicts)) == (
        0,
        {"passed"},
        2 + len(SOURCES) + len(trials.ON_SCAN) + 4,
    ), text
    assert len(re.findall(r"^\| time .*Stand-in H100: [\d.,]+ million", text, re.MULTILINE)) == 3


@rehearsal
@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "verdict", "shown"),
    [
        ("crash", "CRASHED (Segmentation fault)", "in require_agreement"),
        pytest.param("hang", "TIMED OUT", "in require_agreement", marks=pytest.mark.thorough),
        pytest.param("idle", "FAILED", "disagreed with the scan engine", marks=pytest.mark.thorough),
    ],
)
def test_it_goes_on_after_a_fault(fault, verdict, shown, tmp_path):
    options = "--runs", "2", "--only", "fused, chain|CPU", "--trial-seconds", "45" if fault == "hang" else "300"
    status, verdicts, text = run_report(tmp_path, *options, STAND_IN_FAULT=fault)
    assert (status, verdicts) == (1, {"check fused, chain": verdict, "time fused on the CPU, 2 runs": "passed"})
    assert shown in text


@pytest.mark.slow
def test_a_package_that_is_missing_is_named(tmp_path):
    status, verdicts, text = run_report(tmp_path, "--only", "build", lacking=["jax", "scikit_build_core"])
    assert (status, verdicts) == (1, {"import": "FAILED", "build": "FAILED"})
    assert "No module named jax" in text and "No module named scikit_build_core" in text


@pytest.mark.slow
@pytest.mark.thorough
@pytest.mark.skipif(jax.default_backend() != "cpu", reason="needs a machine with no GPU")
def test_with_no_gpu_nothing_passes_for_a_result_of_one(tmp_path):
    verdicts = run_report(tmp_path, "--runs", "2", "--only", "fused, chain|time (fused,|textbook)")[1]
    assert list(verdicts.values()) == ["FAILED"] * 3


def test_nothing_private_is_kept(monkeypatch):
    monkeypatch.setenv("JAX_SERVICE_TOKEN", "hunter2-abc")
    monkeypatch.setattr(getpass, "getuser", lambda: "alice")
    monkeypatch.setattr(report.socket, "gethostname", lambda: "node7")
    text = (
        f"JAX_SERVICE_TOKEN=hunter2-abc, JAX_CACHE=gs://bucket/a, XLA_FLAGS=--xla_dump_to=/data/merger "
        f'"{ROOT}/jaxq/a.py" '
        "-I/opt/acme/include /opt/acme/libcuda.so.1: alice@node7 at 10.0.0.7:1234, 3/4 done"
    )
    assert report.without_private(text) == (
        'JAX_SERVICE_TOKEN=<hidden>, JAX_CACHE=<address> XLA_FLAGS=--xla_dump_to=…/ "jaxq/a.py" '
        "-I…/ …/libcuda.so.1: <hidden>@<hidden> at <address>, 3/4 done"
    )


@pytest.mark.slow
@pytest.mark.thorough
def test_the_textbook_does_the_same_work():
    """The mean over the table, for each stepsize, within five standard errors."""
    with jax.default_device(jax.devices("cpu")[0]):
        theirs = trials.textbook(400, 1000)().mean((2, 3))
    ours = trials.in_jaxq("auto", 400, 1000).tail_average.values.mean((2, 3))
    error = np.sqrt((theirs.var(0) + ours.var(0)) / 400)
    assert (abs(theirs.mean(0) - ours.mean(0)) < 5 * error).all()
