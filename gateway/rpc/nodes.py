"""The gRPC service. It authenticates callers and moves bytes; the coordinator and the driver decide."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator, Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, contextmanager, suppress

from chaincode.state import LedgerState
from chaincode.view import askers_per_read, check_ask
from fl_core.base.errors import Unavailable
from fl_core.base.transport import HEARTBEAT_SECONDS
from fl_core.ledger.contract_api import Refused
from fl_core.messages.generated import node_pb2 as api
from fl_core.messages.generated import node_pb2_grpc
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.predictions import MAX_INPUTS
from fl_core.messages.signing import decode, pseudonym
from fl_core.store.api import MissingFile
from gateway.core import limits, planner
from gateway.core.coordinator import Coordinator
from gateway.core.writer import Driver
from gateway.federation.gateway_ca import INVITED, SHARED
from gateway.rpc.auth import Callers, Context, answering
from gateway.rpc.downloads import chunks_of
from gateway.rpc.interceptor import source_of
from gateway.rpc.predictions import Predictions
from gateway.rpc.releases import require_aware_node
from gateway.rpc.uploads import Uploads


class Service(node_pb2_grpc.GatewayServicer):
    """The nodes' gRPC service."""

    def __init__(self, coordinator: Coordinator, callers: Callers) -> None:
        self._coordinator, self._callers = coordinator, callers
        self._predictions = Predictions(coordinator)
        self._connected: Counter[bytes] = Counter()
        self._last_download: dict[bytes, bytes] = {}  # by participant
        self._costly, self._inputs = limits.costly_calls(), limits.predictions()
        # Threads of their own, so that neither kind of work can keep an update waiting.
        self._proving, self._predicting = ThreadPoolExecutor(2), ThreadPoolExecutor(1)
        self._stopping = False
        self._asks: list[tuple[pb.Ask, asyncio.Future[api.Endorsed]]] = []
        self._reader: asyncio.Task[None] | None = None
        self._changed = asyncio.Event()
        self.driver = Driver(coordinator, self.online)
        self._uploads = Uploads(coordinator, self.driver, self._until)
        coordinator.patience.begin_listening()
        loop = asyncio.get_running_loop()

        def announce() -> None:
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(self._announce)

        coordinator.mirror.listeners.append(announce)

    def online(self) -> Set[bytes]:
        return set(self._connected)

    async def Enrol(self, request: api.EnrolRequest, context: Context) -> api.Credentials:
        async with answering(context):
            if self._callers.name(context) != INVITED:  # a participant repeats its enrolment to renew its certificate
                claim = decode(pb.Claim, request.enrolment.by_invite.body)
                await self._callers.require(context, pseudonym(claim.participant_key).hex())
            credentials, recorded = self._coordinator.check_enrolment(request)
            if not recorded:
                self._require_aware(context)
                await asyncio.wrap_future(self.driver.enrol(request))
            return credentials

    async def Read(self, request: pb.Ask, context: Context) -> api.Endorsed:
        async with answering(context):
            await self._callers.require(context, request.participant.hex())
            if request.request:
                self._require_aware(context)
            return await self._view(request)

    async def Watch(self, request: api.Interest, context: Context) -> api.Endorsed:
        async with answering(context):
            await self._callers.require(context, request.ask.participant.hex())
            self._require_aware(context)
            if request.training_for:
                self._coordinator.patience.hear(request.ask.participant, request.training_for)
                return api.Endorsed()
            try:
                with self._present(request.ask.participant):
                    news = self._until(lambda state: self._stopping or planner.has_news(state, request))
                    await asyncio.wait_for(news, HEARTBEAT_SECONDS)
            except TimeoutError:
                return api.Endorsed()
            return api.Endorsed() if self._stopping else await self._view(request.ask)

    async def Download(self, request: api.FileRequest, context: Context) -> AsyncIterator[api.Chunk]:
        async with answering(context):
            who = await self._callers.participant(context)
            self._coordinator.check_download(who, request.digest)
            self._require_aware(context)
            if self._last_download.get(who) == request.digest:  # a node asks again when a file fails its check
                self.driver.suspect(request.digest)
            self._last_download[who] = request.digest
            try:
                async with aclosing(chunks_of(self._coordinator.store, request.digest)) as chunks:
                    async for chunk in chunks:
                        yield chunk
            except MissingFile as missing:
                raise Unavailable(str(missing)) from None

    async def Upload(self, request_iterator: AsyncIterator[api.UploadPart], context: Context) -> pb.Signed:
        coordinator = self._coordinator
        async with answering(context):
            await self._callers.participant(context)
            signed = (await anext(request_iterator, api.UploadPart())).statement
            statement = decode(pb.Statement, signed.body)
            await self._callers.require(context, statement.participant.hex())
            self._require_aware(context)
            if not coordinator.is_recorded(signed):
                try:
                    with self._present(statement.participant):
                        await self._uploads.take(signed, request_iterator)
                except Refused:
                    if not coordinator.is_recorded(signed):  # an earlier try may have landed meanwhile
                        raise
            return coordinator.receipt(statement)

    async def File(self, request: pb.Filing, context: Context) -> api.Filed:
        async with answering(context):
            self._costly.spend(await self._callers.participant(context))
            await asyncio.wrap_future(self.driver.file(request))
            return api.Filed()

    async def Predict(self, request: api.Query, context: Context) -> pb.Signed:
        async with answering(context):
            await self._callers.require(context, SHARED)
            self._inputs.spend(
                source_of(context), min(max(len(request.inputs), request.count, limits.SMALLEST_QUERY), MAX_INPUTS)
            )
            return await asyncio.wrap_future(self._predicting.submit(self._predictions.answer, request))

    def release_watchers(self) -> None:
        """Answers every Watch as if there were no news, so that a shutdown need not wait for them."""
        self._stopping = True
        self._announce()

    def _require_aware(self, context: Context) -> None:
        with self._coordinator.mirror.reading() as state:
            require_aware_node(state, context)

    async def _until(self, is_so: Callable[[LedgerState], bool]) -> None:
        while True:
            changed = self._changed
            with self._coordinator.mirror.reading() as state:
                if is_so(state):
                    return
            await changed.wait()

    def _announce(self) -> None:
        changed, self._changed = self._changed, asyncio.Event()
        changed.set()

    async def _view(self, ask: pb.Ask) -> api.Endorsed:
        check_ask(ask)
        ask.DiscardUnknownFields()
        if ask.request or ask.absent or ask.taint:  # these answers are costly, and of no use to the others
            self._costly.spend(ask.participant)
            return await asyncio.wrap_future(self._proving.submit(self._coordinator.view, [ask]))
        answer = asyncio.get_running_loop().create_future()
        self._asks.append((ask, answer))
        if self._reader is None or self._reader.done():
            self._reader = asyncio.create_task(self._read_for_all())
        return await answer

    async def _read_for_all(self) -> None:
        while self._asks:
            with self._coordinator.mirror.reading() as state:
                size = askers_per_read(state.head)
            batch, self._asks = self._asks[:size], self._asks[size:]
            reading = asyncio.to_thread(self._coordinator.view, [ask for ask, _ in batch])
            (outcome,) = await asyncio.gather(reading, return_exceptions=True)
            for answer in (answer for _, answer in batch if not answer.done()):
                if isinstance(outcome, BaseException):
                    answer.set_exception(outcome)
                else:
                    answer.set_result(outcome)

    @contextmanager
    def _present(self, participant: bytes) -> Iterator[None]:
        self._connected[participant] += 1
        try:
            yield
        finally:
            self._connected[participant] -= 1
            if not self._connected[participant]:
                del self._connected[participant]
