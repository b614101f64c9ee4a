"""Wording that errors and summaries share."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np


def counted(count: int | np.integer, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Iterable[Any], most: int = 5) -> str:
    """The first few names, for a message."""
    first = [str(name) for name in islice(names, most + 1)]
    return ", ".join(first[:most]) + (", …" if len(first) > most else "")
