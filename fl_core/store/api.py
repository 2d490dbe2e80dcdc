"""Files named by the SHA-256 of their contents.

A file is either whole under its name or absent, also after a crash, and any number of processes may write
the same file at once. Whoever runs the store can still alter it: only `read` checks what it returns.
"""

import fcntl
import hashlib
import io
import mmap
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import IO, Protocol, cast

from fl_core.base.errors import Failed, Unavailable
from fl_core.base.files import sync_folder

DIGEST_SIZE = 32
Bytes = bytes | bytearray | memoryview
IsOurs = Callable[[bytes], bool]  # says, from its digest, whether a file is this federation's
Note = Callable[[bytes], None]  # is told the digest of each file that is about to be stored

_DRAFT_PREFIX = ".draft-"
_FILE_NAME = re.compile(r"[0-9a-f]{64}")


class MissingFile(Unavailable):
    """The store has no file with this digest."""

    def __init__(self, digest: bytes) -> None:
        super().__init__(digest)
        self.digest = digest

    def __str__(self) -> str:
        return f"file {self.digest.hex()} is not in the store; unless it was erased, restore it and try again"


class WrongFile(Failed):
    """A file's contents do not match its digest."""

    def __init__(self, digest: bytes) -> None:
        super().__init__(digest)
        self.digest = digest

    def __str__(self) -> str:
        return f"the contents of file {self.digest.hex()} do not match that digest; get a good copy of it"


class Writer(Protocol):
    """A file that is being written, in chunks."""

    def write(self, chunk: Bytes) -> None: ...

    def commit(self, expected: bytes | None = None) -> bytes:
        """Makes the file durable and returns its digest. Raises WrongFile if that is not `expected`."""
        ...


class Store(Protocol):
    """Keeps files by digest. Whatever needs a file's contents or size raises MissingFile when there is no such file."""

    def put(self, data: Bytes) -> bytes: ...

    def writer(self) -> AbstractContextManager[Writer]:
        """Begins a file, which leaves nothing behind unless it is committed."""
        ...

    def open(self, digest: bytes) -> AbstractContextManager[memoryview]:
        """Maps the file into memory, NOT checked. The mapping lasts as long as anything refers to it."""
        ...

    def stream(self, digest: bytes) -> AbstractContextManager[io.RawIOBase]:
        """Opens the file, seekable and NOT checked. Unlike a mapping, what was read cannot change afterwards."""
        ...

    def read(self, digest: bytes) -> bytes:
        """Returns the contents, checked against the digest."""
        ...

    def has(self, digest: bytes) -> bool: ...

    def size(self, digest: bytes) -> int: ...

    def delete(self, *digests: bytes) -> None:
        """Deletes the files, but for any that are already gone."""
        ...

    def digests(self) -> list[bytes]: ...

    def discard_drafts(self) -> None:
        """Removes what killed writers left, which may be part of an update. Safe while others write."""
        ...


def open_store(federation: Path) -> Store:
    """The store that a federation's or an organisation's folder uses."""
    from fl_core.store.location import ChosenStore  # it builds on this module

    return cast(Store, ChosenStore(federation))


def configure_store(
    federation: Path, url: str, environment: Mapping[str, str] = os.environ, on_ledger: IsOurs | None = None
) -> None:
    """Makes the folder use `url`, which is s3://BUCKET/PREFIX or "folder", and moves its files there.

    The endpoint and credentials are the AWS_* entries of `environment`. `on_ledger` knows the federation's files from
    another's. No gateway may be running on the folder.
    """
    from fl_core.store.location import choose

    choose(federation, url, environment, on_ledger)


def mapped(file: IO[bytes] | io.FileIO) -> memoryview:
    empty = os.fstat(file.fileno()).st_size == 0
    return memoryview(b"" if empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def digests_among(names: Iterable[str]) -> list[bytes]:
    return sorted(bytes.fromhex(name) for name in names if _FILE_NAME.fullmatch(name))


class FolderStore:
    """A Store in a folder. The first write makes the folder, so a reader needs no right to write."""

    def __init__(self, folder: Path | str, note: Note = lambda digest: None) -> None:
        self.folder, self._note = Path(folder), note

    def __str__(self) -> str:
        return str(self.folder.resolve())

    def put(self, data: Bytes) -> bytes:
        with self.writer() as writer:
            writer.write(data)
            return writer.commit()

    @contextmanager
    def writer(self) -> Iterator[Writer]:
        if not self.folder.is_dir():
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            sync_folder(self.folder.parent)
        descriptor, name = tempfile.mkstemp(dir=self.folder, prefix=_DRAFT_PREFIX)
        try:
            with os.fdopen(descriptor, "wb") as draft:
                fcntl.flock(draft, fcntl.LOCK_EX)  # tells `discard_drafts` that this writer is alive
                yield DraftWriter(draft, lambda digest: self._publish(draft, name, digest))
        finally:
            Path(name).unlink(missing_ok=True)

    @contextmanager
    def open(self, digest: bytes) -> Iterator[memoryview]:
        with self.stream(digest) as file:
            view = mapped(file)
        # Not closed here: arrays that view the mapping may outlive the block.
        yield view

    def stream(self, digest: bytes) -> io.FileIO:
        try:
            return io.FileIO(self._path(digest))
        except FileNotFoundError:
            raise MissingFile(digest) from None

    def read(self, digest: bytes) -> bytes:
        with self.stream(digest) as file:
            data = file.readall()
        if hashlib.sha256(data).digest() != digest:
            raise WrongFile(digest)
        return data

    def has(self, digest: bytes) -> bool:
        try:  # not `isfile`, to which a folder that cannot be read is empty, and its files deleted
            self.size(digest)
        except MissingFile:
            return False
        return True

    def size(self, digest: bytes) -> int:
        try:
            return os.stat(self._path(digest)).st_size
        except FileNotFoundError:
            raise MissingFile(digest) from None

    def delete(self, *digests: bytes) -> None:
        for digest in digests:
            with suppress(FileNotFoundError):
                os.unlink(self._path(digest))
        with suppress(FileNotFoundError):
            sync_folder(self.folder)

    def digests(self) -> list[bytes]:
        try:
            return digests_among(os.listdir(self.folder))
        except FileNotFoundError:
            return []

    def discard_drafts(self) -> None:
        for path in self.folder.glob(f"{_DRAFT_PREFIX}*"):
            with suppress(FileNotFoundError, BlockingIOError), path.open("rb") as draft:
                fcntl.flock(draft, fcntl.LOCK_SH | fcntl.LOCK_NB)
                if draft.read(1):  # an empty one's writer may be about to lock it
                    path.unlink()

    def _publish(self, draft: IO[bytes], name: str, digest: bytes) -> None:
        self._note(digest)
        os.fsync(draft.fileno())
        os.replace(name, self._path(digest))
        draft.close()
        sync_folder(self.folder)

    def _path(self, digest: bytes) -> str:
        # No file has a name of another length, and a digest from outside may be empty or overlong.
        return f"{self.folder}/{digest.hex() if len(digest) == DIGEST_SIZE else 'not-a-digest'}"


class DraftWriter:
    """A Writer that hashes what it writes to a draft, and publishes the draft under that digest."""

    def __init__(self, draft: IO[bytes], publish: Callable[[bytes], None]) -> None:
        self._draft = draft
        self._publish = publish
        self._hash = hashlib.sha256()

    def write(self, chunk: Bytes) -> None:
        self._draft.write(chunk)
        self._hash.update(chunk)

    def commit(self, expected: bytes | None = None) -> bytes:
        digest = self._hash.digest()
        if expected is not None and digest != expected:
            raise WrongFile(expected)
        self._draft.flush()
        self._publish(digest)
        return digest
