"""Folders that the first release left at each stage of an erasure open whole, and carry on."""

from contextlib import closing
from pathlib import Path

import pytest
from support.auditing import audit
from support.releases import release_ending_at

from chaincode import versions
from fedwitness.lab.simulation.federation import Simulation
from fl_nodes import data
from fl_nodes.commands.status import status_of
from fl_nodes.inclusion import verify_round


def reopened(sample, sites):
    examples = [data.load(Path(f"data/site{n + 1}.npz"), (1, 8, 8), tuple("01234")) for n in range(sites)]
    return closing(Simulation(sample / "federation", None, examples))


@pytest.mark.parametrize("name", ["sites/tested"])
def test_nodes_keep_their_proofs_their_test_and_their_erased_records(sample):
    with reopened(sample, 3) as run:
        leaver, partial, _ = (status_of(node.member.folder) for node in run.nodes)
        assert [each["state"] for each in leaver["requests"]] == ["tested"]
        assert (partial["records_erased"], partial["lists_lacking"]) == (10, [])
        assert verify_round(run.nodes[2].member, run.state.head.model_round).included
        assert run.verify_unlearning(0).absent_from == run.state.head.depth

        run.leave(2, now=True)
        run.run()
        (update,) = run.state.updates.all(run.state.head.model_round)
        assert update.weight == 190
        assert run.verify_unlearning(2).answer.verdict == "EXCLUDED BY LINEAGE"
    audit("verify", "--all", "--dir", sample / "federation")


@pytest.mark.parametrize("name", ["sites/under-way"])
@pytest.mark.parametrize("version", versions.KNOWN, ids=lambda version: f"version {version.number}")
def test_sites_that_were_marking_asking_and_waiting_to_test_all_finish(sample, version):
    with release_ending_at(version), reopened(sample, 5) as run:
        assert run.state.in_force == version
        run.run()
        answers = [run.verify_unlearning(site).answer for site in range(3)]
    assert [answer.stage for answer in answers] == ["tested", "done", "done"]  # site 2's time to mark is long past
    assert [answer.exit_status for answer in answers] == [0, 0, 0]
    audit("verify", "--all", "--dir", sample / "federation")
