"""What an earlier release stored opens whole in this one. support/samples.py makes the samples."""

import tarfile
from contextlib import closing
from pathlib import Path

import pytest
from support.auditing import audit
from support.samples import small_sites

from chaincode.verdict_text import verdict_name
from fedwitness.lab.simulation.federation import Simulation
from fl_nodes.commands.status import status_of
from fl_nodes.inclusion import verify_round
from fl_nodes.journal import NodeFolder

SAMPLES = [Path(__file__).parents[1] / "samples" / name for name in ["format-1.tar.xz"]]


@pytest.fixture(params=SAMPLES, ids=lambda path: path.name)
def stored(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


@pytest.mark.parametrize(("ledger", "status", "lineage"), [("embedded", 0, "clean"), ("fabric", 3, "corrected")])
def test_a_bundle_and_its_report_verify(stored, ledger, status, lineage):
    offline = ("--bundle", stored / f"{ledger}.bundle", "--trust", stored / f"{ledger}.trust.json")
    result = audit("verify", "--all", *offline, "--json", status=status)
    assert {each["status"] for each in result["checks"]} == {"passed", "attested"}
    assert [each["lineage"] for each in result["requests"]] == [lineage]
    audit("verify", "--report", stored / f"{ledger}.report.json", *offline)


def test_a_ledger_passes_its_audit_from_its_checkpoint_and_afresh(stored):
    for fresh in ([], ["--fresh"]):
        (request,) = audit("verify", "--all", "--dir", stored / "embedded", *fresh, "--json")["requests"]
        assert request["state"] == "tested"


def test_the_federation_and_its_nodes_carry_on(stored):
    with closing(NodeFolder(stored / "embedded" / "sites" / "site1")) as leaver:
        assert [each["state"] for each in status_of(leaver)["requests"]] == ["tested"]
    with closing(Simulation(stored / "embedded", None, small_sites())) as run:
        assert verify_round(run.nodes[1].member, run.state.head.model_round).included
        assert run.verify_unlearning(0).absent_from == run.state.head.depth
        run.leave(1, now=True)
        run.run()
        assert verdict_name(run.verify_unlearning(1).view.reply.verdict) == "EXCLUDED BY LINEAGE"
    audit("verify", "--all", "--dir", stored / "embedded")
