"""The gRPC service. It authenticates callers and moves bytes; the coordinator and the driver decide."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Set
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

import grpc

from chaincode.view import MAX_ASKS, check_ask
from gateway import plan
from gateway.certificates import INVITED, SHARED
from gateway.coordinator import Coordinator
from gateway.driver import Driver
from gateway.predictions import Predictions, TooManyQueries
from ledger.contract import Refused
from wire import node_pb2 as api
from wire import node_pb2_grpc
from wire import records_pb2 as pb
from wire.errors import Failed, Problem
from wire.signing import decode
from wire.tensors import max_file_size
from wire.transport import CHUNK_BYTES, HEARTBEAT_SECONDS

Context = grpc.aio.ServicerContext[Any, Any]


class Service(node_pb2_grpc.GatewayServicer):
    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator
        self._predictions = Predictions(coordinator)
        self._connected: Counter[bytes] = Counter()
        self._uploading: set[bytes] = set()
        self._asks: list[tuple[pb.Ask, asyncio.Future[api.Endorsed]]] = []
        self._reader: asyncio.Task[None] | None = None
        self.changed = asyncio.Event()
        self.driver = Driver(coordinator, self.online)
        loop = asyncio.get_running_loop()

        def announce() -> None:
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(self._announce)

        coordinator.mirror.listeners.append(announce)

    def online(self) -> Set[bytes]:
        return set(self._connected)

    async def Enrol(self, request: api.EnrolRequest, context: Context) -> api.Credentials:
        async with _answering(context):
            await _require_name(context, INVITED)
            credentials, recorded = self._coordinator.check_enrolment(request)
            if not recorded:
                await asyncio.wrap_future(self.driver.enrol(request))
            return credentials

    async def Read(self, request: pb.Ask, context: Context) -> api.Endorsed:
        async with _answering(context):
            await _require_name(context, request.participant.hex())
            return await self._view(request)

    async def Watch(self, request: api.Interest, context: Context) -> api.Endorsed:
        async with _answering(context):
            await _require_name(context, request.ask.participant.hex())
            try:
                with self._present(request.ask.participant):
                    await asyncio.wait_for(self._news(request), HEARTBEAT_SECONDS)
            except TimeoutError:
                return api.Endorsed()
            return await self._view(request.ask)

    async def Download(self, request: api.FileRequest, context: Context) -> AsyncIterator[api.Chunk]:
        async with _answering(context):
            self._coordinator.check_download(await _participant(context), request.digest)
            with self._coordinator.store.stream(request.digest) as file:
                while data := file.read(CHUNK_BYTES):
                    yield api.Chunk(data=data)

    async def Upload(self, request_iterator: AsyncIterator[api.UploadPart], context: Context) -> pb.Signed:
        coordinator = self._coordinator
        async with _answering(context):
            await _participant(context)
            signed = (await anext(request_iterator, api.UploadPart())).statement
            statement = decode(pb.Statement, signed.body)
            await _require_name(context, statement.participant.hex())
            if not coordinator.is_recorded(signed):
                coordinator.check_statement(signed)
                with self._one_upload(statement.participant), coordinator.arriving(statement):
                    await self._receive(request_iterator, statement)
                    await asyncio.wrap_future(self.driver.record(signed))
            return coordinator.receipt(statement)

    async def File(self, request: pb.Filing, context: Context) -> api.Filed:
        async with _answering(context):
            await _participant(context)
            await asyncio.wrap_future(self.driver.file(request))
            return api.Filed()

    async def Predict(self, request: api.Query, context: Context) -> pb.Signed:
        async with _answering(context):
            await _require_name(context, SHARED)
            return await asyncio.to_thread(self._predictions.answer, request)

    async def _receive(self, parts: AsyncIterator[api.UploadPart], statement: pb.Statement) -> None:
        limit, size = max_file_size(self._coordinator.update_layout), 0
        with self._coordinator.store.writer() as writer:
            async for part in parts:
                size += len(data := part.data)
                if size > limit:
                    raise Refused(f"the update is larger than the {limit:,} bytes that this model's can be")
                writer.write(data)
            await asyncio.to_thread(self._coordinator.keep_update, writer, statement)

    async def _news(self, interest: api.Interest) -> None:
        while True:
            changed = self.changed
            with self._coordinator.mirror.reading() as records:
                if plan.has_news(records, interest):
                    return
            await changed.wait()

    def _announce(self) -> None:
        changed, self.changed = self.changed, asyncio.Event()
        changed.set()

    async def _view(self, ask: pb.Ask) -> api.Endorsed:
        check_ask(ask)
        ask.DiscardUnknownFields()
        if ask.request or ask.absent:  # these answers are long, and of no use to the others
            return await asyncio.to_thread(self._coordinator.view, [ask])
        answer = asyncio.get_running_loop().create_future()
        self._asks.append((ask, answer))
        if self._reader is None or self._reader.done():
            self._reader = asyncio.create_task(self._read_for_all())
        return await answer

    async def _read_for_all(self) -> None:
        while self._asks:
            batch, self._asks = self._asks[:MAX_ASKS], self._asks[MAX_ASKS:]
            reading = asyncio.create_task(asyncio.to_thread(self._coordinator.view, [ask for ask, _ in batch]))
            with suppress(Exception):  # each asker is handed it below
                await reading
            for answer in (answer for _, answer in batch if not answer.done()):
                if problem := reading.exception():
                    answer.set_exception(problem)
                else:
                    answer.set_result(reading.result())

    @contextmanager
    def _present(self, participant: bytes) -> Iterator[None]:
        self._connected[participant] += 1
        try:
            yield
        finally:
            self._connected[participant] -= 1
            if not self._connected[participant]:
                del self._connected[participant]

    @contextmanager
    def _one_upload(self, participant: bytes) -> Iterator[None]:
        if participant in self._uploading:
            raise TooManyQueries("this participant has another upload in progress; try again")
        self._uploading.add(participant)
        try:
            with self._present(participant):
                yield
        finally:
            self._uploading.discard(participant)


@asynccontextmanager
async def _answering(context: Context) -> AsyncIterator[None]:
    try:
        yield
    except (Problem, OSError) as problem:
        code = grpc.StatusCode.FAILED_PRECONDITION if isinstance(problem, Failed) else grpc.StatusCode.UNAVAILABLE
        code = grpc.StatusCode.RESOURCE_EXHAUSTED if isinstance(problem, TooManyQueries) else code
        await context.abort(
            code, str(problem) if isinstance(problem, Problem) else f"the gateway's disk: {problem.strerror}"
        )


def _name(context: Context) -> str:
    return next(iter(context.auth_context().get("x509_common_name", [])), b"").decode()


async def _require_name(context: Context, name: str) -> None:
    if _name(context) != name:
        await _deny(context)


async def _participant(context: Context) -> bytes:
    try:
        return bytes.fromhex(_name(context))
    except ValueError:
        await _deny(context)
        raise


async def _deny(context: Context) -> None:
    await context.abort(grpc.StatusCode.PERMISSION_DENIED, "this certificate does not allow that call")
