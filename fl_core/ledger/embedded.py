"""A ledger kept by one party in one SQLite file, in Fabric's block format, so that the same audit reads it.

It holds every organisation's peer key and the orderer's, runs the contract once, and signs for them all.
A submitted call runs while it holds the file's write lock, so no transaction ever conflicts, and it is on
disk before `submit` returns. Any number of threads and processes may use one folder at once.
"""

import logging
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from fabric_protos.common import common_pb2 as common
from fabric_protos.ledger.rwset.kvrwset.kv_rwset_pb2 import KVRWSet
from fabric_protos.ledger.rwset.rwset_pb2 import NsReadWriteSet, TxReadWriteSet
from fabric_protos.peer.chaincode_pb2 import ChaincodeID
from fabric_protos.peer.lifecycle.lifecycle_pb2 import CommitChaincodeDefinitionArgs
from fabric_protos.peer.policy_pb2 import ApplicationPolicy
from fabric_protos.peer.proposal_pb2 import ChaincodeAction
from fabric_protos.peer.proposal_response_pb2 import Endorsement, ProposalResponsePayload, Response
from fabric_protos.peer.transaction_pb2 import VALID

from fl_core.base.clock import Clock, now_ms
from fl_core.base.errors import BadInput, TooNew, Unavailable
from fl_core.ledger.api import Commit
from fl_core.ledger.consortium.folder import ORDERING, Consortium
from fl_core.ledger.contract_api import CHAINCODE, FENCE, LIFECYCLE, Call, Contract, NotReady, Refused, is_fence
from fl_core.ledger.protocol.blocks import data_hash, header_bytes, header_hash, proposal_hash
from fl_core.ledger.protocol.genesis import ENDORSEMENT_POLICY
from fl_core.ledger.protocol.identity import Identity, caller_of
from fl_core.ledger.protocol.proposal import Proposal, assemble, propose, sign_envelope
from fl_core.ledger.validation.chaincode_definitions import definition_entries
from fl_core.ledger.validation.channel import Channel
from fl_core.ledger.validation.ranges import record_scan
from fl_core.ledger.world_state import ReadWriteSet, WorldState

log = logging.getLogger(__name__)

FILE = "ledger.sqlite"

_VERSION = "1"
_OTHER_PROCESSES_S = 0.2  # how often a follower looks for commits that nothing here could tell it of
_BLOCKS_PER_READ = 64

# One for all of a process's ledgers: each identity has its own, and a follower waits on any of them.
_commits = threading.Condition()


class EmbeddedLedger:
    """A `Ledger` in one SQLite file, which runs the contract in the caller's process."""

    def __init__(
        self,
        consortium: Consortium,
        identity: Identity,
        contract: Callable[[], Contract],
        *,
        clock: Clock = now_ms,
    ) -> None:
        if consortium.kind != "embedded":
            raise BadInput(f"{consortium.folder} holds a federation on Fabric; start it with `fabric-up`.")
        genesis = consortium.genesis()
        if identity.organisation == ORDERING or not Channel.from_block(genesis).member(identity.creator):
            raise Refused(f"This certificate is not a member's of the federation in {consortium.folder}.")
        self._identity, self._clock = identity, clock
        self._build = contract
        self._built: Contract | None = None
        self._peers = [consortium.identity(name, "peer") for name in consortium.organisations]
        self._orderer = consortium.identity(ORDERING, "orderer")
        self._path = consortium.folder / FILE
        self._building, self._lending = threading.Lock(), threading.Lock()
        self._idle_readers: list[WorldState] = []
        self._closed = False
        self._writer = WorldState(self._path)
        if not self._writer.height:
            self._found(genesis, consortium.identity(consortium.operator, "admin"))
        if self._writer.genesis_hash != header_hash(genesis.header):
            self.close()
            raise BadInput(f"{self._path} is another federation's ledger; restore this one's from a backup.")

    def submit(self, function: str, argument: bytes) -> Commit:
        self._check_open()
        contract = self._contract()
        with self._writer.writing():
            tx_id, result, writes, envelope = self._simulate(contract, function, argument, self._writer)
            number = self._append(tx_id, sign_envelope(self._identity, envelope), CHAINCODE, writes)
        with _commits:
            _commits.notify_all()
        return Commit(tx_id, number, result)

    def endorse(self, function: str, argument: bytes) -> bytes:
        self._check_open()
        contract = self._contract()
        with self._reader() as reader, reader.snapshot():
            *_, envelope = self._simulate(contract, function, argument, reader)
        return envelope.SerializeToString()

    def blocks(self, start: int, *, follow: bool = False) -> Iterator[common.Block]:
        self._check_open()
        with self._reader() as reader:
            end = None if follow else reader.height
            while not (follow and self._closed) and (end is None or start < end):
                found = reader.kept_blocks(start, _BLOCKS_PER_READ)[: None if end is None else end - start]
                yield from map(common.Block.FromString, found)
                start += len(found)
                if not found:
                    if not follow:
                        raise Unavailable(f"{self._path} has lost block {start}; restore it from a backup.")
                    with _commits:  # held while looking again, so that no commit falls before the wait
                        if not self._closed and not reader.kept_blocks(start, 1):
                            _commits.wait(_OTHER_PROCESSES_S)

    def close(self) -> None:
        with self._lending:
            self._closed = True
            while self._idle_readers:
                self._idle_readers.pop().close()
        with _commits:
            _commits.notify_all()
        self._writer.close()

    def _check_open(self) -> None:
        if self._closed:
            raise Unavailable(f"The connection to the ledger in {self._path} has been closed.")

    def _contract(self) -> Contract:
        with self._building:
            if self._built is None:
                self._built = self._build()
            return self._built

    @contextmanager
    def _reader(self) -> Iterator[WorldState]:
        """Lends a connection of the caller's own, so that reads wait neither for a commit nor for each other."""
        with self._lending:
            reader = self._idle_readers.pop() if self._idle_readers else WorldState(self._path)
        try:
            yield reader
        finally:
            self._idle_readers.append(reader)  # with no lock: the collector may end a `blocks` anywhere
            if self._closed:
                reader.close()

    def _simulate(
        self, contract: Contract, function: str, argument: bytes, state: WorldState
    ) -> tuple[str, bytes, dict[str, bytes | None], common.Envelope]:
        time_ms = self._clock()
        proposal = propose(self._identity, function, argument, time_ms=time_ms)
        read_write_set = ReadWriteSet(state)
        call = Call(function, argument, caller_of(self._identity.creator), proposal.tx_id, time_ms)
        try:
            result = contract(call, read_write_set)
        except (Refused, NotReady, TooNew):
            raise
        except Exception as error:  # as on Fabric, a broken contract has decided nothing
            log.exception("transaction %s failed", call.tx_id)
            raise Unavailable(
                f"{function} has no effect: the contract failed with {type(error).__name__}. The log has the details."
            ) from error
        envelope = endorsed_envelope(proposal, self._peers, CHAINCODE, effects_of(read_write_set), result)
        return proposal.tx_id, result, read_write_set.writes, envelope

    def _found(self, genesis: common.Block, admin: Identity) -> None:
        with self._writer.writing():
            if self._writer.height:
                return
            genesis.metadata.metadata[common.TRANSACTIONS_FILTER] = bytes([VALID])
            self._writer.add_configuration(0, genesis.data.data[0])
            self._keep(genesis)

            policy = ApplicationPolicy(channel_config_policy_reference=ENDORSEMENT_POLICY)
            argument = CommitChaincodeDefinitionArgs(
                sequence=1, name=CHAINCODE, version=_VERSION, validation_parameter=policy.SerializeToString()
            ).SerializeToString()
            proposal = propose(admin, "CommitChaincodeDefinition", argument, chaincode=LIFECYCLE, time_ms=self._clock())
            entries = definition_entries(CHAINCODE, _VERSION, policy)
            envelope = endorsed_envelope(proposal, self._peers, LIFECYCLE, write_set(entries), b"")
            self._append(proposal.tx_id, sign_envelope(admin, envelope), LIFECYCLE, entries)

    def _append(self, tx_id: str, envelope: common.Envelope, namespace: str, writes: Mapping[str, bytes | None]) -> int:
        state = self._writer
        number = state.height
        self._keep(ordered_block(number, state.head_hash, [envelope.SerializeToString()], self._orderer))
        state.add_transaction(tx_id, (number, 0))
        state.write(namespace, ((key.encode(), value) for key, value in writes.items()), (number, 0))
        return number

    def _keep(self, block: common.Block) -> None:
        self._writer.add_header(block.header.number, header_hash(block.header))
        self._writer.keep_block(block.header.number, block.SerializeToString())


def write_set(writes: Mapping[str, bytes | None]) -> KVRWSet:
    effects = KVRWSet()
    for key, value in sorted(writes.items()):
        effects.writes.add(key=key, value=value, is_delete=value is None)
        if is_fence(key):
            effects.metadata_writes.add(key=key).entries.add(name=FENCE, value=FENCE.encode())
    return effects


def effects_of(read_write_set: ReadWriteSet) -> KVRWSet:
    effects = write_set(read_write_set.writes)
    for key, version in sorted(read_write_set.reads.items()):
        read = effects.reads.add(key=key)
        if version:
            read.version.block_num, read.version.tx_num = version
    effects.range_queries_info.extend(record_scan(*scan) for scan in read_write_set.scans.items())
    return effects


def endorsed_envelope(
    proposal: Proposal, peers: Iterable[Identity], chaincode: str, effects: KVRWSet, result: bytes
) -> common.Envelope:
    results = TxReadWriteSet(ns_rwset=[NsReadWriteSet(namespace=chaincode, rwset=effects.SerializeToString())])
    action = ChaincodeAction(
        results=results.SerializeToString(),
        response=Response(status=common.SUCCESS, payload=result),
        chaincode_id=ChaincodeID(name=chaincode, version=_VERSION),
    )
    header = proposal.header
    response = ProposalResponsePayload(
        proposal_hash=proposal_hash(header.channel_header, header.signature_header, proposal.payload),
        extension=action.SerializeToString(),
    ).SerializeToString()
    return assemble(proposal, response, endorsements_by(peers, response))


def endorsements_by(peers: Iterable[Identity], response: bytes) -> list[Endorsement]:
    return [Endorsement(endorser=peer.creator, signature=peer.sign(response + peer.creator)) for peer in peers]


def ordered_block(number: int, previous_hash: bytes, envelopes: Sequence[bytes], orderer: Identity) -> common.Block:
    """Builds a block signed as a Raft orderer signs, with every transaction flagged valid."""
    header = common.BlockHeader(number=number, previous_hash=previous_hash, data_hash=data_hash(envelopes))
    value = common.OrdererBlockMetadata(last_config=common.LastConfig(index=0)).SerializeToString()
    signer = common.SignatureHeader(creator=orderer.creator, nonce=os.urandom(24)).SerializeToString()
    signature = common.MetadataSignature(
        signature_header=signer, signature=orderer.sign(value + signer + header_bytes(header))
    )
    metadata = [b""] * len(common.BlockMetadataIndex.keys())
    metadata[common.SIGNATURES] = common.Metadata(value=value, signatures=[signature]).SerializeToString()
    metadata[common.TRANSACTIONS_FILTER] = bytes([VALID]) * len(envelopes)
    return common.Block(
        header=header, data=common.BlockData(data=envelopes), metadata=common.BlockMetadata(metadata=metadata)
    )
