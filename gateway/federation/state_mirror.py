"""A copy of the ledger's state that follows the operator's own peer. The gateway has no other memory."""

import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from fabric_protos.common.common_pb2 import CONFIG, Block

from chaincode.state import LedgerState
from fl_core.base.errors import Unavailable
from fl_core.ledger.api import Ledger
from fl_core.ledger.protocol.blocks import Malformed, committed_writes, flags_of, open_envelope
from fl_core.ledger.validation.channel import Channel

log = logging.getLogger(__name__)

_CATCH_UP_SECONDS = 30
_RECONNECT_SECONDS = 0.5


class Rehearsal:
    """The mirror as a contract's state, for a dry run: it keeps no write, and only notes that one was made."""

    def __init__(self, folders: dict[str, dict[str, bytes]]) -> None:
        self._folders = folders
        self.wrote = False

    def get(self, key: str) -> bytes | None:
        return self._folders.get(_folder_of(key), {}).get(key)

    def get_many(self, keys: Sequence[str]) -> list[bytes | None]:
        return [self.get(key) for key in keys]

    def scan(self, prefix: str) -> list[tuple[str, bytes]]:
        return sorted(self._folders.get(prefix, {}).items())

    def put(self, key: str, value: bytes) -> None:
        self.wrote |= value != self.get(key)

    def delete(self, key: str) -> None:
        self.wrote = True


class Mirror:
    """Applies the peer's blocks to a state in memory, and tells its listeners of each."""

    channel: Channel  # as last configured

    def __init__(self, ledger: Ledger, *, follow: bool = True) -> None:
        self._ledger = ledger
        self._folders: dict[str, dict[str, bytes]] = defaultdict(dict)
        self._records = LedgerState(Rehearsal(self._folders))
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._height = 0
        self.trouble = ""
        self.listeners: list[Callable[[], None]] = []
        self.catch_up()
        self._follower = threading.Thread(target=self._follow, name="mirror", daemon=True)
        if follow:
            self._follower.start()

    @contextmanager
    def reading(self) -> Iterator[LedgerState]:
        """Yields the state, and holds it still meanwhile. The records are shared, so change none of them."""
        with self._changed:
            yield self._records

    @contextmanager
    def rehearsing(self) -> Iterator[Rehearsal]:
        with self._changed:
            yield Rehearsal(self._folders)

    @property
    def height(self) -> int:
        return self._height

    def has_file(self, digest: bytes) -> bool:
        with self.reading() as state:
            return state.files.get(digest) is not None

    def updates_in(self, round_: int) -> int:
        """Counts a round's updates without parsing them, as it is asked at every arrival."""
        with self.reading() as state:
            return len(self._folders.get(state.updates.key(round_) + "/", ()))

    def catch_up(self) -> None:
        """Applies every block that the peer has committed by now, without waiting for the follower to bring it."""
        for block in self._ledger.blocks(self._height):
            self._apply(block)

    def wait_for(self, block: int) -> None:
        with self._changed:
            if not self._changed.wait_for(lambda: self._height > block, _CATCH_UP_SECONDS):
                raise Unavailable(f"the operator's peer has not delivered block {block}")

    def close(self) -> None:
        self._closed.set()
        self._ledger.close()
        if self._follower.is_alive():  # until it ends, it may hold the embedded ledger's file open
            self._follower.join(_CATCH_UP_SECONDS)

    def _follow(self) -> None:
        while not self._closed.is_set():
            try:
                # From the last one seen, whose arrival shows that the peer is back.
                for block in self._ledger.blocks(self._height - 1, follow=True):
                    self.trouble = ""
                    self._apply(block)
            except Unavailable as problem:
                if not self._closed.is_set() and not self.trouble:
                    log.warning("lost the ledger's blocks, reconnecting: %s", problem)
                    self.trouble = str(problem)
            self._closed.wait(_RECONNECT_SECONDS)

    def _apply(self, block: Block) -> None:
        with self._changed:
            if block.header.number < self._height:
                return
            if _is_configuration(block):
                self.channel = Channel.from_block(block)
            for key, value in committed_writes(block):
                if value is None:
                    self._folders[_folder_of(key)].pop(key, None)
                else:
                    self._folders[_folder_of(key)][key] = value
            self._records = LedgerState(Rehearsal(self._folders))
            self._height = block.header.number + 1
            self._changed.notify_all()
        for listener in self.listeners:
            listener()


def _is_configuration(block: Block) -> bool:
    try:
        return not any(flags_of(block)) and open_envelope(block.data.data[0]).header.type == CONFIG
    except Malformed:
        return False


def _folder_of(key: str) -> str:
    return key[: key.rfind("/") + 1]
