"""Ends a program on SIGTERM or Ctrl-C. Each survives a kill, so stopping is a courtesy with a time limit."""

import logging
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

SIGNALS = (signal.SIGTERM, signal.SIGINT)
GRACE_SECONDS = 3  # for calls under way
LIMIT_SECONDS = 7  # fabric-down kills after 8, and Docker after 10


class _Stopped(BaseException):
    """Unwinds the main thread at a signal. It is no Exception, so that no retry loop takes it for a failure."""


def end_within_limit() -> None:
    """Ends the process after LIMIT_SECONDS, even if a thread still waits for a dead peer or store."""

    def end() -> None:
        logging.getLogger(__name__).warning("stopped without waiting any longer for work under way")
        os._exit(0)

    timer = threading.Timer(LIMIT_SECONDS, end)
    timer.daemon = True
    timer.start()


@contextmanager
def until_stopped() -> Iterator[threading.Event]:
    """Runs a block in the main thread until a signal, which unwinds it and sets the event."""
    stopped = threading.Event()

    def stop(*_: object) -> None:
        if not stopped.is_set():
            stopped.set()
            end_within_limit()
            raise _Stopped

    before = {number: signal.signal(number, stop) for number in SIGNALS}
    try:
        with suppress(_Stopped):
            yield stopped
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
