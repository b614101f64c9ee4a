"""Wording that errors, warnings and summaries share."""

import contextlib
import inspect
import os
import traceback
import warnings
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

OWN_FILES = f"{Path(__file__).parents[1]}{os.sep}", contextlib.__file__  # the second holds our decorators


def counted(count: int | np.integer, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Iterable[Any], most: int = 5) -> str:
    """The first few names, for a message."""
    first = [str(name) for name in islice(names, most + 1)]
    return ", ".join(first[:most]) + (", …" if len(first) > most else "")


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn from the line of the user's code that called jaxq, however deep the cause lies."""
    frames = [frame.f_code.co_filename for frame, _ in traceback.walk_stack(inspect.currentframe())]
    outermost = max(depth for depth, file in enumerate(frames) if file.startswith(OWN_FILES))
    warnings.warn(message, category, stacklevel=outermost + 2)
