"""Builds a call as Fabric carries it: a signed proposal, and then an envelope holding the endorsements."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

from fabric_protos.common import common_pb2 as common
from fabric_protos.orderer.ab_pb2 import SeekInfo
from fabric_protos.peer import chaincode_pb2, proposal_pb2, transaction_pb2
from fabric_protos.peer.proposal_response_pb2 import Endorsement

from fl_core.base.clock import now_ms
from fl_core.ledger.contract_api import CHAINCODE, CHANNEL
from fl_core.ledger.protocol.blocks import id_for
from fl_core.ledger.protocol.identity import Identity


@dataclass(frozen=True)
class Proposal:
    """A signed call, with the parts that its transaction will repeat."""

    tx_id: str
    signed: proposal_pb2.SignedProposal
    header: common.Header
    payload: bytes  # a ChaincodeProposalPayload


def propose(
    identity: Identity,
    function: str,
    argument: bytes,
    *,
    chaincode: str = CHAINCODE,
    channel: str = CHANNEL,
    time_ms: int | None = None,
) -> Proposal:
    target = chaincode_pb2.ChaincodeID(name=chaincode)
    extension = proposal_pb2.ChaincodeHeaderExtension(chaincode_id=target).SerializeToString()
    tx_id, header = new_header(identity.creator, common.ENDORSER_TRANSACTION, channel, extension, time_ms)
    spec = chaincode_pb2.ChaincodeSpec(
        chaincode_id=target, input=chaincode_pb2.ChaincodeInput(args=[function.encode(), argument])
    )
    invocation = chaincode_pb2.ChaincodeInvocationSpec(chaincode_spec=spec).SerializeToString()
    payload = proposal_pb2.ChaincodeProposalPayload(input=invocation).SerializeToString()
    body = proposal_pb2.Proposal(header=header.SerializeToString(), payload=payload).SerializeToString()
    signed = proposal_pb2.SignedProposal(proposal_bytes=body, signature=identity.sign(body))
    return Proposal(tx_id, signed, header, payload)


def new_header(
    creator: bytes, kind: int, channel: str, extension: bytes = b"", time_ms: int | None = None
) -> tuple[str, common.Header]:
    """Returns a transaction id, and the header with the fresh nonce from which it follows."""
    author = common.SignatureHeader(creator=creator, nonce=os.urandom(24))
    tx_id = id_for(author)
    channel_header = common.ChannelHeader(type=kind, channel_id=channel, tx_id=tx_id, extension=extension)
    channel_header.timestamp.FromMilliseconds(now_ms() if time_ms is None else time_ms)
    return tx_id, common.Header(
        channel_header=channel_header.SerializeToString(),
        signature_header=author.SerializeToString(),
    )


def assemble(proposal: Proposal, response_payload: bytes, endorsements: Iterable[Endorsement]) -> common.Envelope:
    """Builds the transaction's envelope, not yet signed by its creator."""
    endorsed = transaction_pb2.ChaincodeEndorsedAction(
        proposal_response_payload=response_payload, endorsements=endorsements
    )
    body = transaction_pb2.ChaincodeActionPayload(chaincode_proposal_payload=proposal.payload, action=endorsed)
    action = transaction_pb2.TransactionAction(
        header=proposal.header.signature_header, payload=body.SerializeToString()
    )
    transaction = transaction_pb2.Transaction(actions=[action]).SerializeToString()
    return common.Envelope(payload=common.Payload(header=proposal.header, data=transaction).SerializeToString())


def seek_request(identity: Identity, channel: str, seek: SeekInfo) -> common.Envelope:
    """Builds the signed request for blocks that a peer or an orderer takes."""
    _, header = new_header(identity.creator, common.DELIVER_SEEK_INFO, channel)
    payload = common.Payload(header=header, data=seek.SerializeToString()).SerializeToString()
    return sign_envelope(identity, common.Envelope(payload=payload))


def sign_envelope(identity: Identity, envelope: common.Envelope) -> common.Envelope:
    """Signs `envelope` in place, and returns it."""
    envelope.signature = identity.sign(envelope.payload)
    return envelope
