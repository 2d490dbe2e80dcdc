"""Packs a ledger into parcels for its successor, and checks that parcels are true to the blocks in them.

The blocks go along with the records, so the successor's ledger alone is enough to audit both.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from fabric_protos.common.common_pb2 import Block

from chaincode.charters import charter_digest
from chaincode.governance.succession import check_succeeds, is_inherited, parcel_digest
from chaincode.state import LedgerState
from fl_core.base.errors import Failed
from fl_core.ledger.protocol.blocks import decode
from fl_core.ledger.world_state import ReadWriteSet, WorldState
from fl_core.messages.generated import records_pb2 as pb

T = TypeVar("T")

PARCEL_BYTES = 1 << 20  # a block or a record is never split, so a parcel may be larger by one of them


def pack(blocks: Iterable[Block], ledger: WorldState) -> tuple[pb.Predecessor, list[pb.Parcel]]:
    """Returns what a successor's charter says of a ledger, and the parcels. `ledger` is the state after `blocks`."""
    federation = LedgerState(ReadWriteSet(ledger)).federation
    parcels = [pb.Parcel(blocks=some) for some in _in_batches((each.SerializeToString() for each in blocks), len)]
    parcels += [pb.Parcel(records=some) for some in _in_batches(_records(ledger), lambda record: record.ByteSize())]
    parcels[-1].federation.CopyFrom(federation)
    digest = b""
    for parcel in reversed(parcels):
        parcel.next = digest
        digest = parcel_digest(parcel)
    predecessor = pb.Predecessor(
        federation=federation.id,
        charter=charter_digest(federation.charter),
        genesis=ledger.genesis_hash,
        blocks=ledger.height,
        head=ledger.head_hash,
        first_parcel=digest,
    )
    return predecessor, parcels


def blocks_in(parcels: Iterable[pb.Parcel]) -> Iterator[Block]:
    return (decode(Block, encoded) for parcel in parcels for encoded in parcel.blocks)


def check(
    charter: pb.Charter, parcels: Iterable[pb.Parcel], ledger: WorldState, apply: Callable[[Block], None]
) -> None:
    """Raises Failed unless these are the charter's parcels, and their blocks lead to exactly their records.

    `apply` has to validate a block and add it to `ledger`, which is empty at first.
    """
    named, records, last = (
        charter.predecessor,
        list[pb.Parcel.Record](),
        pb.Parcel(next=charter.predecessor.first_parcel),
    )
    for parcel in parcels:
        if parcel_digest(parcel) != last.next:
            raise Failed("the parcels are not those that the charter names")
        for block in blocks_in([parcel]):
            apply(block)
        records.extend(parcel.records)
        last = parcel
    if last.next or (ledger.height, ledger.head_hash) != (named.blocks, named.head):
        raise Failed("the predecessor's blocks do not end where the charter says")
    if records != _records(ledger) or last.federation != LedgerState(ReadWriteSet(ledger)).federation:
        raise Failed("the inherited records are not those that the predecessor's blocks lead to")
    check_succeeds(charter, last.federation)


def _records(ledger: WorldState) -> list[pb.Parcel.Record]:
    state = LedgerState(ReadWriteSet(ledger))
    return [pb.Parcel.Record(key=key, value=value) for key, value in ledger.scan("") if is_inherited(state, key)]


def _in_batches(items: Iterable[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    batch, size = list[T](), 0
    for item in items:
        if size >= PARCEL_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(item)
        size += size_of(item)
    yield batch
