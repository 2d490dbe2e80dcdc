"""Writes and reads the evidence bundle, as docs/bundle.md defines it.

A bundle comes from a stranger. It holds no names or paths and nothing compressed, it is read in place, and every length
is held to a limit before anything is read. This module checks its shape alone.
"""

import io
import os
import shutil
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from fabric_protos.common import common_pb2 as common

from fl_core.base.errors import BadInput, Failed, require_format
from fl_core.ledger.protocol.blocks import flags_of
from fl_core.store.packed import PackedFiles

MAGIC = b"FEDWITNESS BUNDLE\n"
FORMAT = 1
BLOCK, FILING, FILE, END = b"B", b"U", b"F", b"E"
MAX_BLOCK_BYTES = 100 << 20  # Fabric's own limit
MAX_ENVELOPES = 1 << 16
MAX_SIGNATURES_BYTES = 1 << 20
MAX_FILING_BYTES = 1 << 20
MAX_FILINGS = 256

_NUMBER = struct.Struct(">Q")


class Damaged(Failed):
    """The bytes are not laid out as a bundle's."""


class Writer:
    """Writes a bundle: blocks first, then filings, then files in the order of their digests, then `end`."""

    def __init__(self, output: IO[bytes]) -> None:
        self._output = output
        output.write(MAGIC + _NUMBER.pack(FORMAT))

    def block(self, block: common.Block) -> None:
        header, metadata = block.header, block.metadata.metadata
        signatures = metadata[common.SIGNATURES] if header.number else b""  # nobody signs the genesis block
        self._output.write(BLOCK + _NUMBER.pack(header.number))
        self._fields([header.previous_hash, header.data_hash, signatures, flags_of(block)])
        self._output.write(_NUMBER.pack(len(block.data.data)))
        self._fields(block.data.data)

    def filing(self, encoded: bytes) -> None:
        self._output.write(FILING)
        self._fields([encoded])

    def file(self, digest: bytes, size: int, source: io.RawIOBase) -> None:
        self._output.write(FILE + digest + _NUMBER.pack(size))
        shutil.copyfileobj(source, self._output, 1 << 20)

    def end(self) -> None:
        self._output.write(END)

    def _fields(self, fields: Iterable[bytes]) -> None:
        for field in fields:
            self._output.write(_NUMBER.pack(len(field)) + field)


class Reader(ExitStack):
    """Reads a bundle in place. Call `blocks`, `filings` and `index` in that order."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._input = self.enter_context(path.open("rb"))
        self._size = os.fstat(self._input.fileno()).st_size
        opening = self._input.read(len(MAGIC) + _NUMBER.size)
        if opening != MAGIC + _NUMBER.pack(FORMAT):
            self.close()
            if opening.startswith(MAGIC):
                require_format(path, int.from_bytes(opening[len(MAGIC) :]), FORMAT)
            raise BadInput(f"{path} is not an evidence bundle; `audit export -o FILE` writes one")

    def blocks(self) -> Iterator[common.Block]:
        while self._next_is(BLOCK):
            header = common.BlockHeader(number=self._number(), previous_hash=self._field(32), data_hash=self._field(32))
            signatures, flags = self._field(MAX_SIGNATURES_BYTES if header.number else 0), self._field(MAX_ENVELOPES)
            block = common.Block(header=header, metadata=common.BlockMetadata(metadata=[signatures, b"", flags]))
            room = MAX_BLOCK_BYTES
            for _ in range(self._number(MAX_ENVELOPES)):
                block.data.data.append(envelope := self._field(room))
                room -= len(envelope)
            yield block

    def filings(self) -> list[bytes]:
        found: list[bytes] = []
        while self._next_is(FILING):
            if len(found) == MAX_FILINGS:
                raise self._damaged(f"it has more than {MAX_FILINGS} unrecorded filings")
            found.append(self._field(MAX_FILING_BYTES))
        return found

    def index(self, is_allowed: Callable[[bytes], bool]) -> PackedFiles:
        """Returns the bundle's files. Only those that the ledger names may be there, which bounds the index."""
        files, last = PackedFiles(self._input), b""
        while self._next_is(FILE):
            digest = self._take(32)
            if digest <= last or not is_allowed(digest):
                raise self._damaged(f"file {digest.hex()} is out of order, is not on the ledger, or was erased")
            size = self._number(self._size - self._input.tell())
            files.places[last := digest] = self._input.tell(), size
            self._input.seek(size, os.SEEK_CUR)
        if not self._next_is(END) or self._input.tell() != self._size:
            raise self._damaged("it does not end where it should")
        return files

    def _next_is(self, tag: bytes) -> bool:
        return self._input.peek(1)[:1] == tag and bool(self._take(1))

    def _number(self, limit: int = 2**63) -> int:
        (number,) = _NUMBER.unpack(self._take(_NUMBER.size))
        if number > limit:
            raise self._damaged(f"a length of {number:,} is above the limit of {limit:,}")
        return int(number)

    def _field(self, limit: int) -> bytes:
        return self._take(self._number(limit))

    def _take(self, size: int) -> bytes:
        if size > self._size - self._input.tell():
            raise self._damaged("it is cut short")
        return self._input.read(size)

    def _damaged(self, reason: str) -> Damaged:
        return Damaged(f"at byte {self._input.tell():,}, {reason}")
