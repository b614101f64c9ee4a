"""Run an experiment, or reuse its stored numbers, and write its figure and verdicts."""

import shutil
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import matplotlib as mpl
import pandas as pd
from filelock import FileLock

import jaxq

from . import store
from .claims import Tables, judge
from .panels import PAPER
from .registry import experiment

LONG_RUN = 10**8  # runs times steps: about a second


@dataclass(frozen=True)
class Outcome:
    """What a report needs of one experiment."""

    name: str
    module: ModuleType
    record: store.Record
    verdicts: pd.DataFrame
    tables: Tables
    figure: Path
    reused: bool


class Simulator:
    """jaxq.simulate, with a checkpoint in `folder` for each long call."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.calls = folder, 0
        self.engines: set[str] = set()

    def __call__(self, mdp: jaxq.MDP, stepsizes: Any, steps: int, *, runs: int = 1, **options: Any) -> Any:
        self.calls += 1
        if steps * runs >= LONG_RUN:
            self.folder.mkdir(parents=True, exist_ok=True)
            options["checkpoint"] = self.folder / f"{self.calls}.npz"
        result = jaxq.simulate(mdp, stepsizes, steps, runs=runs, **options)
        self.engines.add(result.engine)
        return result


def run(name: str, output: Path, *, quick: bool = False, for_report: bool = False) -> Outcome:
    """Write an experiment's numbers, verdicts and figure to the folder `output`, which must exist."""
    module = experiment(name)
    full = module.QUICK if quick else module.FULL
    shortened = full if quick else getattr(module, "REPORT", full)
    parameters = shortened if for_report else full
    with FileLock(output / f".{name}.lock"):
        reused = store.read_record(name, output).get("digest") in (store.digest(parameters), store.digest(full))
        if not reused:
            compute(name, output, parameters, resumable={store.digest(full), store.digest(shortened)})
        record = store.read_record(name, output)
        tables = store.read_tables(name, output, record)
        verdicts = judge(module.CLAIMS, tables["measures"])
        verdicts.to_csv(output / f"{name}.verdicts.csv", index=False)
        with mpl.rc_context(PAPER):
            figure = module.draw(tables)
            figure.savefig(output / f"{name}.png", dpi=60 if quick else 200)
            figure.savefig(output / f"{name}.pdf", metadata={"CreationDate": None})
    return Outcome(name, module, record, verdicts=verdicts, tables=tables, figure=output / f"{name}.png", reused=reused)


def compute(name: str, output: Path, parameters: Mapping[str, Any], *, resumable: set[str]) -> None:
    """Compute and store the numbers. Checkpoints are deleted unless their digest is `resumable` and unfinished."""
    checkpoints, digest = output / f"{name}.checkpoints", store.digest(parameters)
    delete_checkpoints(checkpoints, keep=resumable)
    simulate, started = Simulator(checkpoints / digest), time.perf_counter()
    tables = experiment(name).compute(simulate, **parameters)
    record = {
        "digest": digest,
        "parameters": {key: repr(value) for key, value in parameters.items()},
        "engines": sorted(simulate.engines),
        "seconds": round(time.perf_counter() - started, 1),
    }
    store.write(name, output, tables, record=record)
    delete_checkpoints(checkpoints, keep=resumable - {digest})


def delete_checkpoints(checkpoints: Path, keep: set[str]) -> None:
    for folder in checkpoints.glob("*/"):
        if folder.name not in keep:
            shutil.rmtree(folder)
    if checkpoints.exists() and not any(checkpoints.iterdir()):
        checkpoints.rmdir()
