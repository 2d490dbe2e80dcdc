"""Serves auditors on hosts of their own. They need take nothing that it gives them on trust."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, aclosing, closing

from chaincode.contract import endorser
from chaincode.erasure import lineage
from chaincode.rounds.expiry import is_expired_update
from fl_core.ledger.api import Ledger
from fl_core.ledger.connect import connect
from fl_core.ledger.consortium.expiry import has_expired
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.contract_api import Caller, Refused
from fl_core.ledger.protocol.identity import caller_of, creator_of
from fl_core.messages.generated import audit_pb2_grpc
from fl_core.messages.generated.audit_pb2 import BlockRequest, Entry, FetchRequest, Lookup, Recorded
from fl_core.messages.generated.node_pb2 import Chunk
from fl_core.messages.signing import encode
from gateway.core.coordinator import Coordinator
from gateway.federation.invites.auditors import require_update_access
from gateway.rpc.auth import Context, answering, certificate_of, deny
from gateway.rpc.downloads import chunks_of


class Evidence(audit_pb2_grpc.EvidenceServicer):
    """The auditors' gRPC service."""

    def __init__(self, coordinator: Coordinator, consortium: Consortium) -> None:
        self._coordinator, self._consortium = coordinator, consortium

    async def Fetch(self, request: FetchRequest, context: Context) -> AsyncIterator[Chunk]:
        async with answering(context):
            auditor, store = await self._auditor(context), self._coordinator.store
            with self._coordinator.mirror.reading() as state:
                file = state.files.get(request.digest)
                if file is None or lineage.erased_under(state, file) or is_expired_update(state, file):
                    raise Refused("the ledger has no such file, or it has been erased or has expired")
                if file.participant:
                    require_update_access(state, auditor, request.approvals)
            if not await asyncio.to_thread(store.has, request.digest):
                raise Refused("that file is not in the store")
            async with aclosing(chunks_of(store, request.digest)) as chunks:
                async for chunk in chunks:
                    yield chunk

    async def Blocks(self, request: BlockRequest, context: Context) -> AsyncIterator[Chunk]:
        async with answering(context):
            await self._auditor(context)
            self._require_embedded()
            for block in self._coordinator.ledger.blocks(min(request.start, 2**62)):
                yield Chunk(data=block.SerializeToString())

    async def Record(self, request: Entry, context: Context) -> Recorded:
        async with answering(context):
            with await self._ledger_for(context) as ledger:
                if request.function not in ("file", "recheck"):
                    raise Refused("an auditor may record only requests, outcomes and rechecks")
                commit = await asyncio.to_thread(ledger.submit, request.function, request.argument)
            return Recorded(tx_id=commit.tx_id, block=commit.block)

    async def LookFor(self, request: Lookup, context: Context) -> Chunk:
        async with answering(context):
            with await self._ledger_for(context) as ledger:
                return Chunk(data=await asyncio.to_thread(ledger.endorse, "look_for", encode(request)))

    async def _ledger_for(self, context: Context) -> AbstractContextManager[Ledger]:
        """Connects under the identity that this folder keeps for the auditors of the caller's organisation."""
        auditor, store = await self._auditor(context), self._coordinator.store
        self._require_embedded()
        return closing(connect(self._consortium, auditor.organisation, "auditor", lambda: endorser(store)))

    async def _auditor(self, context: Context) -> Caller:
        channel = self._coordinator.mirror.channel
        if has_expired(certificate_of(context)):  # a connection can outlast the invite that it was made under
            await deny(context)
        for organisation in channel.organisations:
            creator = creator_of(organisation, certificate_of(context))
            if channel.member(creator) and "auditor" in caller_of(creator).units:
                return caller_of(creator)
        await deny(context)

    def _require_embedded(self) -> None:
        if self._consortium.kind != "embedded":
            raise Refused("on Fabric, an auditor goes to the peers for that")
