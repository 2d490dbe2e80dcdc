"""Three organisations on three hosts, each with keys of its own, by their commands alone. The tests run in order."""

import re

import pytest
from support.commands import wait_until
from support.hosts import invite, namespaced_hosts, stopping
from support.s3 import s3_server

from fedwitness.lab.data import sample
from fedwitness.lab.data.split import split
from fl_core.messages import armour
from fl_core.messages.generated.node_pb2 import Invite
from fl_core.messages.generated.records_pb2 import Charter

pytestmark = pytest.mark.fabric

SETTINGS = "name: three-hosts\nrounds: {}\n"


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hosts")
    with (
        namespaced_hosts(folder, "Operator", "Hospital", "Lab") as hosts,
        s3_server(folder / "s3", hosts[2].address, hosts[2].launcher) as store,
        stopping(hosts),
    ):
        operator, *others = hosts
        (operator.folder / "federation.yaml").write_text(SETTINGS.format(2))
        for host in hosts:
            host.environment |= store.environment
            role = ["--operator"] if host is operator else []
            host.run("fl-org", "init", host.folder.name, "--public-name", host.address, *role)
        for host in others:
            host.send(f"{host.folder.name}.card", operator)
        operator.run("fl-org", "join", "Hospital.card", "Lab.card", "--store", store.new_bucket(), answer="y\n")
        operator.send("federation.founding", *others)
        yield hosts


def trained(operator):
    return operator.json("fl-gateway", "status")["trained"]


def pseudonym(host):
    return re.search(r"participant (\w{32})", host.log("site"))[1]


def test_the_federation_is_founded_only_when_the_last_organisation_has_agreed(hosts):
    operator, hospital, lab = hosts
    shown = hospital.run("fl-org", "join", "federation.founding", answer="y\n")
    assert "name: three-hosts" in shown and "rounds: 2" in shown and "Waiting for Lab's peer" in shown
    lab.run("fl-org", "join", "federation.founding", answer="n\n", status=1)
    assert "Waiting for Lab's peer" in operator.run("fabric-up", status=3)
    assert not hospital.json("fl-org", "status")["founded"]

    assert "is founded" in lab.run("fl-org", "join", "federation.founding", answer="y\n")
    assert f"gateway at {operator.address}:" in operator.run("fabric-up")
    wait_until(lambda: hospital.json("fl-org", "status")["founded"])
    assert len({host.json("fl-org", "status")["federation"] for host in hosts}) == 1
    charter = Charter.FromString((lab.folder / "federation/gateway/charter").read_bytes())
    assert [each.name for each in charter.organisations] == ["Operator", "Hospital", "Lab"] and not charter.single_party


def test_three_sites_train_on_invites_that_two_organisations_signed(hosts, tmp_path):
    operator, hospital, lab = hosts
    assert "fl-org invite" in operator.run("fl-gateway", "invite", "-o", "alone.invite", status=2)
    inviters = [(operator, hospital), (hospital, operator), (operator, lab)]
    parts = split(sample.FOLDER, operator.folder.parent / "data", 3, dirichlet=None, seed=1)
    for host, (inviter, countersigner), data in zip(hosts, inviters, parts, strict=True):
        invite(inviter, countersigner, data.name)
        inviter.send(f"{data.name}.invite", host)
        host.spawn("site", "fl-node", "start", "--invite", f"{data.name}.invite", "--data", data)
    for host in hosts:
        host.wait_for("site", "training has finished")
    assert "round 2" in lab.run("fl-node", "verify", "--round", 2)
    assert not any((host.folder / "federation/store").exists() for host in hosts)


def test_no_key_or_secret_has_left_the_organisation_that_made_it(hosts):
    def contents(host):
        return b"".join(path.read_bytes() for path in host.folder.rglob("*") if path.is_file())

    secret = armour.load(hosts[0].folder / "site3.invite", Invite).secret
    assert secret not in contents(hosts[1]) and secret not in contents(hosts[0])
    for host in hosts:
        homes = host.folder / "federation/organisations"
        assert {home.name.removesuffix("Ordering") for home in homes.iterdir()} == {host.folder.name}
        keys = {path.read_bytes() for pattern in ("key.pem", "signing.key") for path in homes.rglob(pattern)}
        elsewhere = b"".join(contents(other) for other in hosts if other is not host)
        assert len(keys) > 8 and not any(key in elsewhere for key in keys)


def test_new_rules_wait_for_every_organisation(hosts):
    operator, hospital, lab = hosts
    (operator.folder / "federation.yaml").write_text(SETTINGS.format(3))
    assert "change rounds from 2 to 3 waits for the others'" in operator.run("fabric-up")
    assert "Others must still agree" in hospital.run("fl-org", "countersign", answer="y\n")
    assert "Did not agree" in lab.run("fl-org", "countersign", answer="n\n")
    assert operator.json("fl-gateway", "status")["rounds"] == 2
    assert "It is in force" in lab.run("fl-org", "countersign", answer="y\n")
    wait_until(lambda: trained(operator) == 3)


def test_after_a_renewal_a_revoked_site_is_still_erased(hosts):
    operator, hospital, lab = hosts
    assert "restarted" in operator.run("fl-org", "renew")
    assert "another organisation" in operator.run("fl-org", "revoke", pseudonym(lab)[:8], "--yes")
    assert "It is in force" in hospital.run("fl-org", "countersign", "--yes")
    assert lab.processes["site"].wait(120) == 1 and "has been revoked" in lab.log("site")
    assert "revoked" in lab.run("fl-node", "export-model", "-o", "model.safetensors", status=1)

    assert "gets no more turns" in lab.run("fl-node", "leave", "--yes")
    wait_until(lambda: operator.json("fl-gateway", "status")["requests"])  # its file trails the ledger a little
    wait_until(lambda: operator.json("fl-gateway", "status")["requests"][0]["verdict"] != "PENDING")
    assert "EXCLUDED BY LINEAGE" in lab.run("fl-node", "verify-unlearning")
    assert trained(operator) == 3


def test_an_auditor_with_the_default_invite_verifies_a_request_and_asks_each_peer_about_deleted_files(hosts):
    _, hospital, lab = hosts
    lab.run("fl-org", "invite", "--auditor", "-o", "plain.invite")
    lab.send("plain.invite", hospital)
    hospital.run("audit", "join", "--dir", "plain", "--invite", "plain.invite")
    said = hospital.run("audit", "verify", "--dir", "plain", "--all")
    assert "asked afresh, found none of them back" in said and "invite gives no updates" in said


def test_an_auditor_that_two_organisations_let_see_updates_verifies_it_all_until_it_is_revoked(hosts):
    operator, hospital, lab = hosts
    assert "second" in operator.run("fl-gateway", "invite", "--auditor", "--updates", "-o", "alone.invite", status=2)
    said = invite(hospital, lab, "auditor", "--auditor", "--updates")
    hospital.send("auditor.invite", lab)
    lab.run("audit", "join", "--dir", "auditor", "--invite", "auditor.invite")
    for folder in ("auditor", "federation"):  # the one fetches files from the gateway, and the other from the store
        found = lab.json("audit", "verify", "--dir", folder, "--all")
        assert (found["result"], found["single_party"]) == ("VERIFIED", False)
        assert [request["verdict"] for request in found["requests"]] == ["EXCLUDED BY LINEAGE"]
        assert any("recomputed" in check["detail"] for check in found["checks"])

    (countersigned,) = (each for each in lab.json("fl-org", "status")["auditors"] if each.startswith("hospital-"))
    lab.run("fl-org", "revoke", "--auditor", countersigned, "--yes")
    assert lab.json("fl-org", "status")["auditors"][countersigned] == "approval withdrawn"
    assert "withdrawn" in lab.run("audit", "verify", "--dir", "auditor", "--all", status=3)

    auditor = re.search(r"for auditor (\w+)", said)[1]
    hospital.run("fl-org", "revoke", "--auditor", auditor, "--yes")
    assert hospital.json("fl-org", "status")["auditors"] == {auditor: "revoked"}
    lab.run("audit", "verify", "--dir", "auditor", "--all", status=3)
