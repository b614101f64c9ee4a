"""Watching a call through its progress bar, and stopping it at a known place."""

import contextlib
import io
import signal
from functools import partial
from unittest import mock

import numpy as np
from tqdm import tqdm

import jaxq


@contextlib.contextmanager
def on_progress(act):
    """Calls `act(bar, count)` whenever the runs have taken `count` more steps between them."""

    def update(bar, count):
        bar.n += count
        act(bar, count)

    with mock.patch.object(tqdm, "update", update), contextlib.redirect_stderr(io.StringIO()):
        yield


def once_past(share, act):
    """Calls `act()` once the progress bar has passed this share."""
    done = []

    def watch(bar, count):
        if bar.n >= share * bar.total and not done:
            done.append(True)
            act()

    return on_progress(watch)


def interrupted_at(share):
    """Presses Ctrl-C there."""
    return once_past(share, partial(signal.raise_signal, signal.SIGINT))


def stopped(share, call, **options):
    """The exception with which Ctrl-C ends the call."""
    try:
        with interrupted_at(share):
            call(**options, progress=True)
    except jaxq.Interrupted as stop:
        return stop
    raise AssertionError("The call ran to its end.")


def skipping_to(step, call, path):
    """The call's result, from a checkpoint that claims to have got so far, and the states that its runs were in."""
    stopped(0, call, checkpoint=path)
    arrays = dict(np.load(path))
    np.savez(path, **arrays | {"reached": np.full_like(arrays["reached"], step)})
    return call(checkpoint=path), arrays["position"]
