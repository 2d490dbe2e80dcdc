"""A connection to a ledger under one identity. Fabric and the embedded ledger both offer it.

Every method may be called from several threads. Each raises `Refused` or `NotReady` as the contract did, and
a subclass of `Unavailable` when the ledger cannot be reached.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from fabric_protos.common.common_pb2 import Block


@dataclass(frozen=True)
class Commit:
    tx_id: str
    block: int
    result: bytes


class Connection(Protocol):
    """All that an auditor needs, since it reads the blocks themselves."""

    def submit(self, function: str, argument: bytes) -> Commit:
        """Returns once the call has committed as valid, exactly once. A read conflict is endorsed afresh."""
        ...

    def blocks(self, start: int, *, follow: bool = False) -> Iterator[Block]:
        """Committed blocks with their validation flags, to the newest or, if following, until `close`."""
        ...

    def close(self) -> None: ...


class Ledger(Connection, Protocol):
    def endorse(self, function: str, argument: bytes) -> bytes:
        """An envelope that every organisation endorsed and nobody submitted: an endorsed read."""
        ...
