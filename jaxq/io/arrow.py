"""Tables in Arrow's formats: a Parquet or Feather file, or a folder of Parquet parts as Spark and Dask write it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds

from .columns import Roles
from .tables import MAX_BYTES, Table, from_frame, within_limit, within_row_limit


def from_parquet(content: bytes, roles: Roles, name: str) -> Table:
    with reporting_damage(name, "a Parquet file"):
        return from_rows(ds.ParquetFileFormat().make_fragment(pa.py_buffer(content)), roles, name)


def from_feather(content: bytes, roles: Roles, name: str) -> Table:
    with reporting_damage(name, "a Feather file"):
        return from_rows(ds.IpcFileFormat().make_fragment(pa.py_buffer(content)), roles, name)


def from_folder(folder: Path, roles: Roles) -> Table:
    """The parts in the order of their numbers. A subfolder named like month=3 gives its rows that column."""
    name = folder.resolve().name
    with reporting_damage(name, "a folder of Parquet files with the same types of columns"):
        files = sorted(ds.dataset(folder, format="parquet").files, key=by_number)
        if not files:
            raise ValueError(f"The folder {name} holds no Parquet files. Give a file, or a folder of Parquet parts.")
        within_limit(sum(Path(file).stat().st_size for file in files), MAX_BYTES, unit="bytes", name=name)
        parts = ds.dataset(files, format="parquet", partitioning="hive", partition_base_dir=str(folder))
        # pyarrow would go by the first part alone, and lose a column that only the others have.
        schemas = [parts.schema, *(part.physical_schema for part in parts.get_fragments())]
        whole = pa.unify_schemas(schemas, promote_options="permissive")
        rows = ds.dataset(files, whole, "parquet", partitioning="hive", partition_base_dir=str(folder))
        return from_rows(rows, roles, name)


def by_number(path: str) -> list[str | int]:
    return [int(piece) if place % 2 else piece for place, piece in enumerate(re.split(r"(\d+)", path))]


def from_rows(rows: ds.Dataset | ds.Fragment, roles: Roles, name: str) -> Table:
    """Only the columns that have a role are read, so the types of the others do not matter."""
    header = (rows.schema if isinstance(rows, ds.Dataset) else rows.physical_schema).names
    within_row_limit(count := rows.count_rows(), name)
    wanted = {str(place): ds.field(place) for place in roles.places(header, name).values()}
    columns = [
        # pandas has no type for a time of day in nanoseconds.
        column.cast(pa.int64()) if pa.types.is_time64(column.type) else column
        for column in rows.to_table(columns=wanted).columns
    ]
    frame = pa.table(columns, list(wanted)).to_pandas(integer_object_nulls=True).rename(columns=int)
    return from_frame(frame.set_axis(pd.RangeIndex(1, count + 1)), header, roles, name=name)


@contextmanager
def reporting_damage(name: str, kind: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{name} is damaged, or is not {kind}. Export it again.") from error
