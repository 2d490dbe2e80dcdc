"""Tells a federation's files from another's, so that neither an erasure nor a move takes what is not its own.

A store belongs to one federation, and another is refused. One that is shared all the same, because an earlier release
allowed it or two were founded at once, shows it by holding a second definition. There a federation owns only the files
that its ledger names or that its folder wrote.
"""

import logging
import os
from contextlib import suppress
from pathlib import Path

from fl_core.base.errors import BadInput
from fl_core.messages.generated.records_pb2 import Definition
from fl_core.messages.signing import BadMessage, decode
from fl_core.store.api import IsOurs, MissingFile, Store

WRITTEN_FILE = "store.written"


def note_written(folder: Path, digest: bytes) -> None:
    """Adds a digest to the list of the files that this folder's programs have stored."""
    with open(os.open(folder / WRITTEN_FILE, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "w") as written:
        written.write(f"\n{digest.hex()}")  # the break comes first, so that a torn line spoils no other


def known_to(folder: Path, on_ledger: IsOurs | None = None) -> IsOurs:
    """Returns a test for the files that the folder has written so far, or that its ledger names."""
    written: set[bytes] = set()
    with suppress(FileNotFoundError):
        written.update((folder / WRITTEN_FILE).read_bytes().split())
    return lambda digest: digest.hex().encode() in written or (on_ledger is not None and on_ledger(digest))


def require_unclaimed(store: Store, is_ours: IsOurs) -> None:
    """Refuses a store that holds files, none of them this federation's."""
    digests = store.digests()
    if digests and not any(map(is_ours, digests)):
        raise BadInput(
            f"the store {store} holds another federation's files, and a store belongs to one federation. "
            "Choose another, or empty this one if that federation is no longer needed"
        )


def own_files(store: Store, is_ours: IsOurs) -> list[bytes]:
    """Lists the stored files that this federation may delete or move: all of them, unless the store is shared."""
    digests = store.digests()
    unknown = {digest for digest in digests if not is_ours(digest)}
    if not any(_is_definition(store, digest) for digest in unknown):
        return digests
    logging.getLogger(__name__).warning(
        "the store %s is shared with another federation, so %d files that are not known here are left alone; "
        "give each federation a store of its own",
        store,
        len(unknown),
    )
    return [digest for digest in digests if digest not in unknown]


def _is_definition(store: Store, digest: bytes) -> bool:
    with suppress(MissingFile, BadMessage), store.stream(digest) as file:
        opening = file.read(8)
        is_tensors = opening[4:] == bytes(4)  # those open with the length of their header, in 64 bits
        return not is_tensors and bool(decode(Definition, opening + file.readall()).tensors)
    return False
