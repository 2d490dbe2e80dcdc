"""The world state on SQLite: the embedded ledger's memory and the auditor's checkpoint.

Any number of threads and processes may share one file. What is done inside `writing()` is saved whole or
not at all, and is on disk when the outermost one ends. Keys sort as Fabric's do, by their UTF-8 bytes.
"""

import fcntl
import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fl_core.base.errors import Unavailable
from fl_core.ledger.contract_api import CHAINCODE
from fl_core.ledger.protocol.blocks import Version

FORMAT = 1
LAST_CHARACTER = chr(0x10FFFF)
_PATIENCE_S = 120
_KEYS_PER_QUERY = 500
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE entries (
    namespace TEXT, key BLOB, block INTEGER, place INTEGER, value BLOB, UNIQUE (namespace, key));
CREATE TABLE transactions (
    block INTEGER, place INTEGER, id TEXT, PRIMARY KEY (block, place)) WITHOUT ROWID;
CREATE INDEX transactions_by_id ON transactions (id);
CREATE TABLE headers (number INTEGER PRIMARY KEY, hash BLOB);
CREATE TABLE configurations (block INTEGER PRIMARY KEY, envelope BLOB);
CREATE TABLE blocks (number INTEGER PRIMARY KEY, encoded BLOB);
PRAGMA user_version = {FORMAT};
COMMIT;
"""

Entry = tuple[bytes, Version]  # a value and its version


def scan_end(prefix: str) -> str:
    """Returns the key at which a scan stops on Fabric, and so must stop in a replay."""
    return prefix + LAST_CHARACTER


class WorldState:
    """A ledger's keys and values with their versions, and the headers of the blocks that led to them."""

    def __init__(self, path: Path | str) -> None:
        self._path = path
        self._lock = threading.RLock()
        with self._reporting(), _opening_alone(path):
            self._db = sqlite3.connect(path, timeout=_PATIENCE_S, isolation_level=None, check_same_thread=False)
            found = self._value("PRAGMA user_version")
            if found != FORMAT and (found or self._value("SELECT count(*) FROM sqlite_master")):
                self._db.close()
                raise Unavailable(
                    f"{path} is in format {found}, and this release reads format {FORMAT}. "
                    "Open it with the release that wrote it."
                )
            self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
            if not found:
                self._db.executescript(_SCHEMA)

    def close(self) -> None:
        with self._lock:
            self._db.close()

    # The chain so far.

    @property
    def height(self) -> int:
        return self._value("SELECT coalesce(max(number) + 1, 0) FROM headers")

    @property
    def head_hash(self) -> bytes:
        """Returns the newest header's hash: empty before the first block, as is that block's previous hash."""
        return self._value("SELECT hash FROM headers ORDER BY number DESC LIMIT 1") or b""

    @property
    def genesis_hash(self) -> bytes:
        return self.hash_at(0) or b""

    @property
    def configuration(self) -> bytes:
        """Returns the newest configuration's envelope, which is empty before the first block."""
        return self._value("SELECT envelope FROM configurations ORDER BY block DESC LIMIT 1") or b""

    def hash_at(self, number: int) -> bytes | None:
        return self._value("SELECT hash FROM headers WHERE number = ?", number)

    def is_configuration(self, header_hash: bytes) -> bool:
        query = "SELECT 1 FROM configurations JOIN headers ON number = block WHERE hash = ?"
        return bool(self._value(query, header_hash))

    def has_transaction(self, tx_id: str) -> bool:
        """Says whether the id has been used, validly or not: Fabric lets an id be used once."""
        return bool(self._value("SELECT 1 FROM transactions WHERE id = ? LIMIT 1", tx_id))

    def kept_blocks(self, start: int, limit: int) -> list[bytes]:
        query = "SELECT encoded FROM blocks WHERE number >= ? ORDER BY number LIMIT ?"
        return [encoded for (encoded,) in self._rows(query, start, limit)]

    # Our namespace.

    def get(self, key: str) -> bytes | None:
        entry = self.entry(CHAINCODE, key.encode())
        return entry[0] if entry else None

    def get_many(self, keys: Sequence[str]) -> list[bytes | None]:
        return [entry[0] if entry else None for entry in self.entries(CHAINCODE, [k.encode() for k in keys])]

    def scan(self, prefix: str) -> list[tuple[str, bytes]]:
        return [(key, value) for key, value, _ in self.scan_with_versions(prefix)]

    def scan_with_versions(self, prefix: str) -> list[tuple[str, bytes, Version]]:
        rows = self._rows(
            "SELECT key, value, block, place FROM entries WHERE namespace = ? AND key >= ? AND key < ? ORDER BY key",
            CHAINCODE,
            prefix.encode(),
            scan_end(prefix).encode(),
        )
        return [(key.decode(), value, (block, place)) for key, value, block, place in rows]

    def origin(self, key: str) -> tuple[int, str] | None:
        """Returns the block and the transaction that gave `key` its present value."""
        query = "SELECT block, id FROM entries JOIN transactions USING (block, place) "
        rows = self._rows(query + "WHERE namespace = ? AND key = ?", CHAINCODE, key.encode())
        return rows[0] if rows else None

    # Any namespace.

    def entry(self, namespace: str, key: bytes) -> Entry | None:
        query = "SELECT value, block, place FROM entries WHERE namespace = ? AND key = ?"
        rows = self._rows(query, namespace, key)
        return (rows[0][0], rows[0][1:]) if rows else None

    def entries(self, namespace: str, keys: Sequence[bytes]) -> list[Entry | None]:
        found = {}
        query = "SELECT key, value, block, place FROM entries WHERE namespace = ? AND key IN ({})"
        for first in range(0, len(keys), _KEYS_PER_QUERY):
            some = keys[first : first + _KEYS_PER_QUERY]
            for key, value, block, place in self._rows(query.format(",".join("?" * len(some))), namespace, *some):
                found[key] = (value, (block, place))
        return [found.get(key) for key in keys]

    def versions_between(self, namespace: str, start: bytes, end: bytes) -> list[tuple[str, Version]]:
        query = "SELECT key, block, place FROM entries WHERE namespace = ? AND key >= ? AND key < ? ORDER BY key"
        return [(key.decode(), (block, place)) for key, block, place in self._rows(query, namespace, start, end)]

    # Changes, each made inside `writing()`.

    def write(self, namespace: str, writes: Iterable[tuple[bytes, bytes | None]], version: Version) -> None:
        for key, value in writes:
            if value is None:
                self._db.execute("DELETE FROM entries WHERE namespace = ? AND key = ?", (namespace, key))
            else:
                self._db.execute(
                    "INSERT INTO entries VALUES (?1, ?2, ?3, ?4, ?5) "
                    "ON CONFLICT (namespace, key) DO UPDATE SET block = ?3, place = ?4, value = ?5",
                    (namespace, key, *version, value),
                )

    def clear(self) -> None:
        """Forgets every block, and all that followed from them."""
        for table in ("entries", "transactions", "headers", "configurations", "blocks"):
            self._db.execute(f"DELETE FROM {table}")

    def add_transaction(self, tx_id: str, version: Version) -> None:
        self._db.execute("INSERT INTO transactions VALUES (?, ?, ?)", (*version, tx_id))

    def add_configuration(self, number: int, envelope: bytes) -> None:
        self._db.execute("INSERT INTO configurations VALUES (?, ?)", (number, envelope))

    def add_header(self, number: int, header_hash: bytes) -> None:
        self._db.execute("INSERT INTO headers VALUES (?, ?)", (number, header_hash))

    def keep_block(self, number: int, encoded: bytes) -> None:
        self._db.execute("INSERT INTO blocks VALUES (?, ?)", (number, encoded))

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Opens a transaction that shuts out every other writer. When nested, a failure undoes the inner one alone."""
        with self._lock:
            nested = self._db.in_transaction
            self._rows("SAVEPOINT nested" if nested else "BEGIN IMMEDIATE")
            try:
                with self._reporting():
                    yield
                self._rows("RELEASE nested" if nested else "COMMIT")
            except BaseException:
                if self._db.in_transaction:  # SQLite has already undone everything if the disk is full
                    for statement in ("ROLLBACK TO nested", "RELEASE nested") if nested else ("ROLLBACK",):
                        self._rows(statement)
                raise

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Holds reads at one height, without holding up a writer that has its own `WorldState`."""
        with self._lock:
            self._rows("SAVEPOINT snapshot")
            try:
                yield
            finally:
                self._rows("RELEASE snapshot")

    def _rows(self, query: str, *parameters: object) -> list[Any]:
        try:
            with self._lock:
                return self._db.execute(query, parameters).fetchall()
        except sqlite3.Error as error:
            raise self._unavailable(error) from error

    def _value(self, query: str, *parameters: object) -> Any:
        rows = self._rows(query, *parameters)
        return rows[0][0] if rows else None

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise self._unavailable(error) from error

    def _unavailable(self, error: sqlite3.Error) -> Unavailable:
        return Unavailable(
            f"The ledger state in {self._path} cannot be used: {error}. "
            "Check that the file is intact, that the disk has room and that no other command is holding it."
        )


@contextmanager
def _opening_alone(path: Path | str) -> Iterator[None]:
    """Makes openers take turns, since SQLite does not wait for a rival that is also turning a new file's log on."""
    if path == ":memory:":
        yield
        return
    try:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        folder = os.open(Path(path).parent, os.O_RDONLY)
    except OSError as error:
        raise Unavailable(f"The folder of {path} cannot be used: {error.strerror}. Choose another.") from error
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


class ReadWriteSet:
    """The `State` of one call: it reads from `reader`, changes nothing, and notes what the call did."""

    def __init__(self, reader: WorldState) -> None:
        self._reader = reader
        self.reads: dict[str, Version | None] = {}
        self.scans: dict[str, list[tuple[str, Version]]] = {}  # by prefix
        self.writes: dict[str, bytes | None] = {}

    def get(self, key: str) -> bytes | None:
        return self._noted(key, self._reader.entry(CHAINCODE, _checked(key).encode()))

    def get_many(self, keys: Sequence[str]) -> list[bytes | None]:
        entries = self._reader.entries(CHAINCODE, [_checked(key).encode() for key in keys])
        return [self._noted(key, entry) for key, entry in zip(keys, entries, strict=True)]

    def scan(self, prefix: str) -> list[tuple[str, bytes]]:
        rows = self._reader.scan_with_versions(prefix)
        self.scans[prefix] = [(key, version) for key, _, version in rows]
        return [(key, value) for key, value, _ in rows]

    def put(self, key: str, value: bytes) -> None:
        if not value:
            raise ValueError(f"the value for {key!r} is empty, which Fabric would take for a deletion")
        self.writes[_checked(key)] = value

    def delete(self, key: str) -> None:
        self.writes[_checked(key)] = None

    def _noted(self, key: str, entry: Entry | None) -> bytes | None:
        value, self.reads[key] = entry or (None, None)
        return value


def _checked(key: str) -> str:
    if not key:
        raise ValueError("a key cannot be empty")
    return key
