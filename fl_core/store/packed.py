"""Reads files that are laid end to end in one open file."""

import hashlib
import io
import os
from collections.abc import Sequence
from typing import IO, Any

from fl_core.store.api import MissingFile, WrongFile


class PackedFiles:
    """A read-only store inside one open file, which many threads can read at once."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.places: dict[bytes, tuple[int, int]] = {}  # where each starts, and its size

    def has(self, digest: bytes) -> bool:
        return digest in self.places

    def size(self, digest: bytes) -> int:
        return self._place(digest)[1]

    def stream(self, digest: bytes) -> io.RawIOBase:
        return _Window(self._file.fileno(), *self._place(digest))

    def read(self, digest: bytes) -> bytes:
        """Returns a file's contents. It is hashed first, so that a false file of any size costs no memory."""
        require_intact(self, digest)
        contents = self.stream(digest).readall()
        if hashlib.sha256(contents).digest() != digest:
            raise WrongFile(digest)
        return contents

    def _place(self, digest: bytes) -> tuple[int, int]:
        if digest not in self.places:
            raise MissingFile(digest)
        return self.places[digest]


def require_intact(store: Any, digest: bytes) -> None:
    with store.stream(digest) as file:
        if hashlib.file_digest(file, "sha256").digest() != digest:
            raise WrongFile(digest)


class _Window(io.RawIOBase):
    """A stream over one range of an open file."""

    def __init__(self, descriptor: int, start: int, size: int) -> None:
        self._descriptor, self._start, self._size, self._position = descriptor, start, size, 0

    def readable(self) -> bool:
        return True

    def seek(self, position: int, whence: int = os.SEEK_SET) -> int:
        self._position = position + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        wanted: Sequence[memoryview] = [memoryview(buffer)[: max(self._size - self._position, 0)]]
        count = os.preadv(self._descriptor, wanted, self._start + self._position)
        self._position += count
        return count
