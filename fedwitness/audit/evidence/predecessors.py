"""Audits the ledgers that a successor took over from. Their blocks are in its parcels, so it needs no other source."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path

from fabric_protos.common.common_pb2 import ENDORSER_TRANSACTION, Block

from chaincode import charters
from chaincode.governance import parcels
from chaincode.state import LedgerState
from fedwitness.audit.check_result import Check, CheckResult, Status, counted
from fedwitness.audit.evidence import request_history
from fl_core.base.clock import stamp
from fl_core.ledger.contract_api import CHAINCODE
from fl_core.ledger.protocol.blocks import flags_of, header_hash, open_envelope, parse_transaction
from fl_core.ledger.validation.chain import BadBlock
from fl_core.ledger.world_state import ReadWriteSet, WorldState, scan_end
from fl_core.messages.generated import records_pb2 as pb

# No chaincode can have these names.
_PARCELS = "audit parcels"  # those that have arrived, until the last has
_HASHES = "audit predecessors"  # of every inherited block, by its ledger's genesis and its number

Replayer = Callable[[WorldState, bytes], Callable[[Block], None]]  # from an empty state and its genesis


@contextmanager
def state_at(path: Path | None) -> Iterator[WorldState]:
    """Opens a state on disk, even one that is not to be kept, so that memory does not grow with the ledger."""
    with (
        tempfile.TemporaryDirectory(prefix="fedwitness-") as scratch,
        closing(WorldState(path or Path(scratch, "state.sqlite"))) as state,
    ):
        yield state


def take_parcel(state: WorldState, block: int, encoded: bytes, replayer: Replayer) -> None:
    """Keeps a parcel. With the last, it audits the predecessor, and raises Failed if it was not truly carried over."""
    names = [*_keys(state, _PARCELS)]
    names.append(f"{len(names):010d}".encode())
    state.write(_PARCELS, [(names[-1], encoded)], (block, 0))
    if pb.Parcel.FromString(encoded).next:
        return
    charter = (LedgerState(ReadWriteSet(state)).inheritances.get() or pb.Inheritance()).charter
    arrived = (pb.Parcel.FromString(_value(state, _PARCELS, name)) for name in names)
    with state_at(None) as old, old.writing():
        parcels.check(charter, arrived, old, replayer(old, charter.predecessor.genesis))
        request_history.inherit(state, block, old)
        own = ((_name(old.genesis_hash, number), old.hash_at(number)) for number in range(old.height))
        inherited = ((name, _value(old, _HASHES, name)) for name in _keys(old, _HASHES))
        state.write(_HASHES, chain(own, inherited), (block, 0))
    state.write(_PARCELS, [(name, None) for name in names], (block, 0))


def hash_at(state: WorldState, genesis: bytes, number: int) -> bytes:
    """Returns the hash of a block of this ledger or of a predecessor, or nothing if it has no such block."""
    if genesis == state.genesis_hash:
        return state.hash_at(number) or b""
    return _value(state, _HASHES, _name(genesis, number))


def blocks_of(genesis: bytes, blocks: Iterator[Block]) -> Iterator[Block]:
    """Yields the blocks of the ledger with this genesis, from its own checked blocks or from a successor's."""
    first = next(blocks)
    if header_hash(first.header) == genesis:
        return chain([first], blocks)
    return blocks_of(genesis, parcels.blocks_in(_parcels_in(blocks)))


def hold_to(state: WorldState, checkpoints: Iterable[Path]) -> None:
    """Raises BadBlock unless the ledger has inherited all that this auditor saw of the federation's other ledgers."""
    for path in checkpoints if LedgerState(ReadWriteSet(state)).federations.get() else ():
        with closing(WorldState(path)) as seen:
            was_founded = LedgerState(ReadWriteSet(seen)).federations.get() is not None
            if was_founded and hash_at(state, seen.genesis_hash, seen.height - 1) != seen.head_hash:
                reason = (
                    f"it was seen on the ledger with genesis {seen.genesis_hash.hex()}, and this successor omits it"
                )
                raise BadBlock(seen.height - 1, Check.CHECKPOINT, reason)


def findings(state: WorldState) -> list[CheckResult]:
    """Says of each succession who did not sign. Only those who did vouch that no later block was cut off."""
    federation = LedgerState(ReadWriteSet(state)).federations.get() or pb.Federation()
    return [_finding(*handover) for handover in charters.handovers(federation)]


def _finding(succession: pb.Succession, successor: pb.Charter) -> CheckResult:
    old, signed = successor.predecessor, charters.signers(succession, successor)
    carried = (
        f"on {stamp(succession.succeeded_ms)}, from the ledger with genesis {old.genesis.hex()}, whose "
        f"{counted(old.blocks, 'block')} pass every check and lead to the inherited records"
    )
    absent = " and ".join(charters.non_signers(succession, successor))
    if not absent:
        return CheckResult(Check.SUCCESSION, Status.PASSED, f"{carried}; all its organisations signed")
    if len(signed) > 1:
        return CheckResult(
            Check.SUCCESSION, Status.ATTESTED, f"{carried}; {absent} did not sign, and {' and '.join(signed)} did"
        )
    word = f"only {signed[0]} says" if signed else "none of its organisations says"
    return CheckResult(
        Check.SUCCESSION, Status.INCOMPLETE, f"{carried}; {absent} did not sign, so {word} that it had no later block"
    )


def _parcels_in(blocks: Iterable[Block]) -> Iterator[pb.Parcel]:
    for block in blocks:
        valid = (open_envelope(each) for each, flag in zip(block.data.data, flags_of(block), strict=True) if not flag)
        for call in (parse_transaction(each) for each in valid if each.header.type == ENDORSER_TRANSACTION):
            if (call.chaincode, call.function) == (CHAINCODE, "inherit") and call.writes:
                yield pb.Parcel.FromString(call.argument)


def _name(genesis: bytes, number: int) -> bytes:
    return f"{genesis.hex()}/{number}".encode()


def _keys(state: WorldState, namespace: str) -> list[bytes]:
    return [key.encode() for key, _ in state.versions_between(namespace, b"", scan_end("").encode())]


def _value(state: WorldState, namespace: str, key: bytes) -> bytes:
    value, _ = state.entry(namespace, key) or (b"", None)
    return value
