"""Reads the blocks that a peer or an orderer keeps on disk, whether or not it is running.

The layout is that of Fabric's `common/ledger/blkstorage`: numbered files, in which each block follows its length.
"""

import io
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from fabric_protos.common.common_pb2 import Block

from fl_core.base.endpoints import Endpoint
from fl_core.ledger.consortium.folder import Consortium
from network.fabric.config_files import data_name, server_folder

_CHAINS = {"peer": "ledgersData/chains/chains", "orderer": "chains"}


def stored_blocks(consortium: Consortium, server: Endpoint) -> Iterator[Block]:
    for path in _files(consortium, server):
        yield from _blocks_in(path)


def stored_height(consortium: Consortium, server: Endpoint) -> int:
    for path in reversed(_files(consortium, server)):
        if height := max((block.header.number + 1 for block in _blocks_in(path)), default=0):
            return int(height)
    return 0


def _files(consortium: Consortium, server: Endpoint) -> list[Path]:
    data = server_folder(consortium, server) / data_name(consortium)
    return sorted((data / _CHAINS[server.service] / consortium.channel).glob("blockfile_*"))


def _blocks_in(path: Path) -> Iterator[Block]:
    """Yields a file's blocks. As Fabric does, it leaves out a last one that was not written whole."""
    file = io.BytesIO(path.read_bytes())
    with suppress(EOFError):
        while True:
            fields, block = io.BytesIO(_field(file)), Block()
            block.header.number = _number(fields)
            block.header.data_hash, block.header.previous_hash = _field(fields), _field(fields)
            block.data.data.extend([_field(fields) for _ in range(_number(fields))])
            block.metadata.metadata.extend([_field(fields) for _ in range(_number(fields))])
            yield block


def _field(source: io.BytesIO) -> bytes:
    size = _number(source)
    if len(field := source.read(size)) < size:
        raise EOFError
    return field


def _number(source: io.BytesIO) -> int:
    """Reads one of protobuf's varints."""
    number = 0
    for shift in range(0, 63, 7):
        if not (byte := source.read(1)):
            break
        number |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return number
    raise EOFError
