"""Ctrl-C that loses no work."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property

from ..results.result import Result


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
