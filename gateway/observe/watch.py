"""Keeps watch on a federation for as long as a program runs, and puts the ledger's and the servers' news together."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fl_core.base.clock import Clock
from fl_core.ledger.consortium.folder import Consortium
from gateway.federation.state_mirror import Mirror
from gateway.observe.checkup import Checkup
from gateway.observe.snapshot import Summary

_SILENT_MS = 7_000


class Watch:
    """The source of a running program's status."""

    def __init__(self, checkup: Checkup, summary: Summary, mirror: Mirror, clock: Clock) -> None:
        self._checkup, self._summary, self._mirror, self._clock = checkup, summary, mirror, clock
        self._awaited = (0, 0)  # a height that the servers have reached, and since when

    def now(self, trouble: str = "") -> dict[str, Any]:
        """Returns the status. A server that is found at fault is named rather than the `trouble` that it causes."""
        found = self._checkup.latest
        silence = self._silence(found.height)
        cause = found.holding_up or trouble or self._mirror.trouble or silence
        return self._summary.now() | found.facts() | {"trouble": cause}

    def _silence(self, height: int) -> str:
        if self._mirror.height >= self._awaited[0]:
            self._awaited = height, self._clock()
        if self._clock() - self._awaited[1] < _SILENT_MS:
            return ""
        return "the connection to this organisation's peer has gone silent, and will be made again"


@contextmanager
def watching(consortium: Consortium, mirror: Mirror, clock: Clock, *, gateway: bool) -> Iterator[Watch]:
    checkup, stop = Checkup(consortium, gateway=gateway), threading.Event()
    threading.Thread(target=checkup.keep_looking, args=[stop], name="checkup", daemon=True).start()
    try:
        yield Watch(checkup, Summary(consortium, mirror, clock), mirror, clock)
    finally:
        stop.set()
