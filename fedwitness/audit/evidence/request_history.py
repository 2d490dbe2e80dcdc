"""Keeps what the ledger's state does not: each request's transactions, and the files that each deletion covered."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from fl_core.ledger.protocol.blocks import Transaction
from fl_core.ledger.world_state import WorldState, scan_end
from fl_core.messages.generated import records_pb2 as pb

_NAMESPACE = "audit journal"  # no chaincode can have this name
_REQUESTS, _DELETED = "request/", "deleted/"


@dataclass(frozen=True)
class Entry:
    """One transaction that touched a request."""

    block: int
    time_ms: int
    act: str  # the contract's function, or what was filed: "request" or "outcome"
    transaction: str


def note(state: WorldState, block: int, transaction: Transaction) -> None:
    act = transaction.function
    if act == "file":
        act = pb.Filing.FromString(transaction.argument).ListFields()[0][0].name
    for key in transaction.writes:
        if key.startswith(_REQUESTS):
            entry = f"{key}/{block:020d}/{transaction.time_ms:020d}/{act}/{transaction.tx_id}"
            state.write(_NAMESPACE, [(entry.encode(), b"")], (block, 0))


def note_deleted(state: WorldState, block: int, transaction: Transaction, digests: Iterable[bytes]) -> None:
    if transaction.function == "record_deletion":
        prefix = f"{_DELETED}{pb.RequestId.FromString(transaction.argument).request.hex()}/"
        state.write(_NAMESPACE, [(f"{prefix}{digest.hex()}".encode(), b"") for digest in digests], (block, 0))


def inherit(state: WorldState, block: int, predecessor: WorldState) -> None:
    """Takes over what was noted of a predecessor, all as of the block that completes it."""
    for key, _ in predecessor.versions_between(_NAMESPACE, b"", scan_end("").encode()):
        parts = key.split("/")
        if key.startswith(_REQUESTS):
            parts[2] = f"{block:020d}"
        state.write(_NAMESPACE, [("/".join(parts).encode(), b"")], (block, 0))


def deleted(state: WorldState) -> frozenset[bytes]:
    """Returns every file that the endorsers have ever said was gone."""
    return frozenset(digest for digest, _ in _deleted_under(state, _DELETED))


def deleted_for(state: WorldState, request: bytes) -> dict[bytes, int]:
    """Returns the files that had to be gone for one request, each with the block that last said so."""
    return dict(_deleted_under(state, f"{_DELETED}{request.hex()}/"))


def _deleted_under(state: WorldState, prefix: str) -> Iterator[tuple[bytes, int]]:
    for key, (block, _) in state.versions_between(_NAMESPACE, prefix.encode(), scan_end(prefix).encode()):
        yield bytes.fromhex(key.rpartition("/")[2]), block


def entries(state: WorldState, request: bytes) -> list[Entry]:
    prefix = f"{_REQUESTS}{request.hex()}/"
    rows = state.versions_between(_NAMESPACE, prefix.encode(), scan_end(prefix).encode())
    parts = (key.removeprefix(prefix).split("/") for key, _ in rows)
    return [Entry(int(block), int(time_ms), act, transaction) for block, time_ms, act, transaction in parts]
