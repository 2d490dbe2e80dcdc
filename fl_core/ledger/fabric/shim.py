"""Serves a contract to a Fabric peer as an external chaincode, over mutual TLS.

The peer has checked each caller's signature and membership. Calls run side by side on one stream. Every call is
answered, whatever the contract does, and no argument or value is logged.
"""

import logging
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import SimpleQueue

import grpc
from fabric_protos.common import common_pb2 as common
from fabric_protos.ledger.queryresult.kv_query_result_pb2 import KV
from fabric_protos.peer import chaincode_shim_pb2 as shim
from fabric_protos.peer.chaincode_pb2 import ChaincodeAdditionalParams, ChaincodeID, ChaincodeInput
from fabric_protos.peer.chaincode_shim_pb2 import ChaincodeMessage as Message
from fabric_protos.peer.chaincode_shim_pb2_grpc import ChaincodeServicer, add_ChaincodeServicer_to_server
from fabric_protos.peer.proposal_pb2 import Proposal
from fabric_protos.peer.proposal_response_pb2 import Response
from grpc_health.v1.health import HealthServicer
from grpc_health.v1.health_pb2_grpc import add_HealthServicer_to_server

from fl_core.base.clock import now_ms
from fl_core.base.errors import TooNew
from fl_core.ledger.contract_api import (
    CLOCK_TOLERANCE_MS,
    FENCE,
    PROBE,
    Call,
    Contract,
    NotReady,
    Refused,
    is_fence,
)
from fl_core.ledger.fabric.peers import BROKEN, MESSAGE_SIZES, NOT_READY, REFUSED, WRONG_TIME
from fl_core.ledger.protocol.blocks import time_of
from fl_core.ledger.protocol.genesis import MAX_MESSAGE_BYTES
from fl_core.ledger.protocol.identity import Identity, caller_of, key_pem
from fl_core.ledger.world_state import LAST_CHARACTER, scan_end

log = logging.getLogger(__name__)

SERVER_OPTIONS = (
    *MESSAGE_SIZES,
    # The peer pings every minute, which by default counts as abuse and ends an idle stream.
    ("grpc.http2.min_ping_interval_without_data_ms", 30_000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.so_reuseport", 0),
)

_CONCURRENT_CALLS = 128
_MAX_PAYLOAD_BYTES = MAX_MESSAGE_BYTES - 64 * 1024  # a larger message would end the stream for every call
_BATCH_BYTES = 4 * 1024 * 1024
_MAX_REFUSAL_CHARACTERS = 50_000  # it travels in a gRPC trailer


class PeerError(Exception):
    """The peer could not do what a call asked of the state."""


def serve(contract: Contract, package_id: str, address: str, tls: Identity, client_root: bytes) -> grpc.Server:
    """Starts serving, to clients that `client_root` has certified."""
    server = grpc.server(ThreadPoolExecutor(8), options=SERVER_OPTIONS)
    add_ChaincodeServicer_to_server(Chaincode(contract, package_id), server)
    add_HealthServicer_to_server(HealthServicer(), server)
    credentials = grpc.ssl_server_credentials(
        [(key_pem(tls.key), tls.certificate)], client_root, require_client_auth=True
    )
    server.add_secure_port(address, credentials)
    server.start()
    return server


class Chaincode(ChaincodeServicer):
    """The gRPC service that a peer connects to."""

    def __init__(self, contract: Contract, package_id: str) -> None:
        self._contract = contract
        self._package_id = package_id

    def Connect(self, requests: Iterator[Message], context: object) -> Iterator[Message]:
        stream = _Stream(self._contract)
        yield Message(type=Message.REGISTER, payload=ChaincodeID(name=self._package_id).SerializeToString())
        threading.Thread(target=stream.read, args=(requests,), daemon=True).start()
        yield from iter(stream.outbox.get, None)  # the stream's only writer


class _Stream:
    """One peer's connection, which hands each of its messages to the call that it is for."""

    def __init__(self, contract: Contract) -> None:
        self.outbox: SimpleQueue[Message | None] = SimpleQueue()
        self.limits = ChaincodeAdditionalParams()
        self._contract = contract
        self._running: dict[tuple[str, str], _State] = {}
        self._workers = ThreadPoolExecutor(_CONCURRENT_CALLS)

    def read(self, requests: Iterator[Message]) -> None:
        try:
            for message in requests:
                self._receive(message)
        except grpc.RpcError:
            log.warning("the peer has gone")
        finally:
            for state in list(self._running.values()):
                state.replies.put(Message(type=Message.ERROR, payload=b"the peer has gone"))
            self._workers.shutdown(wait=False, cancel_futures=True)
            self.outbox.put(None)

    def _receive(self, message: Message) -> None:
        running = self._running.get((message.channel_id, message.txid))
        if message.type in (Message.RESPONSE, Message.ERROR):
            if running:
                running.replies.put(message)
        elif message.type in (Message.TRANSACTION, Message.INIT):
            if running:  # the peer gave up on it, and their reads must not be mixed
                self._complete(message, Response(status=BROKEN, message="this transaction is still running"))
            else:
                state = self._running[message.channel_id, message.txid] = _State(self, message)
                self._workers.submit(self._run, message, state, now_ms())
        elif message.type == Message.READY:
            self.limits = ChaincodeAdditionalParams.FromString(message.payload)
        elif message.type == Message.KEEPALIVE:
            self.outbox.put(message)

    def _run(self, message: Message, state: "_State", arrived_ms: int) -> None:
        try:
            response = self._respond(message, state, arrived_ms)
        except PeerError as error:
            log.warning("transaction %s failed at the peer: %s", message.txid, error)
            response = Response(status=BROKEN, message="the chaincode failed with PeerError; its log has the details")
        except BaseException as error:
            log.exception("transaction %s failed", message.txid)
            reason = f"the chaincode failed with {type(error).__name__}; its log has the details"
            response = Response(status=BROKEN, message=reason)
        del self._running[message.channel_id, message.txid]
        if response.status in (REFUSED, WRONG_TIME) and not _is_probe(message):
            facts = {"tx_id": message.txid, "status": response.status}
            log.info("transaction %(tx_id)s was turned down with status %(status)d", facts, extra=facts)
        self._complete(message, response)

    def _respond(self, message: Message, state: "_State", arrived_ms: int) -> Response:
        try:
            call = _call_of(message)
            if abs(call.time_ms - arrived_ms) > CLOCK_TOLERANCE_MS:
                apart = f"{abs(call.time_ms - arrived_ms) / 1000:.1f} s"
                reason = f"the call's time is {apart} from this endorser's clock; set both clocks"
                return Response(status=WRONG_TIME, message=reason)
            try:
                result = self._contract(call, state)
            finally:
                state.check()
            state.flush()
            return Response(status=200, payload=_fitting(result))
        except (Refused, NotReady) as answer:
            status = REFUSED if isinstance(answer, Refused) else NOT_READY
            return Response(status=status, message=str(answer)[:_MAX_REFUSAL_CHARACTERS])
        except TooNew as problem:
            return Response(status=BROKEN, message=str(problem))

    def _complete(self, message: Message, response: Response) -> None:
        self.outbox.put(_about(message, Message.COMPLETED, response.SerializeToString()))


class _State:
    """One call's `State`. Writes wait for the end of the call, and go in batches."""

    def __init__(self, stream: _Stream, call: Message) -> None:
        self.replies: SimpleQueue[Message] = SimpleQueue()
        self._stream = stream
        self._call = call
        self._writes: dict[str, bytes | None] = {}
        self._asking = threading.Lock()  # the peer takes one question at a time from a transaction
        self._failure: str | None = None

    def get(self, key: str) -> bytes | None:
        return self._ask(Message.GET_STATE, shim.GetState(key=_checked(key))) or None

    def get_many(self, keys: Sequence[str]) -> list[bytes | None]:
        if not self._stream.limits.use_get_multiple_keys:  # a peer before 3.1, or one set up without it
            return [self.get(key) for key in keys]
        size = self._stream.limits.max_size_get_multiple_keys
        values: list[bytes | None] = []
        for first in range(0, len(keys), size):
            question = shim.GetStateMultiple(keys=map(_checked, keys[first : first + size]))
            answer = shim.GetStateMultipleResult.FromString(self._ask(Message.GET_STATE_MULTIPLE, question))
            values += [value or None for value in answer.values]
        return values

    def scan(self, prefix: str) -> list[tuple[str, bytes]]:
        bounds = shim.GetStateByRange(startKey=prefix, endKey=scan_end(prefix))
        pages = [shim.QueryResponse.FromString(self._ask(Message.GET_STATE_BY_RANGE, bounds))]
        while pages[-1].has_more:
            more = self._ask(Message.QUERY_STATE_NEXT, shim.QueryStateNext(id=pages[-1].id))
            pages.append(shim.QueryResponse.FromString(more))
        entries = (KV.FromString(result.resultBytes) for page in pages for result in page.results)
        return [(entry.key, entry.value) for entry in entries]

    def put(self, key: str, value: bytes) -> None:
        if not value:
            raise ValueError(f"the value for {key!r} is empty, which Fabric would take for a deletion")
        self._writes[_checked(key)] = value

    def delete(self, key: str) -> None:
        self._writes[_checked(key)] = None

    def check(self) -> None:
        """Raises if the peer failed during this call, even if the contract caught the error."""
        if self._failure is not None:
            raise PeerError(self._failure)

    def flush(self) -> None:
        for key in filter(is_fence, self._writes):
            entry = shim.StateMetadata(metakey=FENCE, value=FENCE.encode())
            self._ask(Message.PUT_STATE_METADATA, shim.PutStateMetadata(key=key, metadata=entry))
        if self._stream.limits.use_write_batch:
            return self._flush_in_batches()
        for key, value in self._writes.items():
            if value:
                self._ask(Message.PUT_STATE, shim.PutState(key=key, value=value))
            else:
                self._ask(Message.DEL_STATE, shim.DelState(key=key))

    def _flush_in_batches(self) -> None:
        batch, size = shim.WriteBatchState(), 0
        for left, (key, value) in enumerate(self._writes.items(), 1 - len(self._writes)):
            batch.rec.add(key=key, value=value, type="PUT_STATE" if value else "DEL_STATE")
            size += len(key) + len(value or b"")
            if not left or size >= _BATCH_BYTES or len(batch.rec) == self._stream.limits.max_size_write_batch:
                self._ask(Message.WRITE_BATCH_STATE, batch)
                batch, size = shim.WriteBatchState(), 0

    def _ask(self, kind: int, question: Message) -> bytes:
        with self._asking:
            self.check()
            self._stream.outbox.put(_about(self._call, kind, _fitting(question.SerializeToString())))
            reply = self.replies.get()
            if reply.type == Message.ERROR:
                self._failure = reply.payload.decode(errors="replace")
            self.check()
            return reply.payload


def _is_probe(message: Message) -> bool:
    with suppress(Refused):
        return _call_of(message).function == PROBE
    return False


def _call_of(message: Message) -> Call:
    arguments = ChaincodeInput.FromString(message.payload).args
    if len(arguments) != 2 or not arguments[0]:
        raise Refused("a call is a function's name and one argument")
    header = common.Header.FromString(Proposal.FromString(message.proposal.proposal_bytes).header)
    creator = common.SignatureHeader.FromString(header.signature_header).creator
    time_ms = time_of(common.ChannelHeader.FromString(header.channel_header))
    return Call(arguments[0].decode(errors="replace"), arguments[1], caller_of(creator), message.txid, time_ms)


def _about(call: Message, kind: int, payload: bytes) -> Message:
    return Message(type=kind, payload=payload, txid=call.txid, channel_id=call.channel_id)


def _checked(key: str) -> str:
    """Refuses a key with NUL, which Fabric keeps for composite keys, or with the character that ends a scan."""
    if not key or "\0" in key or LAST_CHARACTER in key:
        raise ValueError(f"{key!r} cannot be a key")
    return key


def _fitting(payload: bytes) -> bytes:
    if len(payload) > _MAX_PAYLOAD_BYTES:
        raise ValueError(f"{len(payload)} bytes are more than one message to the peer can hold")
    return payload
