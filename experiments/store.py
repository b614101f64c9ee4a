"""An experiment's numbers on disk, which are reused only if the same code and parameters made them."""

import hashlib
import json
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

import jaxq

from .claims import Tables

SOURCE_SUFFIXES = (".py", ".h", ".cc", ".cu")
NUMERICAL_LIBRARIES = ("jax", "numpy", "scipy")

Record = dict[str, Any]  # how the numbers were made: the digest, parameters, engines, seconds and tables


@cache  # a process goes on with the code that it has loaded, even if the files are edited meanwhile
def code_digest() -> str:
    """It is the same in a clone, where this folder lies beside jaxq's, and in a wheel, where it lies inside."""
    paths = {*Path(jaxq.__file__).parent.rglob("*"), *Path(__file__).parent.rglob("*")}
    files = sorted((path.name, checksum(path)) for path in paths if path.suffix in SOURCE_SUFFIXES and path.is_file())
    return hashlib.sha256(repr([*files, *map(version, NUMERICAL_LIBRARIES)]).encode()).hexdigest()


def digest(parameters: Mapping[str, Any]) -> str:
    """A key that changes with the parameters, the source of jaxq or of any experiment, and the numerical libraries."""
    return hashlib.sha256(repr((code_digest(), sorted(parameters.items()))).encode()).hexdigest()[:16]


def checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def write(name: str, folder: Path, tables: Tables, *, record: Record) -> None:
    """Write each table as CSV, and then the record with their checksums."""
    for table, frame in tables.items():
        frame.to_csv(folder / f"{name}.{table}.csv", index=False)
    checksums = {table: checksum(folder / f"{name}.{table}.csv") for table in tables}
    (folder / f"{name}.json").write_text(json.dumps(record | {"tables": checksums}, indent=1))


def read_record(name: str, folder: Path) -> Record:
    """The record of the stored numbers. It is empty if any of them is missing, cut short or edited."""
    try:
        record = json.loads((folder / f"{name}.json").read_bytes())
        intact = all(checksum(folder / f"{name}.{table}.csv") == kept for table, kept in record["tables"].items())
    except (FileNotFoundError, ValueError, KeyError):
        return {}
    return record if intact else {}


def read_tables(name: str, folder: Path, record: Record) -> Tables:
    # The pyarrow engine reads floats exactly.
    return {table: pd.read_csv(folder / f"{name}.{table}.csv", engine="pyarrow") for table in record["tables"]}
