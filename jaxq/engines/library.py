"""The compiled library, which an install without a compiler lacks."""

import ctypes
import importlib.util
from functools import cache

import jax

TARGETS = {"jaxq_learn": "cpu", "jaxq_count": "cpu", "jaxq_launch": "CUDA"}


@cache
def native_library() -> ctypes.CDLL | None:
    """Load it and register its handlers with XLA."""
    spec = importlib.util.find_spec("_jaxq_native")
    if spec is None or spec.origin is None:
        return None
    library = ctypes.CDLL(spec.origin)
    for name, platform in TARGETS.items():
        jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(getattr(library, name)), platform=platform)
    return library
