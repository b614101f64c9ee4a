"""The result file: netCDF 4 groups, with settings in JSON, a version and a checksum. docs/formats.md describes it."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import xarray as xr

from .. import __version__
from ..common.digests import digest
from ..common.writing import atomic_path

FORMAT, VERSION = "jaxq result", 3


class ResultFile(NamedTuple):
    groups: dict[str, xr.Dataset]
    settings: dict[str, Any]
    version: int


def write_result(path: str | os.PathLike[str], groups: dict[str, xr.Dataset], settings: dict[str, Any]) -> None:
    text = json.dumps(settings)
    root = groups["/"].assign_attrs(
        format=FORMAT,
        format_version=VERSION,
        jaxq_version=__version__,
        **{f"{name}_version": version(name) for name in ("jax", "jaxlib", "numpy", "xarray")},
        settings=text,
        checksum=checksum(groups, text),
    )
    # HDF5 does not survive a full disk, so it writes to memory.
    content = xr.DataTree.from_dict(groups | {"/": root}).to_netcdf(engine="h5netcdf")
    with atomic_path(path) as temporary:
        temporary.write_bytes(content)


def read_result(path: str | os.PathLike[str]) -> ResultFile:
    with Path(path).expanduser().open("rb") as file, reporting_damage(path):
        opened = xr.open_groups(file, engine="h5netcdf")
        groups = {name.strip("/") or "/": data.load() for name, data in opened.items()}
        attrs = groups["/"].attrs
        stored = int(attrs["format_version"])
        if stored <= VERSION:
            if attrs["format"] != FORMAT or attrs["checksum"] != checksum(groups, attrs["settings"]):
                raise ValueError("The checksum does not match.")
            return ResultFile(groups, json.loads(attrs["settings"]), stored)
    raise ValueError(f"{path} has format version {stored}, and this jaxq reads up to {VERSION}. Upgrade jaxq.")


@contextmanager
def reporting_damage(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # HDF5 reports damage as errors of many types
        raise ValueError(
            f"{path} is damaged, or is not a result that jaxq saved. Restore it from a copy, or run the study again."
        ) from error


def checksum(groups: dict[str, xr.Dataset], settings: str) -> str:
    named = {
        (group, str(name)): variable for group, data in groups.items() for name, variable in data.variables.items()
    }
    return digest(settings, *(digest(key, named[key].dims, named[key].values) for key in sorted(named)))
