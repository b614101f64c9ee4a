"""A process that is forked after JAX has started lacks JAX's threads, and would wait for them for ever."""

import os
import sys

forked_from_jax = False


def watch_for_forks() -> None:
    def note_fork() -> None:
        global forked_from_jax
        bridge = sys.modules.get("jax._src.xla_bridge")  # JAX has no public way to ask without starting
        forked_from_jax = bridge is not None and bridge.backends_are_initialized()

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=note_fork)


def require_unforked() -> None:
    if forked_from_jax:
        raise RuntimeError(
            "This process was forked from one that had used JAX, and JAX would hang in it. Start workers with spawn, "
            'as in multiprocessing.get_context("spawn").Pool(). One call with many runs already uses every core.'
        )
