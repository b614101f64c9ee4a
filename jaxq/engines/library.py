"""The compiled library, which an install without a working compiler lacks."""

import ctypes
import importlib.util
from collections.abc import Sequence
from functools import cache

import jax
from jax import Array
from jax.typing import ArrayLike

LIBRARY = "_jaxq_native"
# The CPU's comes first: JAX reports a handler that is too old, where its CUDA plug-in drops one without a word.
TARGETS = {"jaxq_advance": "cpu", "jaxq_launch": "CUDA"}


@cache
def library_fault() -> str | None:
    """Load it and register its handlers with XLA. If that fails, this says why, and what to do."""
    spec = importlib.util.find_spec(LIBRARY)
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
        if "API version" in str(error):  # XLA keeps each version of its interface for twelve months at least
            return (
                f"jaxq's native library was built for a version of XLA's interface that JAX {jax.__version__} does not "
                "accept. Upgrade jaxq, or build it for this JAX: install scikit-build-core, then reinstall jaxq with "
                "pip install --force-reinstall --no-deps --no-build-isolation --no-cache-dir --no-binary jaxq"
            )
        return f"jaxq's native library does not load ({error}). Reinstall jaxq on this machine with --no-cache-dir"
    return None


@cache
def wheel_plug(name: str) -> int:
    """The address of one of the plugs that it holds: "q_learning" or "count_rows"."""
    function = getattr(ctypes.CDLL(importlib.util.find_spec(LIBRARY).origin), f"jaxq_{name}")  # type: ignore[union-attr]
    function.restype = ctypes.c_void_p
    return function()


@cache
def most_lanes() -> int:
    """How many stepsizes its plug for Q-learning takes at once on this processor, in float64."""
    return int(ctypes.CDLL(importlib.util.find_spec(LIBRARY).origin).jaxq_most_lanes())  # type: ignore[union-attr]


def call_in_place(
    target: str, arguments: Sequence[ArrayLike], state: Sequence[Array], **attributes: int
) -> Sequence[Array]:
    """Call one of its handlers, which is given `arguments` and then `state`, and overwrites `state`."""
    results = [jax.ShapeDtypeStruct(part.shape, part.dtype) for part in state]
    aliases = {len(arguments) + i: i for i in range(len(state))}
    return jax.ffi.ffi_call(target, results, input_output_aliases=aliases)(*arguments, *state, **attributes)
