"""Takes in updates, so that no participant holds more than a few updates' worth of the disk, or holds it long."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack

from chaincode.state import LedgerState
from fl_core.base.errors import Failed
from fl_core.base.transport import CHUNK_BYTES
from fl_core.ledger.contract_api import Refused
from fl_core.messages.generated import node_pb2 as api
from fl_core.messages.generated import records_pb2 as pb
from fl_core.store.api import Writer
from fl_core.tensors.tensor_file import max_file_size
from gateway.core.coordinator import Coordinator
from gateway.core.pending_uploads import is_open
from gateway.core.writer import Driver

Until = Callable[[Callable[[LedgerState], bool]], Awaitable[None]]  # returns once that is true of the ledger


class Uploads:
    """Receives, stores and records the updates that nodes send."""

    def __init__(self, coordinator: Coordinator, driver: Driver, until: Until) -> None:
        self._coordinator, self._driver, self._until = coordinator, driver, until
        self._pending = coordinator.pending
        self._finishing: set[asyncio.Task[None]] = set()

    async def take(self, signed: pb.Signed, parts: AsyncIterator[api.UploadPart]) -> None:
        """Stores and records one update, and returns once its statement has committed."""
        if self._pending.in_doubt():
            await asyncio.to_thread(self._pending.sweep)
        statement = self._coordinator.check_statement(signed)
        with ExitStack() as stack:
            writer = stack.enter_context(self._pending.admitted(statement))
            await self._receive_while_open(parts, writer, statement.round)
            # From here on a node that hangs up stops nothing, or it could leave file after file behind.
            finishing = asyncio.create_task(self._finish(stack.pop_all(), writer, signed, statement))
        self._finishing.add(finishing)
        finishing.add_done_callback(self._finished)
        await asyncio.shield(finishing)

    async def _receive_while_open(self, parts: AsyncIterator[api.UploadPart], writer: Writer, number: int) -> None:
        receiving = asyncio.ensure_future(self._receive(parts, writer))
        ending = asyncio.ensure_future(self._until(lambda state: not is_open(state, number)))
        try:
            await asyncio.wait([receiving, ending], return_when=asyncio.FIRST_COMPLETED)
            if not receiving.done():
                raise Refused(f"round {number} ended before this update had arrived")
            receiving.result()
        finally:
            receiving.cancel()
            ending.cancel()

    async def _receive(self, parts: AsyncIterator[api.UploadPart], writer: Writer) -> None:
        limit, size, whole = max_file_size(self._pending.layout), 0, True
        async for part in parts:
            if not whole:  # or a byte now and then would keep an upload alive
                raise Refused(f"each part of an update but the last must hold at least {CHUNK_BYTES:,} bytes")
            size += len(data := part.data)
            if size > limit:
                raise Refused(f"the update is larger than the {limit:,} bytes that this model's can be")
            whole = len(data) >= CHUNK_BYTES
            # If this is cancelled, closing the draft waits for a write under way and fails one that is yet to start.
            await asyncio.to_thread(writer.write, data)

    async def _finish(self, stack: ExitStack, writer: Writer, signed: pb.Signed, statement: pb.Statement) -> None:
        with stack:
            try:
                await asyncio.to_thread(self._pending.keep, writer, statement)
                await asyncio.wrap_future(self._driver.record(signed))
            except Failed:
                await asyncio.to_thread(self._pending.discard, statement)
                raise

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._finishing.discard(task)
        if not task.cancelled():
            task.exception()  # the node was told, unless it had gone
