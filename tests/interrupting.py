"""Stopping a call that was given `progress=True`, at a known place."""

import contextlib
import io
import signal
from unittest import mock

from tqdm import tqdm


@contextlib.contextmanager
def interrupted_at(share):
    """Presses Ctrl-C once the progress bar has passed this share."""
    pressed = []

    def update(bar, count):
        bar.n += count
        if bar.n >= share * bar.total and not pressed:
            pressed.append(True)
            signal.raise_signal(signal.SIGINT)

    with mock.patch.object(tqdm, "update", update), contextlib.redirect_stderr(io.StringIO()):
        yield
