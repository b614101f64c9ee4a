"""The processor time of `make figures`, against that of an earlier commit with the same packages."""

import os
import resource
import shutil
import site
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from .measuring import Budget, Cells, Disagreement, Row
from .page import ROOT

EARLIER, EARLIER_NAME = "d93c653", "jaxq 0.2.0, commit d93c653"
QUICK_DIVISOR = 1000  # of the steps

# What `make figures` runs, but its steps can be divided. Both versions have the same experiments and the same budgets.
SCRIPT = """
import runpy, sys
from importlib import import_module

import jaxq.cli.program  # which finds the experiments

divisor, output = sys.argv[1:]
for name in import_module("jaxq.experiments.registry").FIGURES:
    import_module(f"jaxq.experiments.{name}").FULL["steps"] //= int(divisor)
sys.argv[1:] = "reproduce", "figures", "--output", output
runpy.run_module("jaxq", run_name="__main__")
"""


def git(*arguments: str | Path) -> bool:
    """Whether it worked."""
    return bool(shutil.which("git")) and not subprocess.call(["git", "-C", ROOT, *arguments], stderr=subprocess.DEVNULL)


def built_earlier() -> Path | None:
    """The folder that the earlier version is installed in, or None if this copy has no history to take it from."""
    folder = ROOT / "build" / f"{EARLIER}-{sys.implementation.cache_tag}"
    if not folder.exists():
        folder.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            archive, installed = Path(scratch, "jaxq.tar.gz"), Path(scratch, "installed")
            if not git("archive", "--prefix=jaxq/", "--output", archive, EARLIER):
                return None
            install = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-deps"]
            subprocess.run(
                [*install, "--no-build-isolation", "--no-compile", "--target", installed, archive], check=True
            )
            installed.rename(folder)
    return folder


def reproduce(folder: Path, divisor: int) -> tuple[float, pd.DataFrame]:
    """The processor seconds that the jaxq in `folder` takes from an empty cache, and what its figures measure."""
    with tempfile.TemporaryDirectory() as output:
        # -S leaves out the hook of an editable install, which would import this clone's jaxq on both sides.
        path = os.pathsep.join([str(folder), *site.getsitepackages()])
        environment = os.environ | {"PYTHONPATH": path, "JAXQ_CACHE": str(Path(output, "cache"))}
        command = [sys.executable, "-S", "-c", SCRIPT, str(divisor), output]
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run(command, cwd=output, env=environment, check=True, stdout=subprocess.DEVNULL)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        measures = pd.concat(map(pd.read_csv, sorted(Path(output).glob("*.measures.csv"))))
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, measures


def against_earlier(budget: Budget) -> list[Cells]:
    divisor = QUICK_DIVISOR if budget.quick else 1
    case = "`make figures`" + (f", with 1/{divisor} of its steps" if divisor > 1 else "")
    if not (earlier := built_earlier()):
        return [{"Case": case, "Against": EARLIER_NAME, "Ratio": "not measured: this copy lacks git or that commit"}]
    ours, our_measures = reproduce(ROOT, divisor)
    theirs, their_measures = reproduce(earlier, divisor)
    if not np.allclose(our_measures.value, their_measures.value, rtol=1e-6, atol=0):
        raise Disagreement(f"The figures now measure\n{our_measures}\nand they used to measure\n{their_measures}")
    return [
        {"Case": case, "Processor s": ours, "Against": EARLIER_NAME, "Its processor s": theirs, "Ratio": ours / theirs}
    ]


FIGURES: dict[str, Row] = {"make-figures": against_earlier}
