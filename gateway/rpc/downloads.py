"""Sends a stored file, to a node or an auditor, without holding up the event loop."""

import asyncio
from collections.abc import AsyncGenerator

from fl_core.base.transport import CHUNK_BYTES
from fl_core.messages.generated.node_pb2 import Chunk
from fl_core.store.api import Store


async def chunks_of(store: Store, digest: bytes) -> AsyncGenerator[Chunk, None]:
    with await asyncio.to_thread(store.stream, digest) as file:
        while data := await asyncio.to_thread(file.read, CHUNK_BYTES):
            yield Chunk(data=data)
