"""A node's folder: its keys, which never leave it, and a journal of its turns and of its erasures.

`fl-node start` and the other commands may use the journal at the same time. Only the holder of `running`
trains, marks and signs.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from pathlib import Path

from filelock import FileLock
from google.protobuf.message import Message

from fl_core.base.errors import BadInput
from fl_core.messages.generated import node_pb2 as api
from fl_core.messages.signing import M, encode

FORMAT = 1
_LIST = "list "  # starts the name under which a request's list of records is kept
_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS kept (name TEXT PRIMARY KEY, value BLOB);
CREATE TABLE IF NOT EXISTS turns (
    round INTEGER PRIMARY KEY, digest BLOB, loss REAL, accuracy REAL, receipt BLOB, outcome TEXT, proof BLOB);
CREATE TABLE IF NOT EXISTS leavings (number INTEGER PRIMARY KEY, intent BLOB, progress BLOB);
CREATE TABLE IF NOT EXISTS forgotten (fingerprint BLOB PRIMARY KEY);
PRAGMA user_version = {FORMAT};
"""


@dataclass(frozen=True)
class Turn:
    """This node's update in one round, and what became of it."""

    round: int
    digest: bytes
    loss: float | None  # a task need not have either
    accuracy: float | None
    receipt: bytes = b""  # the gateway's signed word that the update was recorded
    outcome: str = ""  # empty until the round has ended
    proof: bytes = b""  # the accumulator and the witness: 96 bytes


class ErasureStage(StrEnum):
    """How far one erasure has got, as the site knows it."""

    MARKING = "marking"
    SIGNED = "signed"
    RECORDED = "recorded"
    TESTED = "tested"


ERASURE_TRANSITIONS = {
    ErasureStage.MARKING: {ErasureStage.MARKING, ErasureStage.SIGNED},
    ErasureStage.SIGNED: {ErasureStage.RECORDED, ErasureStage.TESTED},  # the second if an auditor carried the request
    ErasureStage.RECORDED: {ErasureStage.TESTED},
    ErasureStage.TESTED: set(),
}


@dataclass(frozen=True)
class Erasure:
    """One erasure at this site, full or partial: what was asked for, and how far it has got."""

    number: int
    options: api.ErasureOptions
    progress: api.ErasureProgress

    @property
    def stage(self) -> ErasureStage:
        if self.progress.HasField("outcome"):
            return ErasureStage.TESTED
        if self.progress.filed:
            return ErasureStage.RECORDED
        return ErasureStage.SIGNED if self.progress.HasField("request") else ErasureStage.MARKING

    @property
    def must_file(self) -> bool:
        """Whether the request is signed and waits to be sent to the gateway."""
        return self.stage is ErasureStage.SIGNED and not self.options.offline


class NodeFolder:
    """A node's keys and its SQLite journal."""

    def __init__(self, path: Path, *, durable: bool = True) -> None:
        """Names the folder's files. Unless `durable`, the journal survives a kill but not a power cut."""
        self.path = path
        self._synchronous = "FULL" if durable else "OFF"
        self.signing_key = path / "signing.key"
        self.tls_key = path / "tls.key"
        self._journal = path / "journal.sqlite"

    @cached_property
    def running(self) -> FileLock:
        """Returns the lock held by whichever process trains, marks and signs."""
        return FileLock(self.path / "lock", blocking=False, thread_local=False)

    @cached_property
    def started(self) -> FileLock:
        """Returns the lock that `fl-node start` holds, and `leave` never does."""
        return FileLock(self.path / "start.lock", blocking=False, thread_local=False)

    @cached_property
    def _db(self) -> sqlite3.Connection:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._journal.touch(mode=0o600)
        try:
            db = sqlite3.connect(self._journal, timeout=60, check_same_thread=False)
            (found,) = db.execute("PRAGMA user_version").fetchone()
            db.execute(f"PRAGMA synchronous = {self._synchronous}")
            # Not WAL, which needs shared memory: on a cluster, `start` and `leave` may run on different hosts.
            with suppress(sqlite3.OperationalError):  # a node of release 0.1.0 may still have it open that way
                db.execute("PRAGMA journal_mode = TRUNCATE")
            db.executescript("" if found else _SCHEMA)
        except sqlite3.OperationalError as error:
            raise self._cannot_write(error) from None
        except sqlite3.DatabaseError as error:
            raise BadInput(
                f"{self._journal} cannot be read: {error}. Restore it from a backup; the node then asks for the lists "
                "of any records that were erased since"
            ) from None
        if found > FORMAT:
            raise BadInput(f"{self.path} has format {found}, and this release reads {FORMAT}; upgrade fedwitness")
        return db

    def close(self) -> None:
        """Closes the journal, which opens again when next used."""
        if db := self.__dict__.pop("_db", None):
            db.close()

    @property
    def is_enrolled(self) -> bool:
        return self._journal.exists() and self.kept(api.Credentials) is not None

    def kept(self, kind: type[M]) -> M | None:
        """Returns the stored message of that type, if there is one."""
        row = self._db.execute("SELECT value FROM kept WHERE name = ?", [kind.__name__]).fetchone()
        return kind.FromString(row[0]) if row else None

    def require(self, kind: type[M]) -> M:
        """Returns the stored message of that type, or says that the node is not enrolled."""
        found = self.kept(kind) if self._journal.exists() else None
        if found is None:
            raise BadInput(
                f"there is no enrolled node in {self.path}; name its folder with --dir, "
                "or enrol with `fl-node start --invite FILE --data PATH`"
            )
        return found

    def keep(self, *messages: Message) -> None:
        """Stores messages, all or none, in place of any earlier ones of their types."""
        with self._transaction():
            rows = [(type(message).__name__, encode(message)) for message in messages]
            self._db.executemany("REPLACE INTO kept VALUES (?, ?)", rows)

    def turns(self) -> list[Turn]:
        return [Turn(*row) for row in self._db.execute("SELECT * FROM turns ORDER BY round")]

    def turn(self, number: int) -> Turn | None:
        row = self._db.execute("SELECT * FROM turns WHERE round = ?", [number]).fetchone()
        return Turn(*row) if row else None

    def last_turn(self) -> Turn | None:
        row = self._db.execute("SELECT * FROM turns ORDER BY round DESC LIMIT 1").fetchone()
        return Turn(*row) if row else None

    def save_turn(self, turn: Turn) -> None:
        self._write("REPLACE INTO turns VALUES (?, ?, ?, ?, ?, ?, ?)", *vars(turn).values())

    def forget_turns_after(self, number: int) -> None:
        self._write("DELETE FROM turns WHERE round > ?", number)

    def erasures(self) -> list[Erasure]:
        return self._erasures("ORDER BY number")

    def erasure(self, number: int | None = None) -> Erasure | None:
        """Returns the erasure of that number, or the latest."""
        return next(iter(self._erasures("WHERE number = coalesce(?, number) ORDER BY 1 DESC LIMIT 1", number)), None)

    def unfinished_erasure(self) -> Erasure | None:
        """Returns the erasure that a new `leave` would carry on with, if there is one."""
        last = self.erasure()
        over = last and last.options.partial and last.stage is not ErasureStage.MARKING and not last.must_file
        return None if over else last

    def _erasures(self, clause: str, *values: object) -> list[Erasure]:
        rows = self._db.execute(f"SELECT * FROM leavings {clause}", values)
        return [Erasure(n, api.ErasureOptions.FromString(a), api.ErasureProgress.FromString(b)) for n, a, b in rows]

    def save_options(self, number: int, options: api.ErasureOptions, forget: Iterable[bytes] = ()) -> None:
        with self._transaction():
            self._add_forgotten(forget)
            self._db.execute(
                "INSERT INTO leavings VALUES (?1, ?2, x'') ON CONFLICT (number) DO UPDATE SET intent = ?2",
                (number, encode(options)),
            )

    def save_progress(self, erasure: Erasure) -> None:
        """Stores an erasure's progress, unless another process has taken it as far already."""
        stored = self.erasure(erasure.number)
        if stored and erasure.stage in ERASURE_TRANSITIONS[stored.stage]:
            self.replace_progress(erasure)

    def replace_progress(self, erasure: Erasure) -> None:
        self._write("UPDATE leavings SET progress = ? WHERE number = ?", encode(erasure.progress), erasure.number)

    def forget(self, fingerprints: Iterable[bytes]) -> None:
        """Adds to the list of erased records."""
        with self._transaction():
            self._add_forgotten(fingerprints)

    def forgotten(self) -> set[bytes]:
        """Returns the fingerprints of every record that was erased here."""
        return {fingerprint for (fingerprint,) in self._db.execute("SELECT * FROM forgotten")}

    def keep_list(self, listed: api.ErasedRecords.List) -> None:
        """Stores the list of one request, and takes its records out of use."""
        with self._transaction():
            self._add_forgotten(listed.fingerprints)
            self._db.execute("REPLACE INTO kept VALUES (?, ?)", (_LIST + listed.request.hex(), encode(listed)))

    def has_list(self, request: bytes) -> bool:
        return self._db.execute("SELECT 1 FROM kept WHERE name = ?", [_LIST + request.hex()]).fetchone() is not None

    def lists(self) -> list[api.ErasedRecords.List]:
        rows = self._db.execute("SELECT value FROM kept WHERE name GLOB ? ORDER BY name", [_LIST + "*"])
        return [api.ErasedRecords.List.FromString(value) for (value,) in rows]

    def _add_forgotten(self, fingerprints: Iterable[bytes]) -> None:
        self._db.executemany("INSERT OR IGNORE INTO forgotten VALUES (?)", [(each,) for each in fingerprints])

    def _write(self, statement: str, *values: object) -> None:
        with self._transaction():
            self._db.execute(statement, values)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        try:
            with self._db:
                yield
        except sqlite3.OperationalError as error:
            raise self._cannot_write(error) from None

    def _cannot_write(self, error: sqlite3.Error) -> OSError:
        return OSError(
            f"cannot write to {self._journal}: {error}. Nothing is lost: see that its disk has room and may be written "
            "to, and run this again"
        )
