"""What an auditor on a host of its own gets from the gateway. All of it is checked afterwards."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import grpc
from fabric_protos.common.common_pb2 import Block

from fl_nodes.link import printable
from gateway.auditors import GATEWAY_FILE
from ledger.api import Commit
from ledger.blocks import decode
from ledger.contract import Refused
from ledger.identity import Identity, key_pem
from ledger.peers import MESSAGE_SIZES
from wire.audit_pb2 import BlockRequest, Entry
from wire.audit_pb2_grpc import EvidenceStub
from wire.errors import Unavailable
from wire.node_pb2 import FileRequest
from wire.proxy import proxy_options
from wire.store import FolderStore, Store

_CALL_SECONDS = 120
_FILE_SECONDS = 3600


class _Connection:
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
        try:
            yield
        except grpc.RpcError as error:
            details = printable(error.details() or "")
            if error.code() == grpc.StatusCode.FAILED_PRECONDITION:
                raise Refused(details) from None
            raise Unavailable(f"the gateway at {self._address} is not available: {details}") from None


class GatewayFiles(_Connection):
    @contextmanager
    def holding(self, digests: Sequence[bytes]) -> Iterator[Store]:
        """No copy outlasts the check, so an erasure has nothing to chase on an auditor's host."""
        with tempfile.TemporaryDirectory(prefix="fedwitness-") as folder:
            for digest in digests:
                # Saved under the name that was asked for, so that a wrong file is found wrong, not missing.
                path = Path(folder, digest.hex())
                with suppress(Refused), self._reporting():
                    for chunk in self._stub.Fetch(FileRequest(digest=digest), timeout=_FILE_SECONDS):
                        with path.open("ab") as file:
                            file.write(chunk.data)
            yield FolderStore(folder)


class GatewayLedger(_Connection):
    """The embedded ledger, which only its gateway can reach."""

    def submit(self, function: str, argument: bytes) -> Commit:
        with self._reporting():
            recorded = self._stub.Record(Entry(function=function, argument=argument), timeout=_CALL_SECONDS)
        return Commit(recorded.tx_id, recorded.block, b"")

    def endorse(self, function: str, argument: bytes) -> bytes:
        raise Refused("an auditor reads the blocks themselves")

    def blocks(self, start: int, *, follow: bool = False) -> Iterator[Block]:
        with self._reporting():
            for chunk in self._stub.Blocks(BlockRequest(start=start)):
                yield decode(Block, chunk.data)
