"""Two separate organisations, founded by release 0.1.0 itself, move to this release on different days."""

import pytest
from support import old_release
from support.commands import wait_until
from support.hosts import found, invite, loopback_hosts

from fl_core.base.release import RELEASE

SETTINGS = "columns: [age, dose]\nclasses: 2\nmin_participants: 1\nmin_updates: 1\nrounds: {}\n"


def train_until(rounds, operator, hospital):
    (operator.folder / "federation.yaml").write_text(SETTINGS.format(rounds))
    operator.run("fabric-up")
    hospital.run("fl-org", "countersign", answer="y\nn\n")  # to the rounds, and not to an upgrade
    wait_until(lambda: operator.json("fl-gateway", "status")["trained"] == rounds, lambda: hospital.log("site"))


@pytest.mark.fabric
def test_training_goes_on_under_the_old_rules_until_both_have_agreed(tmp_path, s3):
    old = old_release.launcher(tmp_path / "release")
    with loopback_hosts(tmp_path, "Operator", "Hospital") as (operator, hospital):
        operator.launcher = hospital.launcher = old
        found(operator, hospital, s3, SETTINGS.format(1))
        operator.run("fabric-up")
        invite(hospital, operator, "site")
        rows = "".join(f"{row},{row % 3},{row % 2}\n" for row in range(20))
        (hospital.folder / "data.csv").write_text(f"age,dose,label\n{rows}")
        hospital.spawn("site", "fl-node", "start", "--invite", "site.invite", "--data", "data.csv")
        hospital.wait_for("site", "training has finished")

        operator.launcher = []
        assert f"Operator runs {RELEASE}, Hospital runs 0.1.0" in operator.run("fabric-up")
        assert "Hospital's servers run release 0.1.0" in operator.run("fl-org", "upgrade", "--yes", status=3)
        train_until(2, operator, hospital)  # an old and a new endorser write the same bytes

        hospital.launcher = []
        assert "`fl-org upgrade` agrees to version 2" in hospital.run("fabric-up")
        assert "until Hospital also run" in operator.run("fl-org", "upgrade", answer="y\n")
        train_until(3, operator, hospital)
        status = hospital.json("fl-org", "status")
        assert (status["rules_version"], set(status["releases"].values())) == (1, {RELEASE})

        assert "Version 2 of the rules is in force" in hospital.run("fl-org", "upgrade", answer="y\n")
        hospital.wait_for("site", "upgrade fedwitness")
        hospital.stop("site")
        hospital.spawn("site", "fl-node", "start")
        train_until(4, operator, hospital)
        assert "proof verified" in hospital.run("fl-node", "verify", "--round", 4)
        assert hospital.json("audit", "verify", "--all")["result"] == "VERIFIED"

        hospital.launcher = old
        hospital.run("audit", "verify", "--all", "--fresh", status=3)  # it cannot tell, and calls nothing forged
        hospital.launcher = []
