"""Reads a tensor file from an untrusted store, piece by piece, and hashes exactly what it hands out.

Files are copied out rather than mapped, since whoever runs the store could change a mapped file between its hashing and
its use. No descriptor is held between pieces, so thousands of files can be under way at once.
"""

import hashlib
import io
import os
import tempfile
import threading
from contextlib import ExitStack
from typing import IO, Protocol

from fl_core.store.api import Store, WrongFile
from fl_core.tensors.layout import Layout
from fl_core.tensors.tensor_file import LENGTH_SIZE, MalformedTensors, decode, encode, file_format

_CHUNK_SIZE = 1 << 20


class Source(Protocol):
    """Hands out one file's tensors, piece by piece."""

    def read_into(self, buffer: memoryview) -> None:
        """Fills the buffer with the next bytes, in canonical order. They are sound once the last has been read."""
        ...


class Reader(ExitStack):
    """Opens files of one layout. Closing it ends every source that it gave out."""

    def __init__(self, store: Store, layout: Layout) -> None:
        super().__init__()
        self.format = file_format(layout)
        self._store = store
        self._layout = layout
        self._spool: IO[bytes] | None = None
        self._spool_lock = threading.Lock()

    def open(self, digest: bytes) -> tuple[bytes, Source]:
        """Returns the file's salt and tensors. MalformedTensors is raised only for a file that matches its digest."""
        source = _Hashed(self._store, digest)
        with self._store.stream(digest) as file:
            try:
                opening = source.take(file, LENGTH_SIZE)
                rest = source.take(file, self.format.header_size(opening, source.size) - LENGTH_SIZE)
                header = self.format.parse(opening + rest, source.size)
            except MalformedTensors:
                while source.take(file, _CHUNK_SIZE):
                    pass
                raise
        if header.offsets == self.format.offsets:
            return header.salt, source
        return self._reordered(digest)

    def _reordered(self, digest: bytes) -> tuple[bytes, Source]:
        """Puts a file's tensors in canonical order, in a temporary file: it must be hashed in its own order."""
        decoded = decode(self._store.read(digest), self._layout)
        canonical = memoryview(encode(decoded.tensors, decoded.salt))
        with self._spool_lock:
            self._spool = self._spool or self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            start = self._spool.tell()
            self._spool.write(canonical[len(canonical) - self.format.data_size :])
            self._spool.flush()
        return decoded.salt, _Spooled(self._spool.fileno(), start)


class _Hashed:
    """Reads a stored file, and raises WrongFile at its end if it does not match its digest."""

    def __init__(self, store: Store, digest: bytes) -> None:
        self.size = store.size(digest)
        self._store = store
        self._digest = digest
        self._hash = hashlib.sha256()
        self._position = 0

    def read_into(self, buffer: memoryview) -> None:
        with self._store.stream(self._digest) as file:
            file.seek(self._position)
            self._fill(file, buffer)

    def take(self, file: io.RawIOBase, limit: int) -> bytes:
        buffer = bytearray(min(limit, self.size - self._position))
        self._fill(file, memoryview(buffer))
        return bytes(buffer)

    def _fill(self, file: io.RawIOBase, buffer: memoryview) -> None:
        filled = 0
        while filled < len(buffer):
            count = file.readinto(buffer[filled:])
            if not count:
                raise WrongFile(self._digest)
            filled += count
        self._hash.update(buffer)
        self._position += filled
        if self._position == self.size and self._hash.digest() != self._digest:
            raise WrongFile(self._digest)


class _Spooled:
    """Reads tensors that were already checked and put in order in a temporary file."""

    def __init__(self, descriptor: int, position: int) -> None:
        self._descriptor = descriptor
        self._position = position

    def read_into(self, buffer: memoryview) -> None:
        for start in range(0, len(buffer), _CHUNK_SIZE):
            part = buffer[start : start + _CHUNK_SIZE]
            part[:] = os.pread(self._descriptor, len(part), self._position + start)
        self._position += len(buffer)
