"""The build and the make targets, on machines that a script on the path stands in for."""

import os
import shutil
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
    done = subprocess.run([sys.executable, "-IS", ROOT / "tests/engines/gpu_needs.py", "packages"], capture_output=True)
    assert done.returncode == 1
    assert b"cuda.core, filelock, jax," in done.stderr


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")
def test_a_compiler_that_fails_still_gives_a_wheel(tmp_path):
    compiler = script(tmp_path / "cxx", 'case "$*" in *engines/native*) exit 1;; esac\nexec c++ "$@"')
    build = "import sys, scikit_build_core.build as b; b.build_wheel(sys.argv[1])"
    subprocess.run(
        [sys.executable, "-c", build, tmp_path], cwd=ROOT, env=os.environ | {"CXX": str(compiler)}, check=True
    )
    with zipfile.ZipFile(tmp_path / f"jaxq-{jaxq.__version__}-py3-none-any.whl") as wheel:
        assert "jaxq/engines/scan.py" in wheel.namelist()
        assert "_jaxq_native.so" not in wheel.namelist()
