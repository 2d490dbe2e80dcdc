"""One federation of separate organisations lives through all that a second year can bring, on real Fabric."""

import shutil

import pytest
from support import fabric, old_release
from support.auditing import statuses
from support.commands import wait_until
from support.hosts import invite, loopback_hosts

from network.runtime.processes import Processes

SETTINGS = "columns: [age, dose]\nclasses: 2\nmin_participants: 2\nmin_updates: 1\nrounds: 2\n"


def restore(host, backup):
    host.run("fabric-down")
    shutil.rmtree(host.folder / "federation")
    host.run("fl-org", "restore", backup)


def succeed(operator, others, *changes, name):
    operator.run("fl-org", "succeed", *changes, "-o", name, "--yes")
    operator.send(name, *others)
    said = [other.run("fl-org", "succeed", name, answer="y\n") for other in others]
    operator.run("fabric-up")
    return said


def requests(host):
    return {each["request"]: each for each in host.json("audit", "requests", status=None)}


@pytest.mark.fabric
def test_a_request_is_met_by_its_first_deadline_whatever_befalls_the_organisations(tmp_path, s3):
    old = old_release.launcher(tmp_path / "release")
    with loopback_hosts(tmp_path, "Operator", "Hospital", "Lab") as (operator, hospital, lab):
        for host in (operator, hospital, lab):
            host.launcher, host.environment = old, host.environment | s3.environment
            role = ["--operator"] if host is operator else []
            host.run("fl-org", "init", host.folder.name, "--public-name", "127.0.0.1", *role)
        hospital.send("Hospital.card", operator)
        (operator.folder / "federation.yaml").write_text(SETTINGS)
        operator.run("fl-org", "join", "Hospital.card", "--store", s3.new_bucket(), "--yes")
        operator.send("federation.founding", hospital)
        hospital.run("fl-org", "join", "federation.founding", "--yes")
        operator.launcher = hospital.launcher = lab.launcher = []
        hospital.run("fabric-up")
        operator.run("fabric-up")

        # Train, kill and back up.
        rows = "".join(f"{row},{row % 3},{row % 2}\n" for row in range(20))
        (hospital.folder / "data.csv").write_text(f"age,dose,label\n{rows}")
        for site in ("stays", "leaves"):
            invite(hospital, operator, site)
            hospital.spawn(site, "fl-node", "start", "--dir", site, "--invite", f"{site}.invite", "--data", "data.csv")
        Processes(operator.folder / "federation").find("peer-Operator").kill()
        hospital.wait_for("leaves", "training has finished")
        for host in (operator, hospital):
            host.run("fl-org", "backup", "-o", "old.backup")

        # Erase, and upgrade.
        first = hospital.json("fl-node", "leave", "--dir", "leaves", "--now", "--yes")["request"]
        wait_until(lambda: requests(hospital)[first]["verdict"] == "EXCLUDED BY LINEAGE")
        operator.run("fl-org", "upgrade", "--yes")
        assert "Version 2 of the rules is in force" in hospital.run("fl-org", "upgrade", "--yes")

        # Restore: a peer catches up, and the only orderer refuses to fork.
        restore(hospital, "old.backup")
        assert "catches up from the orderers" in hospital.run("fabric-up")
        wait_until(lambda: first in requests(hospital) and hospital.json("fl-org", "status")["rules_version"] == 2)
        restore(operator, "old.backup")
        assert "orderer is behind" in operator.run("fabric-up", status=3)

        # A third organisation joins the successor, which starts from the hospital's longer ledger.
        lab.send("Lab.card", operator)
        said, _ = succeed(operator, [hospital, lab], "Lab.card", name="second.handover")
        assert "Joining: Lab" in said and "Erasure requests: 1, of which 0 open" in said
        hospital.wait_for("stays", "following the federation's successor")

        # It is lost for good, with one request on the ledger and another that can no longer be recorded.
        fabric.kill(operator.folder / "federation", "gateway")
        for row in (3, 4):
            (hospital.folder / f"{row}.txt").write_text(f"row\n{row}\n")
            erasure = ["--records", f"{row}.txt", "-o", f"{row}.request", "--now", "--yes"]
            hospital.run("fl-node", "leave", "--dir", "stays", *erasure)
            hospital.run("audit", "record", f"{row}.request", status=0 if row == 3 else 3)
            lab.down()
        deadlines = {which: each["deadline"] for which, each in requests(hospital).items()}
        assert len(deadlines) == 3
        succeed(operator, [hospital], "--without", "Lab", name="third.handover")
        hospital.wait_for("stays", "Lab did not sign it")
        assert "Lab did not sign" in hospital.run("fl-node", "follow", "--dir", "stays", answer="y\n")
        wait_until(lambda: {each["verdict"] for each in requests(operator).values()} == {"EXCLUDED BY LINEAGE"})

        # Roll back.
        for host in (operator, hospital):
            host.run("fl-org", "rollback", "--to-round", 0, "--yes")
        wait_until(lambda: hospital.json("fl-org", "status")["trained"] == 2, lambda: hospital.log("stays"))

        hospital.run("audit", "trust", "-o", "trust.json")
        hospital.run("audit", "export", "--with-files", "-o", "all.bundle")
        for source in ([], ["--bundle", "all.bundle", "--trust", "trust.json"]):
            result = hospital.json("audit", "verify", "--all", *source)
            assert result["result"] == "VERIFIED" and statuses(result)["succession"] == "attested"
            _, last = [each["detail"] for each in result["checks"] if each["id"] == "succession"]
            assert "Lab did not sign" in last
            assert {each["request"]: each["deadline"] for each in result["requests"]} == deadlines
            assert all(each["met"] and not each["late"] for each in result["requests"])
