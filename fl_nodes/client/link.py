"""A node's connection to the gateway. Nothing that arrives over it is believed without a check."""

import hashlib
import io
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Protocol, TypeVar

import grpc

from fl_core.base.errors import Unavailable
from fl_core.base.proxy import proxy_options, route_to
from fl_core.base.retry import attempts
from fl_core.base.text import excerpt
from fl_core.base.transport import CHUNK_BYTES, HEARTBEAT_SECONDS, MAX_MESSAGE_BYTES, USER_AGENT
from fl_core.ledger.contract_api import Refused
from fl_core.messages.generated import node_pb2 as api
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.generated.node_pb2_grpc import GatewayStub
from fl_core.terminal.progress import progress

T = TypeVar("T")

_CALL_SECONDS = 120
_HANDSHAKE_SECONDS = 5
_BUSY_SECONDS = 3
_GLANCE_SECONDS = 0.25
_RATE_LIMIT_SECONDS = 15
_OPTIONS = [
    ("grpc.primary_user_agent", USER_AGENT),
    ("grpc.max_receive_message_length", 4 * MAX_MESSAGE_BYTES),
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 2000),
]


class Link(Protocol):
    """The gateway's calls, as a node makes them."""

    def close(self) -> None: ...

    def enrol(self, request: api.EnrolRequest) -> api.Credentials: ...

    def read(self, ask: pb.Ask) -> api.Endorsed: ...

    def watch(self, interest: api.Interest, interrupted: Callable[[], bool]) -> api.Endorsed:
        """Waits for news. Returns an empty message if none came, or as soon as `interrupted` is true."""
        ...

    def training(self, participant: bytes, round_: int) -> AbstractContextManager[None]:
        """Keeps telling the gateway that this node is busy with a round, so that the round waits for it."""
        ...

    def download(self, digest: bytes, size: int) -> bytes:
        """Returns a stored file, unchecked, and stops soon after `size` bytes."""
        ...

    def upload(self, statement: pb.Signed, contents: bytes) -> pb.Signed: ...

    def file(self, filing: pb.Filing) -> None: ...

    def predict(self, query: api.Query) -> pb.Signed: ...


def fetch(link: Link, digest: bytes, size: int, what: str) -> bytes:
    """Downloads a file and checks it against its digest."""
    contents = link.download(digest, size)
    if hashlib.sha256(contents).digest() != digest:
        # Its store may be damaged, which the operator can mend.
        raise Unavailable(
            f"it sent something other than {what} as the ledger names it; if that lasts, tell the auditor"
        )
    return contents


class GrpcLink:
    """A `Link` over gRPC with mutual TLS."""

    def __init__(self, invite: api.Invite, credentials: api.Credentials | None = None, tls_key: bytes = b"") -> None:
        """Prepares the connection. Without credentials it can only enrol."""
        self._invite, self._credentials = invite, credentials
        own = (tls_key, credentials.certificate) if credentials else (invite.tls_key, invite.tls_certificate)
        self._channel = self._connect(*own)
        self._stub = GatewayStub(self._channel)

    def close(self) -> None:
        self._channel.close()

    def shake_hands(self) -> None:
        """Connects, with both certificates checked, and sends nothing."""
        ready = grpc.channel_ready_future(self._channel)
        try:
            ready.result(_HANDSHAKE_SECONDS)
        except grpc.FutureTimeoutError:
            ready.cancel()
            # gRPC tells why it cannot connect only to a call. This one is empty and names no method.
            nothing: grpc.UnaryUnaryMultiCallable[bytes, bytes] = self._channel.unary_unary("/")
            with self._reporting():
                nothing(b"", timeout=1)

    def enrol(self, request: api.EnrolRequest) -> api.Credentials:
        with self._reporting():
            return self._stub.Enrol(request, timeout=_CALL_SECONDS)

    def read(self, ask: pb.Ask) -> api.Endorsed:
        return self._when_allowed(lambda: self._stub.Read(ask, timeout=_CALL_SECONDS))

    def watch(self, interest: api.Interest, interrupted: Callable[[], bool]) -> api.Endorsed:
        call = self._stub.Watch.future(interest, timeout=HEARTBEAT_SECONDS + _CALL_SECONDS)
        try:
            while True:
                try:
                    with self._reporting():
                        return call.result(_GLANCE_SECONDS)
                except grpc.FutureTimeoutError:
                    if interrupted():
                        return api.Endorsed()
        finally:
            call.cancel()

    @contextmanager
    def training(self, participant: bytes, round_: int) -> Iterator[None]:
        busy, done = (
            api.Interest(ask=pb.Ask(participant=participant), done_with=round_, training_for=round_),
            threading.Event(),
        )

        def keep_telling() -> None:
            for _ in attempts(pause=_BUSY_SECONDS, stop=done):
                with suppress(grpc.RpcError, ValueError):  # the second if the channel has been closed
                    self._stub.Watch(busy, timeout=_BUSY_SECONDS)

        threading.Thread(target=keep_telling, daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def download(self, digest: bytes, size: int) -> bytes:
        received = io.BytesIO()
        with self._reporting(), progress("downloading") as report:
            call = self._stub.Download(api.FileRequest(digest=digest))
            for chunk in call:
                received.write(chunk.data)
                report(received.tell(), size)
                if received.tell() > size:
                    call.cancel()
                    break
        return received.getvalue()

    def upload(self, statement: pb.Signed, contents: bytes) -> pb.Signed:
        def parts() -> Iterator[api.UploadPart]:
            yield api.UploadPart(statement=statement)
            for start in range(0, len(contents), CHUNK_BYTES):
                yield api.UploadPart(data=contents[start : start + CHUNK_BYTES])
                report(start, len(contents))

        with self._reporting(), progress("uploading") as report:
            return self._stub.Upload(parts())

    def file(self, filing: pb.Filing) -> None:
        self._when_allowed(lambda: self._stub.File(filing, timeout=_CALL_SECONDS))

    def predict(self, query: api.Query) -> pb.Signed:
        """Asks the prediction service on a new connection, under the certificate that all participants share."""
        shared = self._credentials or api.Credentials()
        with self._connect(shared.shared_key, shared.shared_certificate) as channel:
            return self._when_allowed(lambda: GatewayStub(channel).Predict(query, timeout=10 * _CALL_SECONDS))

    def _when_allowed(self, call: Callable[[], T]) -> T:
        """Waits out a rate limit."""
        with self._reporting():
            for _ in attempts(_RATE_LIMIT_SECONDS, pause=1):
                try:
                    return call()
                except grpc.RpcError as error:
                    if error.code() != grpc.StatusCode.RESOURCE_EXHAUSTED:
                        raise
            return call()

    def _connect(self, key: bytes, certificate: bytes) -> grpc.Channel:
        credentials = grpc.ssl_channel_credentials(self._invite.gateway_authority, key, certificate)
        return grpc.secure_channel(self._invite.address, credentials, [*_OPTIONS, *proxy_options(self._invite.address)])

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            details = excerpt(error.details() or "")
            if error.code() in (grpc.StatusCode.FAILED_PRECONDITION, grpc.StatusCode.PERMISSION_DENIED):
                raise Refused(details) from None
            if error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED:
                raise Unavailable(f"the gateway turned the call away: {details}") from None
            raise Unavailable(f"the gateway at {route_to(self._invite.address)} is not available: {details}") from None
