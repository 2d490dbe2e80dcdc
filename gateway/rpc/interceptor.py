"""Intercepts every gRPC call, holds its caller to the limits, and counts what happens.

Every method is served as a stream in both directions, which is the same on the wire. So a call is admitted before its
request is read into memory, and a caller that stops sending or reading is noticed.
"""

import asyncio
import ipaddress
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterator
from contextlib import aclosing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar
from urllib.parse import unquote

import grpc
from google.protobuf.message import DecodeError

from fl_core.base.endpoints import split_address
from fl_core.base.errors import Failed, Unavailable
from gateway.core import limits
from gateway.federation.gateway_ca import INVITED, SHARED
from gateway.metrics import Metrics
from gateway.rpc.auth import Callers, Context, answering, certificate_of

T = TypeVar("T")

_NODES_SERVICE = "/fedwitness.v1.Gateway/"
_PREDICT = f"{_NODES_SERVICE}Predict"


@dataclass
class _OpenCalls:
    """One caller's calls. Their first messages are read one at a time, since gRPC makes several copies of each."""

    count: int = 0
    reading: asyncio.Lock = field(default_factory=asyncio.Lock)


class Admission(grpc.aio.ServerInterceptor):
    """The interceptor that admits or refuses each call."""

    def __init__(self, callers: Callers, metrics: Metrics) -> None:
        self._callers, self._metrics = callers, metrics
        self._open: dict[Hashable, _OpenCalls] = {}
        self._calls = limits.calls()

    async def intercept_service(self, continuation: Any, handler_call_details: Any) -> Any:
        handler = await continuation(handler_call_details)
        return handler and grpc.stream_stream_rpc_method_handler(
            partial(self._serve, handler_call_details.method, handler)
        )

    async def _serve(self, method: str, handler: Any, _: object, context: Context) -> None:
        began, code = time.monotonic(), grpc.StatusCode.OK
        try:
            async with answering(context):
                with self._admitted(method, context) as calls:
                    read = partial(self._read, method, handler, context)
                    async with calls.reading:
                        first = await read()
                    if first is None:
                        raise Failed("the call came without its request")
                    await self._answer(handler, _stream(first, read) if handler.request_streaming else first, context)
        except grpc.aio.AbortError as refusal:
            code = context.code()
            # gRPC keeps this in a cycle, through which every refused message would wait for a garbage collection.
            refusal.__traceback__ = refusal.__context__ = None
        except asyncio.CancelledError:
            code = grpc.StatusCode.CANCELLED
            raise
        except Exception:
            code = grpc.StatusCode.UNKNOWN
            raise
        finally:
            self._metrics.count_call(method.rpartition("/")[2], code.name, time.monotonic() - began)

    async def _answer(self, handler: Any, request: Any, context: Context) -> None:
        async def send(response: Any) -> None:
            encoded = handler.response_serializer(response)
            await _with_timeout(context.write(encoded))
            self._metrics.sent.inc(len(encoded))

        if handler.response_streaming:
            async with aclosing((handler.unary_stream or handler.stream_stream)(request, context)) as responses:
                async for response in responses:
                    await send(response)
        else:
            await send(await (handler.unary_unary or handler.stream_unary)(request, context))

    async def _read(self, method: str, handler: Any, context: Context) -> Any:
        # Not by gRPC's iterator, which holds its last message until the next garbage collection.
        encoded = await _with_timeout(context.read())
        if not isinstance(encoded, bytes):
            return None
        self._metrics.received.inc(len(encoded))
        if len(encoded) > limits.MESSAGE_BYTES and method != _PREDICT:
            raise Failed(f"the message has {len(encoded):,} bytes; the limit is {limits.MESSAGE_BYTES:,}")
        try:
            return handler.request_deserializer(encoded)
        except DecodeError:
            raise Failed("the request cannot be decoded") from None

    @contextmanager
    def _admitted(self, method: str, context: Context) -> Iterator[_OpenCalls]:
        caller = self._caller(context)
        if method.startswith(_NODES_SERVICE):  # an auditor fetches files as fast as it can check them
            self._calls.spend(caller)
        calls = self._open.setdefault(caller, _OpenCalls())
        if calls.count >= limits.OPEN_CALLS:
            raise limits.Busy(f"the limit is {limits.OPEN_CALLS} open calls from one caller; try again")
        calls.count += 1
        try:
            with self._metrics.open_calls.track_inprogress():
                yield calls
        finally:
            calls.count -= 1
            if not calls.count:
                del self._open[caller]

    def _caller(self, context: Context) -> Hashable:
        """Returns the key under which a caller's limits are counted: one for a participant, however many certificates
        it has."""
        name = self._callers.name(context)
        if name == SHARED:
            return name, source_of(context)
        return certificate_of(context) if name in ("", INVITED) else name


def source_of(context: Context) -> str:
    """Returns the caller's IPv4 address or IPv6 /64, since one host may hold every address in that."""
    host, _ = split_address(unquote(context.peer()).partition(":")[2])  # after "ipv4:" or "ipv6:"
    address = ipaddress.ip_address(host)
    return str(address if address.version == 4 else ipaddress.ip_network((int(address), 64), strict=False))


async def _stream(message: T | None, read: Callable[[], Awaitable[T | None]]) -> AsyncIterator[T]:
    while message is not None:
        yield message
        message = await read()


async def _with_timeout(waiting: Awaitable[T]) -> T:
    try:
        async with asyncio.timeout(limits.PATIENCE_SECONDS):
            return await waiting
    except TimeoutError:
        raise Unavailable(f"one message took more than {limits.PATIENCE_SECONDS} s to pass") from None
