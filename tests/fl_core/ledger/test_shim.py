"""The shim against a scripted peer, for what a real one cannot be made to do on demand."""

import threading
from contextlib import suppress
from queue import SimpleQueue

import pytest
from fabric_protos.peer.chaincode_pb2 import ChaincodeInput
from fabric_protos.peer.chaincode_shim_pb2 import ChaincodeMessage as Message
from fabric_protos.peer.proposal_response_pb2 import Response

from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.fabric import shim
from fl_core.ledger.protocol.genesis import MAX_MESSAGE_BYTES
from fl_core.ledger.protocol.proposal import propose


@pytest.fixture
def start(tmp_path):
    """Starts one call of a contract, and returns the way to the shim and the way back."""
    proposal = propose(Consortium.create(tmp_path, "embedded").identity("Operator", "gateway"), "f", b"")
    inbox = SimpleQueue()

    def send(kind, payload=b""):
        inbox.put(kind and Message(type=kind, payload=payload, txid="t", proposal=proposal.signed))

    def start(contract):
        outbox = shim.Chaincode(contract, "id").Connect(iter(inbox.get, None), None)
        assert next(outbox).type == Message.REGISTER
        send(Message.TRANSACTION, ChaincodeInput(args=[b"f", b""]).SerializeToString())
        return send, outbox

    yield start
    send(None)


def status(message):
    assert message.type == Message.COMPLETED
    return Response.FromString(message.payload).status


def test_a_peers_error_fails_the_call_even_if_the_contract_swallows_it(start):
    def contract(call, state):
        with suppress(Exception):
            state.get("key")
        return b"fine"

    send, outbox = start(contract)
    assert next(outbox).type == Message.GET_STATE
    send(Message.ERROR, b"disk")
    assert status(next(outbox)) == 500


def test_a_write_that_the_peer_rejects_fails_the_call(start):
    send, outbox = start(lambda call, state: state.put("key", b"value") or b"")
    assert next(outbox).type == Message.PUT_STATE
    send(Message.ERROR, b"no")
    assert status(next(outbox)) == 500


@pytest.mark.parametrize("contract", [lambda *_: None, lambda *_: bytes(MAX_MESSAGE_BYTES), lambda *_: exit(1)])
def test_a_call_is_answered_whatever_the_contract_does(start, contract):
    send, outbox = start(contract)
    assert status(next(outbox)) == 500
    send(Message.KEEPALIVE)
    assert next(outbox).type == Message.KEEPALIVE


def test_a_call_waiting_for_a_peer_that_has_gone_is_released(start):
    released = threading.Event()

    def contract(call, state):
        try:
            return state.get("key")
        finally:
            released.set()

    send, outbox = start(contract)
    next(outbox)
    send(None)
    assert released.wait(30)


def test_the_peers_pings_every_minute_are_allowed():
    options = dict(shim.SERVER_OPTIONS)
    assert options["grpc.http2.min_ping_interval_without_data_ms"] < 60_000
    assert options["grpc.keepalive_permit_without_calls"]
