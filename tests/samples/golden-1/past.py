"""Moves the clock that sitecustomize.py has put back."""

import os
from contextlib import contextmanager

BEHIND = "GOLDEN_BEHIND_NS"


def wait(*, days=0.0, seconds=0.0):
    os.environ[BEHIND] = str(int(os.environ[BEHIND]) - int((86_400 * days + seconds) * 10**9))


@contextmanager
def today():
    """Runs a block at the true time."""
    behind, os.environ[BEHIND] = os.environ[BEHIND], "0"
    yield
    os.environ[BEHIND] = behind


@contextmanager
def own_time():
    """Gives back the time that a block has let pass."""
    behind = os.environ[BEHIND]
    yield
    os.environ[BEHIND] = behind
