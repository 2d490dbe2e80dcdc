"""Connects to one peer or orderer by its organisation's TLS root, and reads what its errors say."""

import re
from dataclasses import dataclass
from typing import Any

import grpc
from fabric_protos.common.common_pb2 import SUCCESS, Envelope
from fabric_protos.gateway.gateway_pb2 import ErrorDetail
from fabric_protos.gateway.gateway_pb2_grpc import GatewayStub
from fabric_protos.orderer.ab_pb2_grpc import AtomicBroadcastStub
from fabric_protos.peer.events_pb2_grpc import DeliverStub
from fabric_protos.peer.peer_pb2_grpc import EndorserStub
from google.rpc.status_pb2 import Status

from fl_core.base.endpoints import Endpoint
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.protocol.genesis import MAX_MESSAGE_BYTES

# The statuses with which a chaincode turns a call down. Fabric endorses nothing from 400 up.
REFUSED, WRONG_TIME, NOT_READY, BROKEN = 400, 408, 425, 500

MESSAGE_SIZES = (
    ("grpc.max_send_message_length", MAX_MESSAGE_BYTES),
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
)
_OPTIONS = (
    *MESSAGE_SIZES,
    ("grpc.max_metadata_size", 1024 * 1024),  # every endorser's refusal comes in the trailer
    # Finds a connection that has gone silent. Fabric ends one that pings more than once a minute.
    ("grpc.keepalive_time_ms", 65_000),
    ("grpc.keepalive_timeout_ms", 15_000),
    ("grpc.http2.ping_timeout_ms", 15_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 250),
    ("grpc.use_local_subchannel_pool", 1),  # or a new connection inherits another's backoff
    ("grpc.enable_http_proxy", 0),
)
_CHAINCODE_ANSWER = re.compile(r"chaincode response (\d+), (.*)", re.DOTALL)


class Peer:
    """A gRPC connection to one organisation's peer."""

    def __init__(self, consortium: Consortium, organisation: str) -> None:
        self.organisation = organisation
        self.address = consortium.nearby(consortium.endpoint(organisation, "peer")).address
        credentials = grpc.ssl_channel_credentials(consortium.tls_roots[organisation])
        self._channel = grpc.secure_channel(self.address, credentials, _OPTIONS)
        self.gateway = GatewayStub(self._channel)
        self.deliver = DeliverStub(self._channel)
        self.endorser = EndorserStub(self._channel)

    def close(self) -> None:
        self._channel.close()


class Orderer:
    """A gRPC connection to one orderer."""

    def __init__(self, consortium: Consortium, endpoint: Endpoint) -> None:
        credentials = grpc.ssl_channel_credentials(consortium.tls_roots[endpoint.organisation])
        self._channel = grpc.secure_channel(consortium.nearby(endpoint).address, credentials, _OPTIONS)
        self.service = AtomicBroadcastStub(self._channel)

    def offer(self, envelope: Envelope, timeout: float) -> bool:
        """Broadcasts a transaction, and says whether the orderer took it."""
        try:
            answers = self.service.Broadcast(iter([envelope]), timeout=timeout)
            return [answer.status for answer in answers] == [SUCCESS]
        except grpc.RpcError:
            return False

    def close(self) -> None:
        self._channel.close()


@dataclass(frozen=True)
class Complaint:
    """One organisation's reason for failing a call."""

    organisation: str
    message: str
    status: int | None = None  # the chaincode's, when it is the chaincode that complains

    def __str__(self) -> str:
        return f"{self.organisation}: {self.message}"


def complaints(error: grpc.RpcError, peer: Peer) -> tuple[Complaint, ...]:
    """Returns what each endorser or orderer said, or else what became of the call to `peer`."""
    found = []
    trailers: Any = error.trailing_metadata()
    for name, value in trailers or ():
        if name == "grpc-status-details-bin":
            for packed in Status.FromString(value).details:
                detail = ErrorDetail.FromString(packed.value)
                answer = _CHAINCODE_ANSWER.fullmatch(detail.message)
                message, status = (answer[2], int(answer[1])) if answer else (detail.message, None)
                found.append(Complaint(detail.msp_id, message, status))
    if found:
        return tuple(found)
    message = error.details() or error.code().name
    if message.startswith("failed to connect"):
        message = f"its peer at {peer.address} does not answer; `fabric-up` starts it"
    return (Complaint(peer.organisation, message),)
