"""Tries something again, or polls for it, until a time is up."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from fl_core.base.errors import Unavailable

T = TypeVar("T")


class TimedOut(Unavailable):
    """A call was still failing when its time was up."""


def attempts(
    seconds: float = math.inf, *, pause: float | Callable[[int], float], stop: threading.Event | None = None
) -> Iterator[int]:
    """Yields 1 at once, and then 2, 3 and so on after pauses, for `seconds` from the end of the first attempt."""
    yield 1
    made, deadline, stop = 1, time.monotonic() + seconds, stop or threading.Event()
    while time.monotonic() < deadline and not stop.is_set():
        stop.wait(pause(made) if callable(pause) else pause)
        made += 1
        if not stop.is_set():
            yield made


def retry(
    call: Callable[[], T], seconds: float, *, pause: float = 0.05, failed: Callable[[Unavailable], None] | None = None
) -> T:
    """Repeats a call until it is no longer Unavailable. `failed` hears of each failure, and raises to give up."""
    for _ in attempts(seconds, pause=pause):
        try:
            return call()
        except Unavailable as problem:
            last = problem
        if failed:
            failed(last)
    raise TimedOut(str(last)) from last
