"""Backs an organisation's folder up while its servers run, and restores it.

A backup holds no update and no trained model, so it can never bring back one that was erased or has expired.
"""

import gzip
import io
import json
import os
import sqlite3
import tarfile
import tempfile
import zlib
from contextlib import closing, suppress
from pathlib import Path

from filelock import FileLock

from fl_core.base.clock import now_ms, stamp
from fl_core.base.errors import BadInput, Unavailable, require_format
from fl_core.base.files import replacing, require_new, write_private
from fl_core.base.retry import attempts
from fl_core.ledger import embedded
from fl_core.ledger.consortium import folder as layout
from fl_core.ledger.consortium.folder import Consortium, make_private
from fl_core.store import location
from fl_core.store.api import FolderStore, open_store
from fl_core.store.ownership import WRITTEN_FILE
from gateway.federation.charter import CARD_FILE, FOUNDING_FILE, charter_in, load_founded
from gateway.federation.folder import GATEWAY_FILE
from network.fabric.catching_up import RESTORED
from network.governance import inheritance
from network.lifecycle import LOCK

FORMAT = 1
# Named one by one, since a user may keep a model or a bundle in the folder. The manifest is restored last.
_KEPT = (
    *(location.FILE, WRITTEN_FILE, "gateway", GATEWAY_FILE, "audit", embedded.FILE),
    *(FOUNDING_FILE, CARD_FILE, inheritance.FOLDER, *layout.FILES),
)
_PASSING = (".tmp", ".lock", ".sqlite-wal", ".sqlite-shm")
_LABEL, _FOUNDING_FILES = "backup.json", "files"
_PATIENCE_S = 60

_Listing = dict[Path, tuple[int, int, int]]  # each file's inode, length and time of writing


def back_up(folder: Path, output: Path) -> None:
    load_founded(folder)
    require_new(output)
    (folder / "run").mkdir(exist_ok=True)
    with (
        FileLock(folder / LOCK),
        tempfile.TemporaryDirectory(dir=folder / "run", prefix="backup-") as scratch,
        replacing(output) as file,
        tarfile.open(fileobj=file, mode="w:gz", compresslevel=1) as archive,
    ):
        _add(archive, _LABEL, json.dumps({"format": FORMAT, "made_ms": now_ms()}).encode())
        charter = charter_in(folder)
        if (folder / "store").is_dir():  # no erasure ever covers these two
            for digest in (charter.definition, charter.initial_model):
                _add(archive, f"{_FOUNDING_FILES}/{digest.hex()}", open_store(folder).read(digest))
        for path, (inode, size, _) in _freeze(folder, Path(scratch)).items():
            _add_file(archive, str(path.relative_to(folder)), Path(scratch, str(inode)), size)
        for number, path in enumerate(each for each in _files(folder) if each.suffix == ".sqlite"):
            copy = Path(scratch, f"{number}.sqlite")
            with closing(sqlite3.connect(path)) as source, closing(sqlite3.connect(copy)) as target:
                source.backup(target)
            _add_file(archive, str(path.relative_to(folder)), copy, copy.stat().st_size)


def restore(folder: Path, backup: Path) -> tuple[Consortium, str]:
    """Unpacks a backup into a folder that has no ledger. Returns the ledger, and when the backup was made."""
    if taken := [name for name in (*_KEPT, "run") if (folder / name).exists()]:
        raise BadInput(
            f"{folder} has {taken[-1]!r}, which may be newer than the backup. Run `fabric-down`, and move the folder "
            "aside; only its `store` should be put back first"
        )
    folder.mkdir(parents=True, exist_ok=True)
    make_private(folder)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".draft") as name:
        draft = Path(name)
        made_ms = _unpack(backup, draft)
        for file in (draft / _FOUNDING_FILES).glob("*"):
            FolderStore(folder / "store").put(file.read_bytes())
        write_private(folder / RESTORED, b"")
        os.sync()
        for kept in _KEPT:
            with suppress(FileNotFoundError):
                (draft / kept).rename(folder / kept)
    return Consortium.load(folder), stamp(made_ms)


def _freeze(folder: Path, scratch: Path) -> _Listing:
    """Finds an instant at which no file is changing, and gives each a second name in `scratch`: its inode's number.

    Fabric only appends to a file or replaces it, so those files, up to those lengths, are what a crash would have left.
    """
    for _ in attempts(_PATIENCE_S, pause=0.01):
        with suppress(FileNotFoundError):  # one was deleted meanwhile
            before = _listing(folder)
            for path, (inode, _, _) in before.items():
                link = scratch / str(inode)
                if not link.exists() or link.stat().st_ino != inode:
                    link.unlink(missing_ok=True)
                    os.link(path, link)
            if _listing(folder) == before:
                return before
    raise Unavailable(f"the files in {folder} did not stand still once in {_PATIENCE_S} s; try again")


def _listing(folder: Path) -> _Listing:
    found = {path: path.stat() for path in _files(folder) if path.suffix != ".sqlite"}
    return {path: (each.st_ino, each.st_size, each.st_mtime_ns) for path, each in found.items()}


def _files(folder: Path) -> list[Path]:
    paths = (path for name in _KEPT for path in (folder / name, *(folder / name).rglob("*")))
    return [path for path in paths if path.is_file() and not (path.name.endswith(_PASSING) or path.name[0] == ".")]


def _add(archive: tarfile.TarFile, name: str, contents: bytes) -> None:
    member = tarfile.TarInfo(name)
    member.size = len(contents)
    archive.addfile(member, io.BytesIO(contents))


def _add_file(archive: tarfile.TarFile, name: str, source: Path, size: int) -> None:
    member, status = tarfile.TarInfo(name), source.stat()
    member.size, member.mode, member.mtime = size, status.st_mode & 0o700, int(status.st_mtime)
    with source.open("rb") as file:
        archive.addfile(member, file)


def _unpack(backup: Path, draft: Path) -> int:
    """Returns when the backup was made."""
    try:
        with gzip.open(backup) as file, tarfile.open(fileobj=file, mode="r|") as archive:
            archive.extractall(draft, filter="data")
            while file.read(1 << 20):  # to its end, where gzip checks the whole
                pass
        label = json.loads((draft / _LABEL).read_bytes())
        require_format(backup, label["format"], FORMAT)
        Consortium.load(draft)
        return int(label["made_ms"])
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, FileNotFoundError, ValueError, KeyError):
        raise BadInput(f"{backup} is damaged, or `fl-org backup` did not write it; nothing was restored") from None
