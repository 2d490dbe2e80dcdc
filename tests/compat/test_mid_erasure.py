"""A federation that release 0.1.0 left in the middle of an erasure, on Fabric, finishes it under this one."""

import pytest
from support import old_release
from support.commands import wait_until
from support.hosts import loopback_hosts

SETTINGS = "columns: [age, dose]\nclasses: 2\nmin_participants: 2\nmin_updates: 1\nrounds: 2\n"


def status(host):
    return host.json("fl-gateway", "status")


@pytest.mark.fabric
def test_the_retraining_goes_on_from_the_old_folders(tmp_path):
    with loopback_hosts(tmp_path, "operator") as (host,):
        host.launcher = old_release.launcher(tmp_path / "release")
        (host.folder / "federation.yaml").write_text(SETTINGS)
        rows = "".join(f"{row},{row % 3},{row % 2}\n" for row in range(20))
        (host.folder / "data.csv").write_text(f"age,dose,label\n{rows}")
        host.run("fabric-up")
        for site in ("leaver", "stayer"):
            host.join(site, "--data", "data.csv")
        for site in ("leaver", "stayer"):
            host.wait_for(site, "training has finished")
        host.run("audit", "verify", "--all")  # leaves a checkpoint
        host.stop("stayer")  # so nobody retrains
        host.run("fl-node", "leave", "--dir", "leaver", "--now", "--yes")
        wait_until(lambda: "retraining to go" in status(host)["waiting_for"])
        host.down()

        host.launcher = []
        host.run("fabric-up")
        assert host.json("fl-node", "verify-unlearning", "--dir", "leaver", status=3)["state"] == "retraining"
        host.spawn("stayer", "fl-node", "start", "--dir", "stayer")
        wait_until(lambda: status(host)["requests"][0]["state"] == "done", lambda: host.log("stayer"))

        by_node = host.json("fl-node", "verify-unlearning", "--dir", "leaver")
        (by_audit,) = host.json("audit", "verify", "--all")["requests"]
        for said in (by_node, by_audit):
            assert (said["verdict"], said["covered_updates"], said["retraining"]) == ("EXCLUDED BY LINEAGE", 2, None)
