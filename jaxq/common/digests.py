"""SHA-256 of arrays and plain values, the same on every machine. Stored files hold these, so it must not change."""

import hashlib
from typing import Any

import numpy as np


def digest(*parts: Any) -> str:
    hashed = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray) and part.dtype.kind in "biuf":
            hashed.update(f"{part.shape}".encode())
            hashed.update(np.ascontiguousarray(part, part.dtype.newbyteorder("<")).data)
        else:
            hashed.update(repr(part.tolist() if hasattr(part, "tolist") else part).encode())
    return hashed.hexdigest()
