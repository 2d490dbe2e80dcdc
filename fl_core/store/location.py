"""Remembers which store a folder uses, and moves its files to another.

A file is deleted from the old store only once the new one holds it. Until the last has moved, the folder has no usable
store, so that no erasure can miss a copy. A move that was cut short is finished, or undone, by asking again.
"""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from filelock import FileLock

from fl_core.base.errors import BadInput, Unavailable
from fl_core.base.files import write_private
from fl_core.base.transport import CHUNK_BYTES
from fl_core.store.api import FolderStore, IsOurs, Store
from fl_core.store.ownership import known_to, note_written, own_files, require_unclaimed
from fl_core.store.s3_settings import Bucket, bucket_at
from fl_core.terminal.progress import progress

FILE = "store.json"
FOLDER = "folder"

Place = Bucket | None  # None is the folder's own store


class ChosenStore:
    """The store that a folder's store.json names at each call, so a running process follows a move or new keys."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def __str__(self) -> str:
        return str(self._current())

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._current(), name)

    def _current(self) -> Store:
        place, *left = _places(self._folder)
        if left:
            raise _half_moved(left[0], place)
        return _store_at(self._folder, place)


def choose(folder: Path, url: str, environment: Mapping[str, str], on_ledger: IsOurs | None) -> None:
    wanted = None if url == FOLDER else bucket_at(url, environment, _places(folder)[0])
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "store.lock"):
        places, is_ours = _places(folder), known_to(folder, on_ledger)
        if wanted:
            _prepare(folder, wanted)
        require_unclaimed(_store_at(folder, wanted), is_ours)
        others = [place for place in places if not _is_same(folder, place, wanted)]
        if len(others) > 1:
            raise _half_moved(places[1], places[0])
        if others:
            _save(folder, [wanted, *others])
            _move(_store_at(folder, others[0]), _store_at(folder, wanted), is_ours)
        _save(folder, [wanted])


def _places(folder: Path) -> list[Place]:
    """Returns the folder's store, and after it any whose files are still being moved there."""
    try:
        first, *rest = json.loads((folder / FILE).read_bytes())
        return [None if place is None else Bucket(**place) for place in (first, *rest)]
    except FileNotFoundError:
        return [None]
    except (ValueError, TypeError):
        raise BadInput(f"{folder / FILE} is damaged; remove it, and give --store again") from None


def _save(folder: Path, places: list[Place]) -> None:
    write_private(folder / FILE, json.dumps([place and asdict(place) for place in places], indent=2).encode())


@lru_cache(maxsize=16)
def _store_at(folder: Path, place: Place) -> Store:
    if place is None:
        return FolderStore(folder / "store", partial(note_written, folder))
    from fl_core.store.s3 import S3Store

    return S3Store(place, folder, partial(note_written, folder))


def _prepare(folder: Path, bucket: Bucket) -> None:
    from fl_core.store.s3 import S3Store

    S3Store(bucket, folder).rehearse()


def _is_same(folder: Path, old: Place, new: Place) -> bool:
    """Says whether two addresses lead to one store, where emptying the old one would destroy every file."""
    if old is None or new is None or old.place == new.place:
        return (old is None) == (new is None)
    store = _store_at(folder, new)
    token = store.put(os.urandom(32))
    try:
        return _store_at(folder, old).has(token)
    except Unavailable as problem:
        raise Unavailable(
            f"{problem}. If its files are already in {new}, remove {folder / FILE} and try again"
        ) from None
    finally:
        store.delete(token)


def _move(old: Store, new: Store, is_ours: IsOurs) -> None:
    digests = own_files(old, is_ours)
    with progress("moving the store's files") as report:
        for done, digest in enumerate(digests):
            with old.stream(digest) as file, new.writer() as writer:
                while chunk := file.read(CHUNK_BYTES):
                    writer.write(chunk)
                writer.commit(digest)
            old.delete(digest)
            report(done + 1, len(digests))
    old.discard_drafts()


def _half_moved(old: Place, new: Place) -> Unavailable:
    return Unavailable(
        f"the files have not all been moved from {old or 'the folder'} to {new or 'the folder'}; "
        "if that was cut short, give --store again with either of the two"
    )
