"""Defines a connection to a ledger under one identity. Fabric and the embedded ledger both offer it.

Every method may be called from several threads. Each raises `Refused` or `NotReady` as the contract did, and a subclass
of `Unavailable` when the ledger cannot be reached.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from fabric_protos.common.common_pb2 import Block


@dataclass(frozen=True)
class Commit:
    """A committed transaction's id, block and result."""

    tx_id: str
    block: int
    result: bytes


class Connection(Protocol):
    """Submits calls and reads blocks, which is all that an auditor needs."""

    def submit(self, function: str, argument: bytes) -> Commit:
        """Submits a call, and returns once it has committed as valid, exactly once. A read conflict is retried."""
        ...

    def blocks(self, start: int, *, follow: bool = False) -> Iterator[Block]:
        """Yields committed blocks with their validation flags, to the newest or, if following, until `close`."""
        ...

    def close(self) -> None: ...


class Ledger(Connection, Protocol):
    """A connection that can also make endorsed reads."""

    def endorse(self, function: str, argument: bytes) -> bytes:
        """Makes an endorsed read: returns an envelope that every organisation endorsed and nobody submitted."""
        ...
