"""Acts as an organisation's administrator: queries its peer, and updates its part of the channel's configuration."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any

import grpc
from fabric_protos.common import common_pb2 as common
from fabric_protos.common.configtx_pb2 import ConfigUpdate, ConfigUpdateEnvelope
from fabric_protos.gateway.gateway_pb2 import SubmitRequest
from fabric_protos.peer.proposal_response_pb2 import Response
from google.protobuf.message import Message

from fl_core.base.errors import Unavailable
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.contract_api import LIFECYCLE
from fl_core.ledger.fabric.client import FabricLedger
from fl_core.ledger.fabric.peers import Peer, complaints
from fl_core.ledger.protocol.proposal import new_header, propose, sign_envelope
from fl_core.ledger.validation.channel import Channel

TIMEOUT_S = 20


class Administrator:
    """Calls one organisation's peer as its administrator. A call that raises `Unavailable` may be repeated."""

    def __init__(self, consortium: Consortium, organisation: str) -> None:
        self.consortium, self.organisation = consortium, organisation
        self._identity = consortium.identity(organisation, "admin")

    def ask(self, chaincode: str, function: str, argument: bytes, *, on_channel: bool = False) -> Response:
        """Calls one of the peer's system chaincodes, and returns its response whatever the status."""
        channel = self.consortium.channel if on_channel else ""
        proposal = propose(self._identity, function, argument, chaincode=chaincode, channel=channel)
        with closing(Peer(self.consortium, self.organisation)) as peer:
            try:
                return peer.endorser.ProcessProposal(proposal.signed, timeout=TIMEOUT_S).response
            except grpc.RpcError as error:
                raise Unavailable(str(complaints(error, peer)[0])) from error

    def ask_for_payload(self, chaincode: str, function: str, argument: bytes, *, on_channel: bool = False) -> bytes:
        response = self.ask(chaincode, function, argument, on_channel=on_channel)
        if response.status != common.SUCCESS:
            raise Unavailable(f"{self.organisation}'s peer answered: {response.message}")
        return response.payload

    def submit(self, endorsers: Sequence[str], function: str, argument: Message) -> None:
        """Submits a transaction of the chaincode lifecycle."""
        with closing(self.ledger(chaincode=LIFECYCLE, endorsers=endorsers)) as ledger:
            ledger.submit(function, argument.SerializeToString())

    def ledger(self, **options: Any) -> FabricLedger:
        return FabricLedger(self.consortium, self._identity, patience=0, commit_patience=TIMEOUT_S, **options)

    def configuration_block(self) -> common.Block:
        return common.Block.FromString(self.ask_for_payload("cscc", "GetConfigBlock", self.consortium.channel.encode()))

    def own_value(self, key: str) -> bytes:
        return Channel.from_block(self.configuration_block()).value_of(self.organisation, key)

    def change_own_value(self, key: str, old: bytes, new: bytes) -> None:
        """Sends a configuration update of one value. It has taken effect once `own_value` shows it."""
        channel = Channel.from_block(self.configuration_block())
        update = ConfigUpdate(channel_id=channel.name)
        current, read, written = channel.config.channel_group, update.read_set, update.write_set
        for name in ("Application", channel.groups[self.organisation]):
            read.version = written.version = current.version
            current, read, written = current.groups[name], read.groups[name], written.groups[name]
        read.version = written.version = current.version
        value = written.values[key]
        value.CopyFrom(current.values[key])
        if value.value != old:
            raise Unavailable(f"the channel's configuration of {self.organisation} has just changed")
        value.version, value.value = value.version + 1, new
        self._order(update)

    def _order(self, update: ConfigUpdate) -> None:
        tx_id, header = new_header(self._identity.creator, common.CONFIG_UPDATE, update.channel_id)
        signed = ConfigUpdateEnvelope(config_update=update.SerializeToString())
        signature = self._identity.sign(header.signature_header + signed.config_update)
        signed.signatures.add(signature_header=header.signature_header, signature=signature)
        payload = common.Payload(header=header, data=signed.SerializeToString()).SerializeToString()
        envelope = sign_envelope(self._identity, common.Envelope(payload=payload))
        request = SubmitRequest(transaction_id=tx_id, channel_id=update.channel_id, prepared_transaction=envelope)
        with closing(Peer(self.consortium, self.organisation)) as peer:
            try:
                peer.gateway.Submit(request, timeout=TIMEOUT_S)
            except grpc.RpcError as error:
                raise Unavailable("; ".join(map(str, complaints(error, peer)))) from error
