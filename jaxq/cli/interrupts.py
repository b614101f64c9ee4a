"""Ctrl-C. It ends the command at once, except while there is work to save or a file half written."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

INTERRUPTED = 130  # the exit status


def exit_at_once(*_: object) -> None:
    """A KeyboardInterrupt inside an import can be swallowed, or turn into another error, so this raises none."""
    os.write(2, b"jaxq: Interrupted.\n")
    os._exit(INTERRUPTED)


@contextmanager
def on_interrupt(handler: Callable[..., None]) -> Iterator[None]:
    previous = signal.getsignal(signal.SIGINT)
    if previous is not signal.SIG_IGN:  # a job in the background is meant to ignore Ctrl-C
        signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


def orderly_interrupt() -> AbstractContextManager[None]:
    """Inside, Ctrl-C raises KeyboardInterrupt, so that the library saves its checkpoint and removes partial files."""
    return on_interrupt(signal.default_int_handler)
