"""Stopping early, for Ctrl-C, SIGTERM or a stepsize that cannot be used, without losing the work."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property

from ..result import Result

TERMINATED = 128 + signal.SIGTERM  # the exit status that shells and schedulers expect


class Interrupted(KeyboardInterrupt):
    """Raised when Ctrl-C stops `simulate`, `replay` or `extend`. In a notebook, find it in `sys.last_value`.

    Attributes:
        result: The work so far, as a shorter result. If runs go in waves, it holds those that got furthest.
        resume: Call it to finish the study. It returns the same result as an unbroken call.
    """

    def __init__(self, message: str, so_far: Callable[[], Result], resume: Callable[[], Result]) -> None:
        super().__init__(message)
        self._so_far, self.resume = so_far, resume

    @cached_property
    def result(self) -> Result:
        return self._so_far()


class UnusableStepsize(ValueError):
    """A schedule gave NaN or left its range. `result` is the work up to that step."""

    def __init__(self, message: str, result: Result | None = None) -> None:
        super().__init__(message)
        self.result = result


@contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """Turn the first Ctrl-C into an event, since an engine's state is only whole between calls. A second one raises."""
    asked = threading.Event()
    previous = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or previous is not signal.default_int_handler:
        yield asked
        return

    def handle(*_: object) -> None:
        asked.set()
        signal.signal(signal.SIGINT, previous)

    signal.signal(signal.SIGINT, handle)
    try:
        yield asked
    finally:
        signal.signal(signal.SIGINT, previous)


@contextmanager
def deferred_termination(stop: threading.Event) -> Iterator[None]:
    """Let SIGTERM set `stop`, and end the process once the block has saved its work. A user's own handler stays."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    asked = threading.Event()

    def handle(*_: object) -> None:
        asked.set()
        stop.set()

    signal.signal(signal.SIGTERM, handle)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if asked.is_set():
        # An orderly exit waits for the other hosts. A sudden one would bring them down before they had saved.
        raise SystemExit(TERMINATED)
