"""Defines what a contract is handed, by the shim, the embedded ledger and the auditor's replay alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from fl_core.base.errors import Failed, Unavailable

CHANNEL = "fedwitness"
CHAINCODE = "fedwitness"
LIFECYCLE = "_lifecycle"  # Fabric's own chaincode, which holds the others' definitions
CLOCK_TOLERANCE_MS = 5_000
PROBE = "release"  # a call that a chaincode server refuses with its release's number, to show that it is well
# A key written under this name also gets Fabric's key-level metadata, with no policy in it. A verifier of release 0.1.0
# stops at that with "nothing was decided", where it would otherwise take a call that it does not know for a forgery.
FENCE = "fence"


def is_fence(key: str) -> bool:
    return key.startswith(f"{FENCE}/")


class Refused(Failed):
    """The contract turned the call down. The message reaches the caller unchanged."""


class NotReady(Unavailable):
    """The contract's work beside the transaction has not finished. Call again at once."""


@dataclass(frozen=True)
class Caller:
    """Who signed a call, as its certificate says."""

    organisation: str  # the MSP id
    units: frozenset[str]  # the certificate's organisational units, such as "admin" or "auditor"
    certificate_digest: bytes  # SHA-256 of the certificate in DER


@dataclass(frozen=True)
class Call:
    """One invocation of the contract."""

    function: str
    argument: bytes
    caller: Caller
    tx_id: str
    time_ms: int  # the client's timestamp; endorsers hold it to CLOCK_TOLERANCE_MS of their own clock


class State(Protocol):
    """Committed state. As in Fabric, a read never sees the writes of its own transaction."""

    def get(self, key: str) -> bytes | None: ...

    def get_many(self, keys: Sequence[str]) -> list[bytes | None]: ...

    def scan(self, prefix: str) -> list[tuple[str, bytes]]:
        """Returns every key that starts with `prefix`, with its value, in order."""
        ...

    def put(self, key: str, value: bytes) -> None:
        """Writes a key. Fabric cannot tell an empty value from none, so an empty key or value is an error."""
        ...

    def delete(self, key: str) -> None: ...


Contract = Callable[[Call, State], bytes]
