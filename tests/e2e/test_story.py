"""The product's main job by its real commands, as separate processes, on Fabric and on the embedded ledger."""

import json
import re
import subprocess
import sys

import pytest
from support.commands import federation, run, wait_until
from support.fabric import kill

from fl_core.ledger.consortium.folder import Consortium

LEDGERS = ["embedded", pytest.param("fabric", marks=pytest.mark.fabric)]
SETTINGS = "name: MARKERname\nrounds: 4\nmin_participants: 4\nalpha: 0.000001\n"


@pytest.fixture(scope="module", params=LEDGERS)
def story(request, tmp_path_factory):
    """The tests below carry one federation on, in order."""
    with federation(tmp_path_factory.mktemp(request.param), request.param, SETTINGS) as running:
        running.join_sample(4)
        for site in ("site1", "site2", "site3", "site4"):
            running.wait_for(site, "training has finished")
        yield running


def done(story, request):
    return next(each["done"] for each in story.json("audit", "requests") if each["request"] == request)


def test_a_node_proves_its_inclusion_and_an_auditor_recomputes_the_round(story):
    assert re.search(r"round 3: loss [\d.]+, accuracy [\d.]+%, included, proof verified", story.log("site1"))
    proof = story.json("fl-node", "verify", "--dir", "site1", "--round", 3)
    assert proof["included"] and len(bytes.fromhex(proof["proof"])) == 96
    checks = {each["check"]: each["status"] for each in story.json("audit", "verify", "--round", 3)["checks"]}
    assert {"orderer's signature", "transaction validity", "aggregate", "accumulator"} <= set(checks)
    assert set(checks.values()) == {"passed"} and ("peers agree" in checks) == (story.ledger == "fabric")
    assert "has not ended" in story.run("audit", "verify", "--round", 99, status=3)
    assert "has not ended" in story.run("fl-node", "verify", "--dir", "site1", "--round", 99, status=3)


def test_an_invite_works_once(story):
    words = ("start", "--dir", "second", "--invite", "site1.invite", "--data", "data/site1")
    assert "has been used" in story.run("fl-node", *words, status=1)


def test_a_third_party_verifies_a_claim_offline(story):
    story.run("fl-node", "export-claim", "--dir", "site1", "--for", "North Clinic", "-o", "claim")
    story.run("audit", "trust", "-o", "trust.json")
    story.run("audit", "export", "-o", "blocks.bundle")
    offline = ("--bundle", "blocks.bundle", "--trust", "trust.json", "--dir", "nowhere")
    claim = story.json("audit", "verify", "--claim", "claim", *offline)["claim"]
    assert claim["claimant"] == "North Clinic" and [each["round"] for each in claim["rounds"]] == [1, 2, 3, 4]
    assert "--with-files" in story.run("audit", "verify", "--all", *offline, status=3)


def test_an_auditor_on_its_own_host_gets_updates_only_if_invited_to(story):
    story.run("fl-gateway", "invite", "--auditor", "-o", "plain.invite")
    story.run("fl-gateway", "invite", "--auditor", "--updates", "--organisation", "Partner", "-o", "full.invite")
    for name in ("plain", "full"):
        story.run("audit", "join", "--dir", name, "--invite", f"{name}.invite")
    assert "invited with --updates" in story.run("audit", "verify", "--dir", "plain", "--round", 2, status=3)
    assert "recomputed bit for bit" in story.run("audit", "verify", "--dir", "full", "--all")
    assert "in use" in story.run("audit", "join", "--invite", "full.invite", status=2)


def test_a_leaver_is_forgotten(story):
    story.stop("site1")  # `leave` works without `start`
    assert "Aborted" in story.run("fl-node", "leave", "--dir", "site1", status=1)
    assert story.json("fl-node", "status", "--dir", "site1")["requests"] == []
    request = story.json("fl-node", "leave", "--dir", "site1", "--yes")["request"]
    assert request in story.run("fl-node", "status", "--dir", "site1")
    wait_until(lambda: done(story, request))
    assert request in story.run("fl-gateway", "status")

    assert story.json("fl-node", "verify-unlearning", "--dir", "site1")["verdict"] == "FORGOTTEN"
    assert story.json("audit", "verify", "--request", request)["requests"][0]["verdict"] == "FORGOTTEN"
    assert "No request is overdue" in story.run("audit", "requests", "--overdue")
    assert f"attested, erased under request {request}" in story.run("audit", "verify", "--round", 3)
    story.run("fl-node", "export-probes", "--dir", "site1", "-o", "probes")
    assert "the model's own" in story.run("audit", "recheck", "--dir", "plain", "--probes", "probes")
    story.run("fl-gateway", "export-model", "-o", "model.safetensors")
    assert story.json("audit", "lineage", "model.safetensors")["requests"][0]["lineage"] == "clean"


def test_a_bundle_verifies_with_no_network_and_no_torch(story):
    story.run("audit", "trust", "--dir", "full", "-o", "trust.json")
    story.run("audit", "export", "--dir", "full", "--with-files", "-o", "whole.bundle")
    script = (
        "import sys; sys.modules.update(torch=None, grpc=None)\n"
        "sys.addaudithook(lambda event, _: event.startswith('socket.') and sys.exit(9))\n"
        "from fedwitness.audit.cli import main; main()"
    )
    words = ["verify", "--all", "--bundle", "whole.bundle", "--trust", "trust.json", "--dir", "nowhere", "--json"]
    checked = subprocess.run([sys.executable, "-c", script, *words], cwd=story.folder, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stderr
    assert json.loads(checked.stdout)["requests"][0]["verdict"] == "FORGOTTEN"
    blocks = (story.folder / "blocks.bundle").read_bytes().split(b"MARKERname")[0]
    assert b"site1" not in blocks and str(story.folder).encode() not in blocks and len(blocks) > 50_000


def test_a_request_reaches_the_ledger_without_the_gateway_or_counts_even_so(story):
    site = "site2"
    story.stop(site)
    if story.ledger == "fabric":
        kill(story.folder / "federation", "gateway")
    else:
        story.stop("gateway")
    request = story.json("fl-node", "leave", "--dir", site, "--now", "--yes", "-o", "request")["request"]
    if story.ledger == "fabric":
        kill(story.folder / "federation", "peer-Operator")
        assert "its deadline runs" in story.run("audit", "record", "request", status=3)
        assert "not on the ledger" in story.run("audit", "requests", status=3)
        story.up()
    story.run("audit", "record", "request")
    if story.ledger == "embedded":
        story.up()
    wait_until(lambda: done(story, request))

    assert story.json("fl-node", "verify-unlearning", "--dir", site)["verdict"] == "EXCLUDED BY LINEAGE"
    assert "Partner's countersignature" in story.run("audit", "verify", "--request", request)
    story.run("audit", "verify", "--all", "--fresh")


def test_after_a_refused_change_of_federation_yaml_the_gateway_carries_on(story):
    (story.folder / "federation.yaml").write_text(f"{SETTINGS}classes: 3\n")
    words = ["fabric-up"] if story.ledger == "fabric" else ["fl-gateway", "serve", "--embedded"]
    story.run(*words, status=2)
    assert story.json("fl-gateway", "status")["running"]


def test_it_stops_and_keeps_its_ledger(story):
    story.down()
    assert Consortium.exists(story.folder / "federation")
    if story.ledger == "fabric":
        assert "Nothing was running" in story.run("fabric-down")
        assert "cannot be read" in story.run("audit", "verify", "--all", status=3)


def test_the_demo_replaces_nothing_but_an_earlier_demo(tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "notes").touch()
    assert "something other" in run(tmp_path, "fl-lab", "demo", "--dir", "mine", status=2)


def test_a_simulation_of_many_sites_leaves_a_ledger_that_the_audit_accepts(tmp_path):
    (tmp_path / "federation.yaml").write_text("rounds: 3\nparticipants_per_round: 10\n")
    words = ("simulate", "--sites", 150, "--dirichlet", 0.9, "--leave", 7)
    result = json.loads(run(tmp_path, "fl-lab", *words, "--json"))
    assert result["requests"][0]["lineage"] == "clean" and result["test_accuracy"] > 0.15
    assert "VERIFIED" in run(tmp_path, "audit", "verify", "--all", "--dir", "simulation")
    assert "other data" in run(tmp_path, "fl-lab", "simulate", "--sites", 20, status=2)
