"""A mean and a spread over runs that come in waves."""

import numpy as np

from .readings import Records

STATISTICS = ("mean", "std")


@np.errstate(all="ignore")
def add_runs(totals: Records, tables: Records) -> Records:
    """Each total is (shift, count, sum, sum of squares), about the first run and of the runs that are not NaN.

    Runs are added one after another, so that the size of a wave changes no bit.
    """
    added = {}
    for name, table in tables.items():
        values = table.astype(np.float64, copy=False)
        total, first = totals.get(name), np.where(np.isfinite(values[0]), values[0], 0)
        shift, *sums = [first, *np.zeros((3, *first.shape))] if total is None else total
        counted = ~np.isnan(values)
        offsets = np.where(counted, values - shift, 0)
        terms = zip(sums, (counted, offsets, offsets**2), strict=True)
        added[name] = np.stack([shift, *(np.concatenate([[old], new]).cumsum(0)[-1] for old, new in terms)])
    return added


def merged(parts: np.ndarray) -> np.ndarray:
    """One total from those of several hosts, along the first axis."""
    shift, count, first, second = np.moveaxis(parts, 1, 0)
    apart = shift - shift[0]
    sums = count, first + count * apart, second + 2 * apart * first + count * apart**2
    return np.stack([shift[0], *(terms.sum(0) for terms in sums)])


@np.errstate(all="ignore")
def statistics(totals: Records) -> Records:
    """The mean and the sample standard deviation of all runs, along the first axis. NaN in any run gives NaN."""
    runs, found = totals["diverged"][1].max(), {}
    for name, (shift, count, first, second) in totals.items():
        spread = np.sqrt(np.maximum(second - first**2 / runs, 0) / (runs - 1))
        found[name] = np.where(count == runs, [shift + first / runs, spread], np.nan)
    return found
