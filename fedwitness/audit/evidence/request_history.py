"""Lists the transactions that touched each erasure request. The ledger's state keeps only the last of them."""

from dataclasses import dataclass

from fl_core.ledger.protocol.blocks import Transaction
from fl_core.ledger.world_state import WorldState, scan_end
from fl_core.messages.generated import records_pb2 as pb

_NAMESPACE = "audit journal"  # no chaincode can have this name
_REQUESTS = "request/"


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


def entries(state: WorldState, request: bytes) -> list[Entry]:
    prefix = f"{_REQUESTS}{request.hex()}/"
    rows = state.versions_between(_NAMESPACE, prefix.encode(), scan_end(prefix).encode())
    parts = (key.removeprefix(prefix).split("/") for key, _ in rows)
    return [Entry(int(block), int(time_ms), act, transaction) for block, time_ms, act, transaction in parts]
