"""A single party's backup: what it holds, and what its nodes do about a ledger that has gone back."""

import shutil
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner
from support.auditing import audit, failure
from support.simulated import simulated
from support.stage import staged

from fl_core.base.errors import Unavailable
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import request_id
from fl_core.store.api import open_store
from network import lifecycle
from network.org.backup import back_up
from network.org.cli import main

SETTINGS = {"count": 3, "size": 60, "model": "mlp", "rounds": 2, "min_participants": 2}


def fl_org(*words, status=0):
    done = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.output


def go_back(folder, backup, *kept):
    """Restores the operator's part. The store and the sites are elsewhere, so they stay as they are."""
    lost = folder.rename(folder.with_name("lost"))
    folder.mkdir()
    (lost / "store").rename(folder / "store")
    fl_org("restore", "--dir", folder, backup)
    for name in kept:
        shutil.copytree(lost / name, folder / name, dirs_exist_ok=True)


def test_a_backup_brings_back_no_update_or_trained_model(tmp_path):
    with staged(tmp_path / "federation", rounds=1) as stage:
        stage.enrol(2)
        stage.play()
        (stage.folder / "exported.safetensors").write_bytes(stage.gateway.store.read(stage.state.model))
        fl_org("backup", "--dir", stage.folder, "-o", tmp_path / "backup")
        charter = stage.state.federation.charter
    assert (tmp_path / "backup").stat().st_mode & 0o077 == 0
    with tarfile.open(tmp_path / "backup") as archive:
        assert not [name for name in archive.getnames() if name.startswith(("store/", "exported"))]
    fl_org("restore", "--dir", tmp_path / "restored", tmp_path / "backup")
    assert set(open_store(tmp_path / "restored").digests()) == {charter.definition, charter.initial_model}
    assert audit("verify", "--all", "--dir", tmp_path / "restored", "--json", status=3)["result"] == "INCOMPLETE"


@pytest.mark.fabric
def test_a_backup_of_servers_at_work_starts_again_and_a_lost_orderer_does_not(tmp_path):
    folder = tmp_path / "federation"
    with staged(folder, "fabric", rounds=1000) as stage, ThreadPoolExecutor(1) as pool:
        keys, before = stage.enrol(2), stage.play().number
        backup = pool.submit(back_up, folder, tmp_path / "backup")
        while not backup.done():
            stage.play()
        backup.result()
    go_back(folder, tmp_path / "backup")
    with staged(folder, "fabric", rounds=1000) as stage:
        stage.keys = keys
        assert stage.state.head.model_round >= before
        stage.ask_erasure(keys[0])
        assert stage.play().status == pb.Round.CLOSED
        assert audit("verify", "--all", "--dir", folder, "--json")["result"] == "VERIFIED"
    shutil.rmtree(folder / "organisations/Ordering/orderer/data")
    with pytest.raises(Unavailable, match=r"orderer is behind.*Restore the whole folder"):
        lifecycle.up(folder)


def test_a_restore_replaces_nothing_and_takes_no_damaged_backup(tmp_path):
    backup = tmp_path / "backup"
    with staged(tmp_path / "federation") as stage:
        fl_org("backup", "--dir", stage.folder, "-o", backup)
        assert "exists" in fl_org("backup", "--dir", stage.folder, "-o", backup, status=2)
        assert "may be newer" in fl_org("restore", "--dir", stage.folder, backup, status=2)
    whole = backup.read_bytes()
    for damaged in (b"", b"text", whole[:-20], whole[:-6] + bytes([whole[-6] ^ 1]) + whole[-5:]):
        backup.write_bytes(damaged)
        assert "nothing was restored" in fl_org("restore", "--dir", tmp_path / "new", backup, status=2)
        assert not list((tmp_path / "new").iterdir())


def test_a_node_takes_its_turn_again_if_a_restore_loses_it_within_the_round(tmp_path):
    folder = tmp_path / "federation"
    with simulated(folder, **SETTINGS) as run:
        run.offline = {2}
        run.run(lambda: run.state.head.round_open)
        fl_org("backup", "--dir", folder, "-o", tmp_path / "backup")
        run.run()
    go_back(folder, tmp_path / "backup", "sites")
    with simulated(folder, **SETTINGS) as run:
        run.run()
        assert "lost its turn in round 1" in run.said[0][0]
        run.run()
        assert (run.state.head.depth, run.state.rounds[1].used) == (2, 3)


@pytest.mark.parametrize("now", [True, False], ids=["unmarked", "marked in rounds that are lost"])
def test_a_restore_sheds_no_request_and_is_named_by_nodes_and_auditors(tmp_path, now):
    folder = tmp_path / "federation"
    with simulated(folder, marking_rounds=2, **SETTINGS) as run:
        run.run(lambda: run.state.head.depth == 1)
        fl_org("backup", "--dir", folder, "-o", tmp_path / "backup")
        run.leave(0, now=now)
        run.run()
        first = run.request_of(0)
        assert first.HasField("mark") != now
    audit("requests", "--dir", folder)
    go_back(folder, tmp_path / "backup", "sites", "audit")
    assert failure(audit("verify", "--all", "--dir", folder, "--json", status=1))[0] == "saved checkpoint"

    with simulated(folder, marking_rounds=2, **SETTINGS) as run:
        with pytest.raises(Unavailable, match=f"gone back.*lost request {first.id.hex()}.*filed again"):
            run.verify_unlearning(0)
        again = run.request_of(0)
        assert (again.id == first.id) == now
        assert again.id == request_id(run.nodes[0].member.folder.erasure().progress.request)
        run.run()
        run.run()  # a node that finds the ledger gone back asks afresh before it trains
        assert run.state.head.depth == 2 and run.verify_unlearning(0).answer.verdict == "EXCLUDED BY LINEAGE"
        assert sum("the ledger has gone back" in line for line in run.said[1]) == 1
