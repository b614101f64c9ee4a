"""Runs over several hosts. Each process of `jax.distributed` takes its share, and all get the whole result."""

import os
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from ..records.work import Work, merged
from ..study.study import Study


class Share(NamedTuple):
    """What this process is to do."""

    study: Study
    work: Work
    progress: bool | None
    path: str | os.PathLike[str] | None  # of its checkpoint
    parts: list[slice]  # the runs of each process; empty if every process works them all


def own_share(study: Study, work: Work, progress: bool | None, path: str | os.PathLike[str] | None) -> Share:
    runs, processes, host = len(study.runs), jax.process_count(), jax.process_index()
    path = f"{path}.{host}" if path and processes > 1 else path
    if not 1 < processes <= runs or (study.reduce and work.begun):
        return Share(study, work, progress, path, [])
    connect()
    parts = [slice(runs * i // processes, runs * (i + 1) // processes) for i in range(processes)]
    own = parts[host]
    work = Work(work.of_runs(own), work.reached[own]) if own.start < work.begun else Work()
    return Share(replace(study, runs=study.runs[own]), work, not host and progress, path, parts)


def connect() -> None:
    """The first exchange sets up the connections, and gives up on a host that is 30 s late. Later ones wait longer."""
    from jax.experimental.multihost_utils import process_allgather

    process_allgather(np.zeros(1))


def gathered(work: Work, parts: list[slice]) -> Work:
    """The work of all processes."""
    if not parts:
        return work
    from jax.experimental.multihost_utils import process_allgather

    sizes = [part.stop - part.start for part in parts]

    def joined(array: NDArray) -> NDArray:
        padded = array[np.minimum(np.arange(max(sizes)), len(array) - 1)]
        return np.concatenate([rows[:size] for rows, size in zip(process_allgather(padded), sizes, strict=True)])

    if work.folded:
        totals = {name: merged(process_allgather(total)) for name, total in work.totals.items()}
        return Work(folded=sum(sizes), totals={name: totals[name] for name in work.totals})
    return Work(jax.tree.map(joined, work.held), joined(work.reached))
