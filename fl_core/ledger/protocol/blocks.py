"""Parses Fabric's block format: its two hashes, and what an envelope holds.

Nothing here checks a signature. Bytes that Fabric could not read as a transaction raise `Malformed`.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

from fabric_protos.common import common_pb2 as common
from fabric_protos.ledger.rwset.kvrwset.kv_rwset_pb2 import HashedRWSet, KVRead, KVRWSet
from fabric_protos.ledger.rwset.rwset_pb2 import TxReadWriteSet
from fabric_protos.peer import transaction_pb2
from fabric_protos.peer.chaincode_event_pb2 import ChaincodeEvent
from fabric_protos.peer.chaincode_pb2 import ChaincodeInvocationSpec
from fabric_protos.peer.proposal_pb2 import (
    ChaincodeAction,
    ChaincodeHeaderExtension,
    ChaincodeProposalPayload,
)
from fabric_protos.peer.proposal_response_pb2 import ProposalResponsePayload
from google.protobuf.message import DecodeError

from fl_core.base.errors import Failed
from fl_core.ledger.contract_api import CHAINCODE

Version = tuple[int, int]  # the block and the place in it of the transaction that last wrote a key


class Malformed(Failed):
    """The bytes are not what Fabric's format puts in that place."""


@dataclass(frozen=True)
class Signed:
    """A claim, as yet unchecked, that a serialized identity signed a message."""

    signer: bytes
    signature: bytes
    message: bytes


@dataclass(frozen=True)
class Opened:
    """An envelope of any kind, read as far as its channel header."""

    envelope: common.Envelope
    payload: common.Payload
    header: common.ChannelHeader


@dataclass(frozen=True)
class Effects:
    """What a transaction read and wrote in one namespace. Private data shows as hashes, by collection."""

    public: KVRWSet
    private: tuple[tuple[str, HashedRWSet], ...]


@dataclass(frozen=True)
class Transaction:
    """A parsed call to a chaincode, with its result, its effects and its unchecked endorsements."""

    tx_id: str
    time_ms: int
    channel: str
    creator: bytes  # a serialized identity
    chaincode: str
    function: str
    argument: bytes
    status: int
    result: bytes
    writes: dict[str, bytes | None]  # in our namespace; None deletes
    effects: dict[str, Effects]  # in every namespace
    endorsements: tuple[Signed, ...]

    @property
    def reads(self) -> dict[str, Version | None]:
        ours = self.effects.get(CHAINCODE)
        return {read.key: version_of(read) for read in ours.public.reads} if ours else {}


def header_bytes(header: common.BlockHeader) -> bytes:
    """Encodes a header as orderers hash and sign it: the DER sequence of number, previous hash and data hash."""
    number = header.number.to_bytes(header.number.bit_length() // 8 + 1, "big")
    return _der(0x30, _der(0x02, number) + _der(0x04, header.previous_hash) + _der(0x04, header.data_hash))


def header_hash(header: common.BlockHeader) -> bytes:
    return sha256(header_bytes(header)).digest()


def data_hash(envelopes: Iterable[bytes]) -> bytes:
    digest = sha256()
    for envelope in envelopes:
        digest.update(envelope)
    return digest.digest()


def proposal_hash(channel_header: bytes, signature_header: bytes, proposal_payload: bytes) -> bytes:
    return sha256(channel_header + signature_header + proposal_payload).digest()


def flags_of(block: common.Block) -> bytes:
    """Returns the peer's validation code for each transaction. No signature covers these."""
    entries = block.metadata.metadata
    return entries[common.TRANSACTIONS_FILTER] if len(entries) > common.TRANSACTIONS_FILTER else b""


def decode(kind: Any, encoded: bytes) -> Any:
    try:
        return kind.FromString(encoded)
    except DecodeError as error:
        raise Malformed(f"its {kind.DESCRIPTOR.name} cannot be decoded") from error


def open_envelope(envelope: bytes) -> Opened:
    outer = decode(common.Envelope, envelope)
    payload = decode(common.Payload, outer.payload)
    return Opened(outer, payload, decode(common.ChannelHeader, payload.header.channel_header))


def signature_header(encoded: bytes) -> common.SignatureHeader:
    header = decode(common.SignatureHeader, encoded)
    if not header.nonce or not header.creator:
        raise Malformed("a signature header lacks its nonce or its creator")
    return header


def id_for(header: common.SignatureHeader) -> str:
    return sha256(header.nonce + header.creator).hexdigest()


def time_of(header: common.ChannelHeader) -> int:
    return header.timestamp.seconds * 1000 + header.timestamp.nanos // 1_000_000


def parse_transaction(envelope: bytes | Opened) -> Transaction:
    """Parses a transaction, and checks what needs no key and no state: its id and its proposal's hash."""
    opened = envelope if isinstance(envelope, Opened) else open_envelope(envelope)
    header, headers = opened.header, opened.payload.header
    if header.type != common.ENDORSER_TRANSACTION or header.epoch:
        raise Malformed("it is not a call to a chaincode")
    author = signature_header(headers.signature_header)
    if header.tx_id != id_for(author):
        raise Malformed("its id is not the hash of its nonce and creator")

    proposer, body, response, action = _unwrap(opened.payload)
    signature_header(proposer)
    proposed = body.chaincode_proposal_payload
    if not proposed or response.proposal_hash != proposal_hash(headers.channel_header, proposer, proposed):
        raise Malformed("its endorsed response answers another proposal")
    chaincode = decode(ChaincodeHeaderExtension, header.extension).chaincode_id.name
    if not chaincode or chaincode != action.chaincode_id.name or not action.chaincode_id.version:
        raise Malformed("its response does not come from the chaincode that it called")
    if action.events and decode(ChaincodeEvent, action.events).chaincode_id != chaincode:
        raise Malformed("its event does not come from the chaincode that it called")

    function, argument, *_ = *_arguments(proposed), b"", b""
    effects = _effects(action.results)
    endorsed = body.action.proposal_response_payload
    return Transaction(
        tx_id=header.tx_id,
        time_ms=time_of(header),
        channel=header.channel_id,
        creator=author.creator,
        chaincode=chaincode,
        function=function.decode(errors="replace"),
        argument=argument,
        status=action.response.status,
        result=action.response.payload,
        writes=writes_of(effects[CHAINCODE].public) if CHAINCODE in effects else {},
        effects=effects,
        endorsements=tuple(
            Signed(each.endorser, each.signature, endorsed + each.endorser) for each in body.action.endorsements
        ),
    )


def committed_writes(block: common.Block) -> Iterator[tuple[str, bytes | None]]:
    """Yields our namespace's writes in order, on the word of the peer that flagged the block."""
    flags = flags_of(block)
    if block.header.number and len(flags) != len(block.data.data):
        raise Malformed(f"block {block.header.number} does not have one validation flag a transaction")
    for envelope, flag in zip(block.data.data, flags, strict=False):
        if flag != transaction_pb2.VALID:
            continue
        opened = open_envelope(envelope)
        if opened.header.type == common.ENDORSER_TRANSACTION:
            *_, action = _unwrap(opened.payload)
            for namespace in decode(TxReadWriteSet, action.results).ns_rwset:
                if namespace.namespace == CHAINCODE:
                    yield from writes_of(decode(KVRWSet, namespace.rwset)).items()


def writes_of(public: KVRWSet) -> dict[str, bytes | None]:
    """Returns the writes as Fabric applies them: an empty value deletes, and a deletion outweighs a write."""
    writes: dict[str, bytes | None] = {}
    for write in public.writes:
        key = write.key
        if writes.get(key, b"") is not None:
            writes[key] = None if write.is_delete else write.value or None
    return writes


def version_of(read: KVRead) -> Version | None:
    return (read.version.block_num, read.version.tx_num) if read.HasField("version") else None


def _der(tag: int, contents: bytes) -> bytes:
    size = len(contents)
    if size < 0x80:
        return bytes([tag, size]) + contents
    width = (size.bit_length() + 7) // 8
    return bytes([tag, 0x80 | width]) + size.to_bytes(width, "big") + contents


def _unwrap(
    payload: common.Payload,
) -> tuple[bytes, transaction_pb2.ChaincodeActionPayload, ProposalResponsePayload, ChaincodeAction]:
    actions = decode(transaction_pb2.Transaction, payload.data).actions
    if len(actions) != 1:
        raise Malformed(f"it holds {len(actions)} actions, not one")
    body = decode(transaction_pb2.ChaincodeActionPayload, actions[0].payload)
    response = decode(ProposalResponsePayload, body.action.proposal_response_payload)
    return actions[0].header, body, response, decode(ChaincodeAction, response.extension)


def _arguments(proposed: bytes) -> list[bytes]:
    try:
        invocation = decode(ChaincodeInvocationSpec, decode(ChaincodeProposalPayload, proposed).input)
    except Malformed:
        return []  # a committing peer only hashes these bytes, so they cannot make a transaction invalid
    return list(invocation.chaincode_spec.input.args)


def _effects(results: bytes) -> dict[str, Effects]:
    effects = {}
    for namespace in decode(TxReadWriteSet, results).ns_rwset:
        if namespace.namespace in effects:
            raise Malformed("it lists a namespace twice")
        private = tuple(
            (collection.collection_name, decode(HashedRWSet, collection.hashed_rwset))
            for collection in namespace.collection_hashed_rwset
        )
        effects[namespace.namespace] = Effects(decode(KVRWSet, namespace.rwset), private)
    return effects
