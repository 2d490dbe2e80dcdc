"""Organisations refuse a successor that is cut short, replace their keys, take over as operator, and leave."""

import shutil

import pytest
from support import fabric
from support.auditing import statuses
from support.commands import wait_until
from support.hosts import found, invite, loopback_hosts

from fl_core.messages import armour
from fl_core.messages.generated.organisations_pb2 import Handover


@pytest.fixture
def hosts(tmp_path, s3):
    with loopback_hosts(tmp_path, "Operator", "Hospital", "Lab", "Rekeyed", "Auditor") as hosts:
        operator, hospital, *_ = hosts
        for host in hosts:
            host.environment |= s3.environment
        found(operator, hospital, s3, "columns: [age]\nclasses: 2\nmin_participants: 2\n")
        operator.run("fabric-up")
        yield hosts


@pytest.mark.fabric
def test_a_cut_that_omits_a_request_is_refused_and_a_new_operator_takes_over(hosts):
    operator, hospital, lab, rekeyed, auditor = hosts
    invite(hospital, operator, "site")
    (hospital.folder / "data.csv").write_text("age,label\n1,0\n2,1\n")
    hospital.spawn("site", "fl-node", "start", "--invite", "site.invite", "--data", "data.csv")
    hospital.wait_for("site", "waiting for")
    hospital.stop("site")
    operator.run("fl-org", "backup", "-o", "early.backup")
    which = hospital.json("fl-node", "leave", "--now", "--yes")["request"]
    hospital.run("fl-org", "invite", "--auditor", "-o", "revoked.invite")
    (revoked,) = hospital.json("fl-org", "status")["auditors"]
    hospital.run("fl-org", "revoke", "--auditor", revoked, "--yes")
    hospital.run("fl-org", "invite", "--auditor", "-o", "auditor.invite")
    hospital.send("auditor.invite", auditor)
    auditor.run("audit", "join", "--invite", "auditor.invite")
    auditor.run("audit", "verify", "--all")

    # A peer that has lost its disk is rebuilt from the orderer's blocks.
    fabric.kill(hospital.folder / "federation", "peer-Hospital")
    shutil.rmtree(hospital.folder / "federation/organisations/Hospital/peer/data")
    hospital.run("fabric-up")
    wait_until(lambda: which in hospital.run("audit", "requests", status=None))
    assert "is founded" in hospital.run("fabric-up")

    # While the hospital is off, the operator goes back to before the request.
    hospital.run("fabric-down")
    operator.run("fabric-down", "--delete", answer="y\n")
    operator.run("fl-org", "restore", "early.backup")
    assert "may be behind Hospital" in operator.run("fabric-up", status=3)
    operator.run("fl-org", "succeed", "-o", "short.handover", "--yes")
    operator.send("short.handover", hospital)
    assert "leaves out blocks" in hospital.run("fl-org", "succeed", "short.handover", "--yes", status=1)
    handover = armour.load(operator.folder / "short.handover", Handover)
    del handover.parcels[-1].records[0]
    armour.save(hospital.folder / "edited.handover", handover)
    assert "not those that the charter" in hospital.run("fl-org", "succeed", "edited.handover", "--yes", status=1)

    # Asked again with the hospital's peer up, it takes every block.
    assert "Waiting for Operator's peer" in hospital.run("fabric-up", status=3)
    assert "has signed another successor" in operator.run("fl-org", "succeed", "-o", "whole.handover", "--yes")
    operator.send("whole.handover", hospital)
    hospital.run("fl-org", "succeed", "whole.handover", "--yes")
    operator.run("fabric-up")
    status = hospital.json("fl-org", "status")
    assert status["auditors"][revoked] == "revoked" and [each["id"] for each in status["requests"]] == [which]

    # The hospital takes over with new keys, a laboratory joins, and the operator leaves on good terms.
    rekeyed.run("fl-org", "init", "Hospital", "--public-name", "127.0.0.1", "--operator")
    lab.run("fl-org", "init", "Lab", "--public-name", "127.0.0.1")
    lab.send("Lab.card", rekeyed)
    changes = ["Lab.card", "--without", "Operator", "--from", hospital.folder / "federation"]
    assert "With new keys: Hospital" in rekeyed.run("fl-org", "succeed", *changes, "--yes")
    rekeyed.send("federation.handover", operator, lab)
    lab.run("fl-org", "succeed", "federation.handover", "--yes")
    rekeyed.run("fabric-up")
    assert statuses(lab.json("audit", "verify", "--all", status=3))["succession"] == "incomplete"
    assert "takes no part" in operator.run("fl-org", "succeed", "federation.handover", "--yes")
    operator.send("Operator.farewell", rekeyed)
    rekeyed.run("fl-org", "succeed", "Operator.farewell")

    invite(lab, rekeyed, "way")
    lab.send("way.invite", hospital)
    assert "every old organisation signed" in hospital.run("fl-node", "follow", "--invite", "way.invite", "--yes")
    assert hospital.json("fl-node", "verify-unlearning")["verdict"] == "EXCLUDED BY LINEAGE"
    lab.run("fl-org", "invite", "--auditor", "-o", "later.invite")
    lab.send("later.invite", auditor)
    auditor.run("audit", "join", "--invite", "later.invite")
    result = auditor.json("audit", "verify", "--all")
    assert [each["status"] for each in result["checks"] if each["id"] == "succession"] == ["passed"] * 2
