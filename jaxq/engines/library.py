"""The compiled library, which an install without a working compiler lacks."""

import ctypes
import importlib.util
from collections.abc import Sequence
from functools import cache
from typing import Any

import jax
from jax import Array

TARGETS = {"jaxq_learn": "cpu", "jaxq_learn_with_plug": "cpu", "jaxq_count": "cpu", "jaxq_launch": "CUDA"}


@cache
def library_fault() -> str | None:
    """Load it and register its handlers with XLA. If that fails, this says why, and what to do."""
    spec = importlib.util.find_spec("_jaxq_native")
    if spec is None or spec.origin is None:
        return (
            "jaxq's native library was not built: the C++ compiler was missing or failed. Install GCC or Clang, "
            "then reinstall jaxq with pip install -v --no-cache-dir, which shows the build"
        )
    jax.devices()  # until JAX has started, it would put off checking a handler, and then fail to start
    try:
        library = ctypes.CDLL(spec.origin)  # ctypes never unloads it
        for name, platform in TARGETS.items():
            jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(getattr(library, name)), platform=platform)
    except (OSError, AttributeError, RuntimeError) as error:
        return f"jaxq's native library does not load ({error}). Reinstall jaxq on this machine with --no-cache-dir"
    return None


def call_in_place(target: str, arguments: Sequence[Any], state: Sequence[Array], **attributes: Any) -> Sequence[Array]:
    """Call one of its handlers, which is given `arguments` and then `state`, and overwrites `state`."""
    results = [jax.ShapeDtypeStruct(part.shape, part.dtype) for part in state]
    aliases = {len(arguments) + i: i for i in range(len(state))}
    return jax.ffi.ffi_call(target, results, input_output_aliases=aliases)(*arguments, *state, **attributes)
