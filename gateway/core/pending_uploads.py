"""Owns each update's file from the start of its upload until the ledger names it, or it is deleted.

| how the upload ends          | what becomes of the file                                                     |
| ---------------------------- | ---------------------------------------------------------------------------- |
| recorded                     | it is the ledger's                                                           |
| refused                      | `discard` deletes it                                                         |
| the ledger could not be told | it is in doubt: the transaction may yet land, so `sweep` waits out the round |
| the gateway was killed       | it is a stray, which the next erasure deletes                                |
"""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from chaincode.state import LedgerState
from fl_core.base.errors import Unavailable
from fl_core.ledger.contract_api import Refused
from fl_core.messages.generated import records_pb2 as pb
from fl_core.store.api import Store, Writer
from fl_core.store.ownership import known_to, own_files
from fl_core.tensors import tensor_file
from fl_core.tensors.layout import Layout
from gateway.core.limits import UNRECORDED_FILES, Busy
from gateway.federation.state_mirror import Mirror


class PendingUploads:
    """The updates that are on their way, or stored but not recorded. Only `admitted` never waits for the store."""

    def __init__(self, folder: Path, store: Store, mirror: Mirror, layout: Layout) -> None:
        self._folder, self._store, self._mirror, self.layout = folder, store, mirror, layout
        self._arriving: dict[bytes, bytes] = {}  # each uploading participant's file
        self._stored: dict[bytes, pb.Statement] = {}  # by digest; in doubt, unless it is still arriving
        self._sweeping = threading.Lock()  # so that no file is stored again while it is being deleted

    @contextmanager
    def admitted(self, statement: pb.Statement) -> Iterator[Writer]:
        """Spans an update's upload and recording, and yields its draft. To end without an error says it is recorded."""
        who, digest = statement.participant, statement.update
        if who in self._arriving:
            raise Busy("this participant has another upload in progress; try again")
        if sum(each.participant == who and each.update != digest for each in self.in_doubt()) >= UNRECORDED_FILES:
            raise Busy(f"this participant has sent {UNRECORDED_FILES} files in this round that are not recorded yet")
        if digest in self._arriving.values():
            raise Refused("this file is already on its way")
        self._arriving[who] = digest
        try:
            with self._store.writer() as writer:
                yield writer
            self._stored.pop(digest, None)
        finally:
            del self._arriving[who]

    def keep(self, writer: Writer, statement: pb.Statement) -> None:
        """Stores a received update, and checks that it is one for this model."""
        with self._sweeping:
            self._stored[statement.update] = statement
        writer.commit(statement.update)
        with self._store.stream(statement.update) as contents:
            tensor_file.check(contents, self.layout)

    def discard(self, statement: pb.Statement) -> None:
        """Deletes a refused update, unless the ledger names its file after all."""
        if not self._mirror.has_file(statement.update):
            self._store.delete(statement.update)
        self._stored.pop(statement.update, None)

    def in_doubt(self) -> list[pb.Statement]:
        stored = self._stored.copy()
        return [stored[digest] for digest in stored.keys() - self._arriving.copy().values()]

    def sweep(self) -> None:
        """Settles the files in doubt that have been recorded, or whose round is over."""
        with self._sweeping:
            for statement in self.in_doubt():
                with self._mirror.reading() as state:
                    settled = state.files.get(statement.update) is not None or not is_open(state, statement.round)
                if settled:
                    self.discard(statement)

    def delete_with_strays(self, condemned: Iterable[bytes]) -> None:
        """Deletes an erasure's files, and any that never reached the ledger, such as a cut-short round's model."""
        if self._arriving:  # no round is open, so these end soon, and no more begin
            raise Unavailable("the deletion waits for an upload to end")
        stored = set(own_files(self._store, known_to(self._folder, self._mirror.has_file)))
        with self._mirror.reading() as state:
            unknown = stored - {request.mark.probes for request in state.requests.all()}  # stored before their test is
            unknown -= _configs(state)
            strays = [] if state.open_round else [digest for digest in unknown if not state.files.get(digest)]
        self._store.delete(*stored.intersection([*condemned, *strays]))
        self._store.discard_drafts()


def _configs(state: LedgerState) -> set[bytes]:
    """Returns the digest of every `config` that a round has had, that is in force, or that is proposed."""
    rounds = state.rounds.many([(number,) for number in range(state.head.last_round + 1)])
    return {each.config for each in (*rounds, state.federation.rules, *state.amendments.all()) if each}


def is_open(state: LedgerState, number: int) -> bool:
    """Says whether a round still takes updates."""
    round_ = state.open_round
    return round_ is not None and round_.number == number and round_.status == pb.Round.OPEN
