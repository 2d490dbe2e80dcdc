"""Two federations and one store, as a folder and in S3."""

import os
import shutil

import pytest
from support.simulated import simulated

from fl_core.base.errors import BadInput
from fl_core.ledger.consortium.folder import Consortium
from fl_core.store.api import configure_store, open_store
from gateway.core.coordinator import Coordinator

SMALL = {"count": 3, "size": 40, "rounds": 2}


@pytest.fixture(params=["folder", "s3"])
def share(request, tmp_path, monkeypatch):
    """Leads a folder to the one store, unchecked. It takes the folder's files along."""
    shared = tmp_path / "shared"
    (shared / "store").mkdir(parents=True)
    if request.param == "s3":
        s3 = request.getfixturevalue("s3")
        for name, value in s3.environment.items():
            monkeypatch.setenv(name, value)
        configure_store(shared, s3.new_prefix())

    def lead(folder):
        own = open_store(folder)
        for digest in own.digests():
            open_store(shared).put(own.read(digest))
        shutil.rmtree(folder / "store", ignore_errors=True)
        if request.param == "s3":
            shutil.copy(shared / "store.json", folder)
        else:
            (folder / "store").symlink_to(shared / "store")

    lead.store = open_store(shared)
    return lead


def found(folder, store_url=None):
    consortium = Consortium.load(folder) if Consortium.exists(folder) else Consortium.create(folder, "embedded")
    Coordinator(consortium, None, store_url=store_url).close()
    return open_store(folder).digests()


def trained(folder):
    """With no list of what it wrote, as the first release left it. Returns its files."""
    with simulated(folder, **SMALL) as run:
        run.run()
    (folder / "store.written").unlink()
    return set(open_store(folder).digests())


def test_a_second_federation_is_not_founded_in_a_store(share, tmp_path):
    files = found(tmp_path / "first")
    share(tmp_path / "first")
    Consortium.create(tmp_path / "second", "embedded")
    share(tmp_path / "second")
    with pytest.raises(BadInput, match="another federation's files"):
        found(tmp_path / "second")
    assert share.store.digests() == found(tmp_path / "first") == files


def test_a_federation_does_not_move_to_anothers_prefix_but_finds_its_own_again(s3, tmp_path, monkeypatch):
    for name, value in s3.environment.items():
        monkeypatch.setenv(name, value)
    first, second, url = tmp_path / "first", tmp_path / "second", s3.new_prefix()
    firsts, seconds = found(first, url), found(second)
    with pytest.raises(BadInput, match="another federation's files"):
        found(second, url)
    for name in ("store.json", "store.written"):
        (first / name).unlink()
    assert (found(first, url), found(second)) == (firsts, seconds)


def test_a_founding_that_was_cut_short_can_be_repeated(tmp_path):
    Consortium.create(tmp_path, "embedded")
    open_store(tmp_path).put(b"the first try's definition")
    assert len(found(tmp_path)) == 3


def test_an_erasure_in_a_shared_store_deletes_all_of_its_own_and_nothing_else(share, tmp_path):
    theirs, ours = trained(tmp_path / "theirs"), trained(tmp_path / "ours")
    share(tmp_path / "theirs"), share(tmp_path / "ours")
    theirs.add(open_store(tmp_path / "theirs").put(b"their update, not yet recorded"))
    stray = open_store(tmp_path / "ours").put(b"our update, never recorded")
    with simulated(tmp_path / "ours", **SMALL) as run:
        run.leave(0, now=True)
        run.run()
        (request,), charter = run.state.requests.all(), run.state.federation.charter
    left = set(share.store.digests())
    assert request.attempts[-1].deleted_ms and theirs <= left and stray not in left
    assert left & ours == {charter.definition, charter.initial_model}


def test_a_move_out_of_a_shared_store_takes_only_its_own(share, s3, tmp_path, monkeypatch):
    for name, value in s3.environment.items():
        monkeypatch.setenv(name, value)
    theirs, ours = trained(tmp_path / "theirs"), trained(tmp_path / "ours")
    share(tmp_path / "theirs"), share(tmp_path / "ours")
    assert set(found(tmp_path / "ours", s3.new_prefix())) == ours
    assert set(share.store.digests()) == theirs


def test_in_a_store_of_its_own_an_erasure_deletes_strays_whoever_wrote_them(share, tmp_path):
    trained(tmp_path / "ours")
    share(tmp_path / "ours")
    stray = share.store.put(os.urandom(100))
    with simulated(tmp_path / "ours", **SMALL) as run:
        run.leave(0, now=True)
        run.run()
    assert not share.store.has(stray)
