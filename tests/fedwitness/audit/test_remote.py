"""What an auditor on a host of its own fetches from a running gateway."""

from collections import Counter
from contextlib import ExitStack

import pytest
from support.auditing import audit
from support.commands import wait_until
from support.gateways import Gateway
from support.stage import staged

from fedwitness.audit.evidence import remote
from fl_core.messages import armour
from fl_core.messages.generated.audit_pb2 import UpdateAccess
from gateway.federation.invites.auditors import auditor_invite
from network.org import commands, countersigned_auditors
from network.org.status import status_of


@pytest.fixture(scope="module")
def joined(tmp_path_factory):
    """The auditor's folder, and the digests in the federation's store."""
    folder = tmp_path_factory.mktemp("remote")
    with staged(folder / "federation", rounds=3) as stage, ExitStack() as stack:
        stage.enrol(2)
        stage.serve()
        Gateway(stage.folder, stack).start()
        armour.save(folder / "invite", auditor_invite(stage.consortium, "Partner", True, 1))
        audit("join", "--dir", folder / "auditor", "--invite", folder / "invite")
        yield folder / "auditor", stage.gateway.store.digests()


def test_each_file_is_downloaded_once_and_never_has_a_name(joined, monkeypatch):
    (folder, stored), downloads, names = joined, Counter(), set()
    download = remote.GatewayFiles._download

    def counted(self, digest, copy):
        download(self, digest, copy)
        downloads[digest] += 1
        names.update(path.name for path in folder.iterdir())

    monkeypatch.setattr(remote.GatewayFiles, "_download", counted)
    assert "1-3: recomputed bit for bit" in audit("verify", "--all", "--dir", folder)
    assert downloads == Counter(stored)
    assert names == {"audit", "organisations", "genesis.block", "gateway.json", "ledger.json"}


def test_a_download_ends_at_the_largest_size_that_a_file_can_have(joined, monkeypatch):
    monkeypatch.setattr(remote, "MAX_FILE_BYTES", 10)
    assert "than any file can hold" in audit("verify", "--round", 1, "--dir", joined[0], status=3)


def test_an_organisation_takes_back_its_approval_of_updates(tmp_path):
    with staged(tmp_path / "federation", rounds=1) as stage, ExitStack() as stack:
        stage.enrol(2)
        stage.serve()
        Gateway(stage.folder, stack).start()
        invite = auditor_invite(stage.consortium, "Partner", True, 1)
        armour.save(tmp_path / "invite", invite)
        audit("join", "--dir", tmp_path / "auditor", "--invite", tmp_path / "invite")
        which = countersigned_auditors.remember(
            stage.consortium, UpdateAccess.FromString(invite.approvals[0].ticket.body), "Partner"
        )
        assert status_of(stage.folder)["auditors"][which].startswith("countersigned")
        audit("verify", "--all", "--dir", tmp_path / "auditor")
        commands.revoke(stage.folder, which.upper(), True, lambda question: None)
        assert status_of(stage.folder)["auditors"][which] == "approval withdrawn"
        wait_until(lambda: "not recomputed" in audit("verify", "--all", "--dir", tmp_path / "auditor", status=None))


@pytest.mark.fabric
def test_with_the_gateway_stopped_the_peers_still_show_a_file_that_is_back(tmp_path):
    where = ("--dir", tmp_path / "auditor")
    with staged(tmp_path / "federation", "fabric", rounds=1) as stage:
        leaver, _ = stage.enrol(2)
        erased = stage.gateway.store.read(stage.play().model)
        which = stage.ask_erasure(leaver).hex()
        stage.serve()
        with ExitStack() as stack:
            Gateway(stage.folder, stack).start(ledger=())
            armour.save(tmp_path / "invite", auditor_invite(stage.consortium, "Partner", True, 1))
        audit("join", *where, "--invite", tmp_path / "invite")

        said = audit("verify", "--request", which, *where, status=3)
        assert "EXCLUDED BY LINEAGE" in said and "asked afresh" in said and "is not available" in said
        audit("report", "-o", tmp_path / "report.json", *where, status=3)
        audit("export", "-o", tmp_path / "bundle", *where, status=3)
        assert (tmp_path / "bundle").exists()
        audit("verify", "--report", tmp_path / "report.json", "--dir", stage.folder)

        stage.gateway.store.put(erased)
        assert "NOT FORGOTTEN" in audit("verify", "--request", which, *where, status=1)
