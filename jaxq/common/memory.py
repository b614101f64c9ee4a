"""Memory: refusing at once what would not fit, and arrays that XLA can take without a copy."""

import math
from typing import Any

import numpy as np
import psutil
from numpy.typing import NDArray

from .cgroups import memory_left
from .messages import Worded

ALWAYS_FITS = 2**26
XLA_ALIGNMENT = 64
RECORD_LESS = Worded(
    'Keep only a mean and a spread over runs with reduce=True, or record less with record=["last"] or at=.',
    "Give fewer runs or stepsizes.",
)


def free_memory() -> float:
    return min(psutil.virtual_memory().available, memory_left())


class TooLarge(MemoryError, ValueError):
    """A request that would not fit in memory."""


def require_memory(size: float, what: str, remedy: str) -> None:
    if size > ALWAYS_FITS and size > (free := free_memory()):
        raise TooLarge(f"{what} needs {size / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. " + remedy)


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    """An array that lacks this alignment is copied on its way to a CPU device."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.zeros(size + XLA_ALIGNMENT, np.uint8)
    return room[-room.ctypes.data % XLA_ALIGNMENT :][:size].view(dtype).reshape(shape)


def aligned_copy(array: NDArray[Any], dtype: Any = None) -> NDArray[Any]:
    copy = aligned_zeros(array.shape, dtype or array.dtype)
    copy[...] = array
    return copy
