"""The JAX settings that jaxq computes under. They hold inside a block, and the user's own come back after it."""

from collections.abc import Iterator
from contextlib import contextmanager

import jax


@contextmanager
def standard_promotion() -> Iterator[None]:
    """jaxq mixes types and broadcasts as NumPy does, which a user may have told JAX to refuse."""
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield


@contextmanager
def in_float64() -> Iterator[None]:
    with jax.enable_x64(True), standard_promotion():
        yield


def cpu_backend() -> str | None:
    """None where JAX_PLATFORMS leaves the CPU out."""
    platforms = jax.config.values["jax_platforms"]
    return "cpu" if not platforms or "cpu" in platforms else None


@contextmanager
def on_the_host() -> Iterator[None]:
    with jax.default_device(jax.local_devices(backend=cpu_backend())[0]):
        yield
