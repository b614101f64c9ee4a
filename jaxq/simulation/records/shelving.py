"""Keeping the large arrays of finished runs in temporary files.

A result holds its runs' state, which is as large as its records, and which only `extend` and `save` read. The system
keeps a file in memory while there is room, and gives that memory up when there is not.
"""

import mmap
import shutil
import tempfile
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

FEWEST_BYTES = 2**26
DISK_SHARE = 0.25  # the most of the free space that an array may take


def shelved(array: NDArray[np.generic]) -> NDArray[np.generic]:
    """The same numbers, read-only, in a file that has no name and goes when they do. Or else the array itself."""
    if array.nbytes >= FEWEST_BYTES and hasattr(mmap, "MADV_DONTNEED"):
        with suppress(OSError):  # memory still serves where the disk does not
            if array.nbytes <= DISK_SHARE * shutil.disk_usage(tempfile.gettempdir()).free:
                with tempfile.TemporaryFile() as file:
                    file.write(np.ascontiguousarray(array).data)
                    file.flush()
                    return np.ndarray(array.shape, array.dtype, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    return array


def put_back(array: NDArray[np.generic]) -> None:
    """Let go of the pages that reading a shelved array has brought into this process."""
    if isinstance(array.base, mmap.mmap):
        array.base.madvise(mmap.MADV_DONTNEED)
