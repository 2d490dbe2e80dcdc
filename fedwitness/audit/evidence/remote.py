"""Gets files and blocks from the gateway, for an auditor on a host of its own. All of it is checked afterwards."""

import json
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, cast

import grpc
from fabric_protos.common.common_pb2 import Block

from fedwitness.audit.evidence.auditor import JOINED
from fl_core.base.errors import Unavailable
from fl_core.base.proxy import proxy_options, route_to
from fl_core.base.text import excerpt
from fl_core.ledger.api import Commit
from fl_core.ledger.contract_api import Refused
from fl_core.ledger.fabric.peers import MESSAGE_SIZES
from fl_core.ledger.protocol.blocks import decode
from fl_core.ledger.protocol.identity import Identity, key_pem
from fl_core.messages.generated.audit_pb2 import BlockRequest, Entry, FetchRequest, Lookup
from fl_core.messages.generated.audit_pb2_grpc import EvidenceStub
from fl_core.store.api import Store
from fl_core.store.packed import PackedFiles
from fl_core.tensors.tensor_file import MAX_FILE_BYTES
from gateway.federation.invites.auditors import GATEWAY_FILE

_CALL_SECONDS = 120
_STREAM_SECONDS = 3600


class _Connection:
    """A channel to the gateway's service for auditors."""

    def __init__(self, folder: Path, identity: Identity) -> None:
        gateway = json.loads((folder / GATEWAY_FILE).read_bytes())
        self._address = gateway["address"]
        tls = grpc.ssl_channel_credentials(gateway["authority"].encode(), key_pem(identity.key), identity.certificate)
        self._channel = grpc.secure_channel(self._address, tls, [*MESSAGE_SIZES, *proxy_options(self._address)])
        self._stub = EvidenceStub(self._channel)

    def close(self) -> None:
        self._channel.close()

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        """Turns a gRPC error into `Refused` if it is about one file or call, and otherwise into `Unavailable`."""
        try:
            yield
        except grpc.RpcError as error:
            details, gateway = excerpt(error.details() or ""), f"the gateway at {route_to(self._address)}"
            if error.code() == grpc.StatusCode.FAILED_PRECONDITION:
                raise Refused(details) from None
            if error.code() == grpc.StatusCode.PERMISSION_DENIED:
                raise Unavailable(f"{gateway} no longer accepts this auditor; ask for a new invite") from None
            raise Unavailable(f"{gateway} is not available: {details}") from None


class GatewayFiles(_Connection):
    """Downloads files into a file without a name, so that an erasure has nothing to chase here, even after a kill."""

    def __init__(self, folder: Path, identity: Identity) -> None:
        super().__init__(folder, identity)
        self._scratch = folder  # the system's folder for such files may be memory
        self._approvals = decode(FetchRequest, (folder / JOINED).read_bytes()).approvals
        self._open = ExitStack()
        self._last: PackedFiles | None = None
        self.trouble = ""  # why the gateway is no longer asked. The ledger can still be checked without it.

    def close(self) -> None:
        self._open.close()
        super().close()

    @contextmanager
    def holding(self, digests: Sequence[bytes]) -> Iterator[Store]:
        """Yields a store of whichever of those files the gateway gives. Not to be nested.

        One call's files last until the next, since one round's model is the next round's base.
        """
        with self._open, ExitStack() as opened:
            last, self._last = self._last, None
            copy = opened.enter_context(tempfile.TemporaryFile(dir=self._scratch))
            files = PackedFiles(copy)
            for digest in digests:
                start = copy.tell()
                with suppress(Refused, Unavailable):
                    if last and last.has(digest):
                        shutil.copyfileobj(last.stream(digest), copy)
                    else:
                        self._download(digest, copy)
                    # Under the name that was asked for, so that a wrong file is found wrong, not missing.
                    files.places[digest] = start, copy.tell() - start
            copy.flush()
            self._open, self._last = opened.pop_all(), files
        yield cast(Store, files)

    def _download(self, digest: bytes, copy: IO[bytes]) -> None:
        if self.trouble:
            raise Unavailable(self.trouble)
        try:
            self._fetch(digest, copy)
        except Unavailable as problem:
            self.trouble = str(problem)
            raise

    def _fetch(self, digest: bytes, copy: IO[bytes]) -> None:
        size = 0
        with self._reporting():
            chunks = self._stub.Fetch(FetchRequest(digest=digest, approvals=self._approvals), timeout=_STREAM_SECONDS)
            for chunk in chunks:
                if (size := size + copy.write(chunk.data)) > MAX_FILE_BYTES:
                    chunks.cancel()
                    raise Unavailable(f"the gateway sends more for file {digest.hex()} than any file can hold")


class GatewayLedger(_Connection):
    """Reads and writes the embedded ledger through its gateway, which alone can reach it."""

    def submit(self, function: str, argument: bytes) -> Commit:
        with self._reporting():
            recorded = self._stub.Record(Entry(function=function, argument=argument), timeout=_CALL_SECONDS)
        return Commit(recorded.tx_id, recorded.block, b"")

    def endorse(self, function: str, argument: bytes) -> bytes:
        """Makes the one endorsed read that the gateway relays for auditors, `look_for`."""
        with self._reporting():
            return self._stub.LookFor(decode(Lookup, argument), timeout=_CALL_SECONDS).data

    def blocks(self, start: int, *, follow: bool = False) -> Iterator[Block]:
        with self._reporting():
            for chunk in self._stub.Blocks(BlockRequest(start=start), timeout=_STREAM_SECONDS):
                yield decode(Block, chunk.data)
