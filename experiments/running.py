"""Run an experiment, or reuse its stored numbers, and write its figure and verdicts."""

import hashlib
import json
import shutil
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from filelock import FileLock

import jaxq

from .claims import Tables, judge
from .fingerprint import fingerprint
from .layout import PAPER
from .registry import experiment

LONG_RUN = 10**8  # run-steps: about a second


@dataclass(frozen=True)
class Outcome:
    name: str
    module: ModuleType
    record: dict[str, Any]  # how the numbers were made
    verdicts: pd.DataFrame
    tables: Tables
    figure: Path
    reused: bool


class Simulator:
    """jaxq.simulate, with a checkpoint in `folder` for each long call."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.calls = folder, 0
        self.engines: set[str] = set()

    def __call__(self, mdp: jaxq.MDP, stepsizes: Any, steps: int, runs: Any = 1, *others: Any, **options: Any) -> Any:
        self.calls += 1
        if steps * (len(runs) if np.ndim(runs) else runs) >= LONG_RUN:
            self.folder.mkdir(parents=True, exist_ok=True)
            options["checkpoint"] = self.folder / f"{self.calls}.npz"
        result = jaxq.simulate(mdp, stepsizes, steps, runs, *others, **options)
        self.engines.add(result.engine)
        return result


def run(name: str, output: Path, *, quick: bool = False, for_report: bool = False) -> Outcome:
    module = experiment(name)
    presets = [module.QUICK if quick else module.FULL]
    if for_report and not quick and hasattr(module, "REPORT"):
        presets.append(module.REPORT)
    prints = [fingerprint(Path(str(module.__file__)), preset) for preset in presets]
    output.mkdir(parents=True, exist_ok=True)
    with FileLock(output / f".{name}.lock"):
        record = stored_record(name, output)
        reused = record.get("fingerprint") in prints
        if not reused:
            record = compute(name, output, presets[-1], prints[-1])
        tables = {table: read_table(output / f"{name}.{table}.csv") for table in record["tables"]}
        verdicts = judge(module.CLAIMS, tables["measures"])
        verdicts.to_csv(output / f"{name}.verdicts.csv", index=False)
        with mpl.rc_context(PAPER):
            figure = module.draw(tables)
            figure.savefig(output / f"{name}.png", dpi=60 if quick else 200)
            figure.savefig(output / f"{name}.pdf", metadata={"CreationDate": None})
    return Outcome(name, module, record, verdicts, tables, output / f"{name}.png", reused)


def compute(name: str, output: Path, parameters: Mapping[str, Any], digest: str) -> dict[str, Any]:
    checkpoints = output / f"{name}.checkpoints"
    simulate, started = Simulator(checkpoints / digest), time.perf_counter()
    tables: Tables = experiment(name).compute(simulate, **parameters)
    for table, frame in tables.items():
        frame.to_csv(output / f"{name}.{table}.csv", index=False)
    record = {
        "fingerprint": digest,
        "parameters": {key: repr(value) for key, value in parameters.items()},
        "engines": sorted(simulate.engines),
        "seconds": round(time.perf_counter() - started, 1),
        "tables": {table: checksum(output / f"{name}.{table}.csv") for table in tables},
    }
    (output / f"{name}.json").write_text(json.dumps(record, indent=1))
    for finished in checkpoints.glob(digest):
        shutil.rmtree(finished)
    if checkpoints.exists() and not any(checkpoints.iterdir()):
        checkpoints.rmdir()
    return record


def stored_record(name: str, output: Path) -> dict[str, Any]:
    """The record of the stored numbers, or nothing if any of them is missing, cut short or edited."""
    try:
        record = json.loads((output / f"{name}.json").read_bytes())
        intact = all(checksum(output / f"{name}.{table}.csv") == kept for table, kept in record["tables"].items())
    except (FileNotFoundError, ValueError, KeyError):
        return {}
    return record if intact else {}


def checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def read_table(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, engine="pyarrow")  # it reads floats exactly
