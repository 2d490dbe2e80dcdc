"""Erased records stay erased, whichever copy of a node's folder runs."""

import hashlib
import shutil
from contextlib import closing

import numpy as np
import pytest

from chaincode import versions
from chaincode.erasure import lineage
from chaincode.federation_yaml import Settings
from fedwitness.lab.simulation.federation import Simulation
from fl_core.base.errors import BadInput, Failed
from fl_core.ledger.contract_api import Refused
from fl_core.messages import armour
from fl_core.messages.generated import node_pb2 as api
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import decode, sign
from fl_nodes import data
from fl_nodes.client.session import Membership
from fl_nodes.commands import erased_records, status
from fl_nodes.erasure import erased_lists
from fl_nodes.erasure.list_commitment import commitment, leaf, salt_of
from fl_nodes.journal import NodeFolder
from fl_nodes.participant import Participant, State

SETTINGS = Settings(input_shape=(2,), classes=2, rounds=2, min_participants=2)


class Site:
    """The first of two sites of ten records, with a backup of its folder from before any erasure."""

    def __init__(self, folder):
        self.folder, self.node, self.said = folder, folder / "f/sites/site1", []
        for name in "01":
            np.savez(folder / name, x=np.random.default_rng(int(name)).random((10, 2)), y=[0, 1] * 5)
        with self.running(SETTINGS) as run:
            run.nodes[0].member.folder.keep(api.Setup(data=str(folder / "0.npz")))
            run.run()
        shutil.copytree(self.node, folder / "backup")

    def running(self, settings=None):
        sites = [data.load(self.folder / f"{name}.npz", [2], "01") for name in "01"]
        return closing(Simulation(self.folder / "f", settings, sites, say=lambda site, line: self.said.append(line)))

    def erase_and_restore(self, *lists):
        for records in lists:
            with self.running() as run:
                run.leave(0, now=True, records=records)
                run.nodes[0].attend()
                erased_records.export_erased(run.nodes[0].member.folder, self.folder / "kept.erased")
        shutil.rmtree(self.node)
        shutil.copytree(self.folder / "backup", self.node)

    def give(self, run, *files, confirm=pytest.fail):
        for name in files:
            if not (self.folder / name).exists():
                (self.folder / name).write_text("\n".join(name))
        erased_records.take_lists(run.nodes[0].member.folder, [self.folder / name for name in files], confirm, print)


@pytest.fixture(autouse=True)
def exact_counts(monkeypatch):
    """Lets the ledger show how many records were trained on, which a node would round."""
    monkeypatch.setattr("fl_nodes.participant.rounded_count", int)


def weights(run):
    """Returns how many records the first site trained on, in each round behind the current model."""
    state, who = run.state, run.nodes[0].member.id
    return [state.updates.get(each.number, who).weight for each in lineage.line(state, state.head.model_round)[1:]]


@pytest.mark.parametrize("files", [["kept.erased"], ["01", "7"]])
def test_a_restored_folder_trains_only_once_it_has_the_lists(tmp_path, files):
    site = Site(tmp_path)
    site.erase_and_restore([0, 1], [7])
    with site.running() as run:
        run.run()
        folder = run.nodes[0].member.folder
        assert weights(run) == [] and "import-erased" in "".join(site.said)
        assert len(status.status_of(folder)["lists_lacking"]) == 2
        for wrong in (["0"], ["012", "7"], []):
            with pytest.raises(Failed, match="still lacks"):
                site.give(run, *wrong)
        assert not folder.forgotten()
        site.give(run, *files)
        run.run()
        assert weights(run) == [7, 7] and not status.status_of(folder)["lists_lacking"]


def test_a_file_that_is_altered_or_for_other_ids_does_not_do(tmp_path):
    site = Site(tmp_path)
    site.erase_and_restore([0, 1])
    short, by_id = (armour.load(tmp_path / "kept.erased", api.ErasedRecords) for _ in range(2))
    del short.fingerprints[0], short.lists[0].fingerprints[0]
    by_id.id_column = "patient"
    with site.running() as run:
        run.run()
        for erased, kind, cause in ((by_id, BadInput, "--id-column 'patient'"), (short, Failed, "still lacks")):
            armour.save(tmp_path / "given", erased)
            with pytest.raises(kind, match=cause):
                site.give(run, "given")


def test_under_version_1_the_node_stops_too_and_takes_the_sites_word(tmp_path, monkeypatch):
    monkeypatch.setattr(versions, "NEWEST", versions.V1)
    site, asked = Site(tmp_path), []
    site.erase_and_restore([3])
    with site.running() as run:
        run.run()
        assert weights(run) == [] and erased_lists.is_uncommitted(run.request_of(0).statement)
        site.give(run, "3", confirm=asked.append)
        run.run()
        assert weights(run) == [9, 9] and "commits to no list" in asked[0]


def test_a_restored_folder_of_a_site_that_has_left_knows_it(tmp_path):
    site = Site(tmp_path)
    site.erase_and_restore([])
    with site.running() as run:
        run.nodes[0].step()
        assert run.nodes[0].state is State.DEPARTED


def test_of_two_copies_that_run_at_once_one_stops(tmp_path):
    site = Site(tmp_path)
    with (
        site.running(SETTINGS.model_copy(update={"rounds": 4})) as run,
        closing(NodeFolder(tmp_path / "backup")) as copy,
    ):
        twin = Participant(Membership(copy, run.nodes[0].member.link), lambda: run.learners[0], print)
        twin.step()
        run.run(lambda: run.state.open_round is not None)
        run.nodes[0].step()
        with pytest.raises(Failed, match="running somewhere else"):
            twin.step()
        run.run()
        assert weights(run) == [10] * 4


def test_the_ledger_takes_only_a_digest_and_only_from_a_partial_request(tmp_path):
    with Site(tmp_path).running() as run:
        member = run.nodes[0].member
        for partial, records in ((True, b"Jane Doe"), (False, bytes(32))):
            request = pb.ErasureRequest(federation=member.federation, participant=member.id, partial=partial)
            request.records = records
            with pytest.raises(Refused, match="commits to"):
                member.link.file(pb.Filing(request=sign(member.key, request)))
        run.leave(0, records=[4])
        run.nodes[0].attend()
        (listed,) = member.folder.lists()
        on_ledger = decode(pb.ErasureRequest, run.request_of(0).statement.body).records
        assert on_ledger == leaf(salt_of(listed.secret, listed.fingerprints[0]), listed.fingerprints[0])


def test_the_commitment_is_rfc_6962s_tree_and_changes_with_the_secret():
    def parent(left, right):
        return hashlib.sha256(b"\1" + left + right).digest()

    records = [bytes([number]) for number in range(5)]
    a, b, c, d, e = sorted(leaf(salt_of(b"secret", each), each) for each in records)
    assert commitment(b"secret", records[::-1]) == parent(parent(parent(a, b), parent(c, d)), e)
    assert commitment(b"another", records) != commitment(b"secret", records)
