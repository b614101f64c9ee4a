"""The build and the make targets, on machines that a script on the path stands in for."""

import os
import shutil
import site
import subprocess
import sys
import zipfile

import pytest

import jaxq
from tests.support import ROOT


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def make(folder, cards, *arguments):
    script(folder / "nvidia-smi", f"printf '{cards}\\n'")
    environment = {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}
    line = ["make", f"VENV={folder / 'venv'}", f"PYTHON={sys.executable}", *arguments]
    return subprocess.run(line, cwd=ROOT, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("cards", "pins"),
    [
        ("580.65.06, 9.0", "cuda13"),
        ("590.48.01, 12.0\\n590.48.01, 7.5", "cuda13"),
        ("575.57.08, 9.0", "cuda12"),
        ("580.65.06, 8.0\\n580.65.06, 7.0", "cuda12"),
        ("470.256.02, 7.0", "dev"),
        ("No devices were found", "dev"),
    ],
)
def test_make_chooses_cuda_by_the_driver_and_the_cards(tmp_path, cards, pins):
    assert f"-r requirements/{pins}.txt" in make(tmp_path, cards, "--dry-run", "test").stdout


@pytest.mark.parametrize(("cards", "lack"), [("No devices were found", "an NVIDIA GPU"), ("470.1", "driver 525")])
def test_make_test_gpu_names_what_it_lacks(tmp_path, cards, lack):
    done = make(tmp_path, cards, "test-gpu")
    assert done.returncode != 0
    assert lack in done.stderr


def test_the_packages_that_a_python_lacks_are_named():
    done = subprocess.run([sys.executable, "-IS", ROOT / "tests/gpu/needs.py", "packages"], capture_output=True)
    assert done.returncode == 1
    assert b"cuda.core, filelock, jax," in done.stderr


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """One whose compiler fails, which is quick to build."""
    if not shutil.which("cmake"):
        pytest.skip("needs CMake")
    folder = tmp_path_factory.mktemp("wheel")
    compiler = script(folder / "cxx", 'case "$*" in *engines/native*) exit 1;; esac\nexec c++ "$@"')
    build = "import sys, scikit_build_core.build as b; b.build_wheel(sys.argv[1])"
    subprocess.run([sys.executable, "-c", build, folder], cwd=ROOT, env=os.environ | {"CXX": str(compiler)}, check=True)
    with zipfile.ZipFile(folder / f"jaxq-{jaxq.__version__}-py3-none-any.whl") as opened:
        yield opened


@pytest.mark.slow
def test_a_compiler_that_fails_still_gives_a_wheel(wheel):
    assert "jaxq/engines/scan.py" in wheel.namelist()
    assert "_jaxq_native.so" not in wheel.namelist()


@pytest.mark.slow
def test_a_wheel_holds_the_experiments_inside_the_package(wheel):
    assert {name.partition("/")[0] for name in wheel.namelist()} == {"jaxq", f"jaxq-{jaxq.__version__}.dist-info"}
    files = {f"jaxq/experiments/{path.name}" for path in (ROOT / "experiments").glob("*.*")}
    assert {name for name in wheel.namelist() if "experiments" in name} == files


@pytest.mark.slow
@pytest.mark.parametrize("source", ["clone", "wheel"])
def test_a_users_own_experiments_are_not_taken_for_ours(source, wheel, tmp_path):
    (tmp_path / "experiments").mkdir()
    (tmp_path / "experiments" / "__init__.py").write_text("raise SystemExit('These are not the experiments of jaxq.')")
    wheel.extractall(tmp_path / "installed")
    path = [str(ROOT if source == "clone" else tmp_path / "installed"), *site.getsitepackages()]
    line = [sys.executable, "-S", "-m", "jaxq", "reproduce", "--help"]  # -S passes over the editable install
    done = subprocess.run(line, cwd=tmp_path, env={"PYTHONPATH": os.pathsep.join(path)}, capture_output=True, text=True)
    assert "cliff_walking" in done.stdout, done.stderr
