import hashlib
import os
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.s3 import objects_in, overwrite

from fl_core.base.errors import Failed, Unavailable
from fl_core.store.api import FolderStore, MissingFile, WrongFile, configure_store, open_store

in_a_folder = pytest.mark.parametrize("store", ["folder"], indirect=True)


@pytest.fixture(params=["folder", "s3"])
def store(request, tmp_path):
    if request.param == "folder":
        return FolderStore(tmp_path / "files")
    s3 = request.getfixturevalue("s3")
    configure_store(tmp_path, s3.new_prefix(), s3.environment)
    return open_store(tmp_path)


def names_in(store):
    return os.listdir(store.folder) if isinstance(store, FolderStore) else list(objects_in(store.bucket))


@pytest.mark.parametrize("data", [b"", b"weights"])
def test_file_is_named_by_its_digest(store, data):
    digest = store.put(data)
    assert digest == hashlib.sha256(data).digest()
    assert (store.read(digest), store.size(digest), store.digests()) == (data, len(data), [digest])
    assert store.has(digest)
    with store.open(digest) as view:
        assert view.readonly and view == data


@in_a_folder
def test_only_the_owner_can_read(store):
    digest = store.put(b"weights")
    assert stat.S_IMODE(store.folder.stat().st_mode) == 0o700
    assert stat.S_IMODE((store.folder / digest.hex()).stat().st_mode) == 0o600


def test_file_appears_only_once_committed(store):
    with store.writer() as writer:
        writer.write(b"wei")
        writer.write(b"ghts")
        assert store.digests() == []
        digest = writer.commit(hashlib.sha256(b"weights").digest())
    assert store.read(digest) == b"weights"


def test_abandoned_or_mismatched_write_leaves_nothing(store):
    with store.writer() as writer:
        writer.write(b"half")
    with pytest.raises(WrongFile) as raised, store.writer() as writer:
        writer.write(b"other")
        writer.commit(bytes(32))
    assert raised.value.digest == bytes(32)
    assert names_in(store) == []


@in_a_folder
def test_killed_writers_draft_is_discarded_and_a_live_one_is_not(store):
    script = f"""
import os, signal
from fl_core.store.api import FolderStore
with FolderStore({str(store.folder)!r}).writer() as writer:
    writer.write(bytes(100_000))
    os.kill(os.getpid(), signal.SIGKILL)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert store.digests() == [] and len(os.listdir(store.folder)) == 1
    with store.writer() as writer:
        writer.write(bytes(200_000))
        store.discard_drafts()
        digest = writer.commit()
    assert os.listdir(store.folder) == [digest.hex()]


@pytest.mark.parametrize("digest", [bytes(32), b"", bytes(500)])
def test_missing_file_is_unavailable_not_wrong(store, digest):
    store.put(b"something else")
    assert not store.has(digest)
    for action in (store.read, store.size, store.stream, lambda name: store.open(name).__enter__()):
        with pytest.raises(MissingFile) as raised:
            action(digest)
        assert isinstance(raised.value, Unavailable) and raised.value.digest == digest


def test_altered_file_is_caught_and_can_be_put_back(store):
    digest = store.put(b"weights")
    if isinstance(store, FolderStore):
        (store.folder / digest.hex()).write_bytes(b"altered")
    else:
        overwrite(store.bucket, digest, b"altered")
    with pytest.raises(Failed, match=digest.hex()):
        store.read(digest)
    assert store.read(store.put(b"weights")) == b"weights"


def test_stream_seeks_and_ends(store):
    with store.stream(store.put(b"0123456789")) as file:
        file.seek(7)
        assert (file.read(2), file.read(5), file.read(5)) == (b"78", b"9", b"")


def test_deleting_twice_is_harmless(store):
    digest = store.put(b"weights")
    store.delete(digest)
    store.delete(digest)
    assert store.digests() == []


def test_array_outlives_the_block_that_mapped_it(store):
    with store.open(store.put(bytes([1, 2, 3]))) as view:
        array = np.frombuffer(view, np.uint8)
    del view
    assert array.tolist() == [1, 2, 3]


def test_many_writers_may_put_one_file_at_once(store):
    with ThreadPoolExecutor(4) as pool:
        (digest,) = set(pool.map(store.put, [bytes(100_000)] * 6))
    assert names_in(store) == [digest.hex()]


def test_a_folder_that_cannot_be_read_is_not_taken_for_an_empty_one(tmp_path):
    (tmp_path / "store").symlink_to(tmp_path / "store")  # permissions would not stop root
    store = FolderStore(tmp_path / "store")
    for look in (lambda: store.has(bytes(32)), store.digests):
        with pytest.raises(OSError):
            look()
