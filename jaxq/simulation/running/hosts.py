"""Runs over several hosts. Each process of `jax.distributed` takes its share, and all get the whole result."""

import jax
import numpy as np
from numpy.typing import NDArray

from ..records.totals import merged
from ..records.work import Work
from ..study.study import Study


def shares(study: Study) -> list[slice]:
    """Each process's runs. With fewer runs than processes there is one share, and every process works it."""
    runs, processes = len(study.runs), jax.process_count()
    parts = processes if runs >= processes else 1
    return [slice(runs * i // parts, runs * (i + 1) // parts) for i in range(parts)]


def connect() -> None:
    """The first exchange sets up the connections, and gives up on a host that is 30 s late. Later ones wait longer."""
    from jax.experimental.multihost_utils import process_allgather

    process_allgather(np.zeros(1))


def gathered(work: Work, parts: list[slice]) -> Work:
    from jax.experimental.multihost_utils import process_allgather

    sizes = [part.stop - part.start for part in parts]

    def joined(array: NDArray) -> NDArray:
        padded = array[np.minimum(np.arange(max(sizes)), len(array) - 1)]
        return np.concatenate([rows[:size] for rows, size in zip(process_allgather(padded), sizes, strict=True)])

    if work.folded:
        totals = {name: merged(process_allgather(total)) for name, total in work.totals.items()}
        return Work(folded=sum(sizes), totals={name: totals[name] for name in work.totals})
    return Work(jax.tree.map(joined, work.held), joined(work.reached))
