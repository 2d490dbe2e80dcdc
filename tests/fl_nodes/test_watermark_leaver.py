"""A leaver's marking on the real contract: the default demo, a restart, and a mark that cannot be made."""

from contextlib import closing

import numpy as np
import pytest
from support.auditing import audit
from support.releases import release_ending_at

from chaincode import versions
from chaincode.federation_yaml import Settings
from chaincode.state import statement_of
from chaincode.watermark import hypothesis_test
from fedwitness.lab.data import sample
from fedwitness.lab.data.split import shares
from fedwitness.lab.simulation.erasure import request_erasure
from fedwitness.lab.simulation.federation import Simulation
from fl_core.messages import armour
from fl_core.messages.generated import records_pb2 as pb
from fl_nodes import data, watermark
from fl_nodes.commands import leave, verify_unlearning
from fl_nodes.erasure.leaver import Leaver
from fl_nodes.rounding import rounded_count
from fl_nodes.training.learner import Learner
from fl_nodes.watermark.controlled import make_probes
from fl_nodes.watermark.controlled.patterns import patterns_for


@pytest.fixture(scope="module")
def sites():
    examples = data.load(sample.FOLDER, sample.INPUT_SHAPE, sample.CLASSES)
    return [examples.subset(share) for share in shares(examples.labels.numpy(), 4, dirichlet=None, seed=0)]


def progress_of(simulation):
    return simulation.nodes[0].member.folder.erasure().progress


def leave_after_training(simulation):
    simulation.run()
    simulation.leave(0)
    simulation.run()
    return simulation.verify_unlearning(0).view.reply.verdict


def test_restarted_leaver_keeps_its_probes_and_coin_and_loses_its_mark_by_retraining(tmp_path, sites):
    with closing(Simulation(tmp_path, Settings(rounds=6), sites, seed=0)) as simulation:
        simulation.run()
        simulation.leave(0)
        simulation.run(lambda: bool(progress_of(simulation).coin_model))
        before = progress_of(simulation)
    with closing(Simulation(tmp_path, None, sites)) as simulation:
        simulation.run()
        after, mark = progress_of(simulation), simulation.request_of(0).mark
        assert (after.probes, after.seed, after.coin_model) == (before.probes, before.seed, before.coin_model)
        assert hypothesis_test.gap(mark.counts, mark.pairs) >= watermark.TARGET_GAP
        reply = simulation.verify_unlearning(0).view.reply
    # Nodes draw their own secrets, so by chance a rare honest run ends with a weaker verdict than FORGOTTEN.
    assert reply.verdict.lineage == pb.CLEAN
    assert hypothesis_test.gap(reply.request.test.counts, mark.pairs) < hypothesis_test.GAP_GONE
    assert reply.request.test.doubt in (pb.Test.NO_DOUBT, pb.Test.GAP_TOO_WIDE)


def test_mark_takes_at_a_site_of_50_records_among_far_larger_ones(tmp_path, sites):
    small = [sites[0].subset(slice(50)), *sites[1:]]
    with closing(Simulation(tmp_path, Settings(rounds=3), small, seed=0)) as simulation:
        simulation.run()
        mark = request_erasure(simulation, 0).mark
    assert mark.pairs and hypothesis_test.gap(mark.counts, mark.pairs) >= hypothesis_test.GAP_TAKEN


def test_ledger_does_not_show_that_one_record_has_gone(tmp_path, sites):
    few = [site.subset(slice(137)) for site in sites[:3]]
    with closing(Simulation(tmp_path, Settings(rounds=1), few, seed=0)) as simulation:
        simulation.run()
        simulation.leave(0, records=[0])
        simulation.run()
        state, who = simulation.state, simulation.nodes[0].member.id
        sent = [statement_of(state.updates.get(number, who)) for number in (1, state.head.model_round)]
    assert [(each.examples, each.accuracy_ppm % 10_000) for each in sent] == [(140, 0)] * 2
    assert [*map(rounded_count, (0, 1, 14, 15, 994, 995, 1249, 98_765))] == [0, 10, 10, 20, 990, 1000, 1200, 99_000]


def test_time_limit_stops_the_making_of_probes_and_is_given_as_the_reason(tmp_path, sites, monkeypatch):
    batches, inputs_of = [], make_probes.inputs_of

    def slowly(*given):
        batches.append(None)
        simulation.ahead_ms += 25_000
        return inputs_of(*given)

    monkeypatch.setattr(make_probes, "inputs_of", slowly)
    with closing(Simulation(tmp_path, Settings(rounds=1, round_seconds=3600), sites, seed=0)) as simulation:
        simulation.run()
        folder = simulation.nodes[0].member.folder
        leave.begin_erasure(folder, set(), marking_seconds=60, offline=False, time_ms=simulation.clock())
        request_erasure(simulation, 0)
        assert len(batches) <= 3 and progress_of(simulation).shortfall == "the time for marking is over"
        simulation.leave(1, now=True)
        simulation.run(lambda: simulation.request_of(1) is not None)
        assert simulation.nodes[1].member.folder.erasure().progress.shortfall == "it was skipped"


def test_under_version_1_a_site_leaves_unmarked_and_names_the_upgrade(tmp_path, sites):
    with release_ending_at(versions.V1), closing(Simulation(tmp_path, Settings(rounds=1), sites, seed=0)) as simulation:
        assert leave_after_training(simulation).kind == pb.Verdict.EXCLUDED_BY_LINEAGE
        assert "fl-org upgrade" in progress_of(simulation).shortfall
        assert not progress_of(simulation).probes and not simulation.request_of(0).noticed_ms


@pytest.mark.parametrize("version", versions.KNOWN, ids=["still on version 1", "upgraded meanwhile"])
def test_erasure_that_version_1_began_finishes_with_its_own_probes(tmp_path, sites, monkeypatch, version):
    def as_in_version_1(learner, *_):
        inputs = patterns_for(learner.loaded_model.definition)([bytes([n]) for n in range(200)], "cpu").numpy()
        learner.loaded_model.load(simulation.gateway.store.read(simulation.state.model))
        return watermark.RecordProbes(inputs, np.array(learner.loaded_model.predict(inputs)), references=20)

    with (
        monkeypatch.context() as patch,
        release_ending_at(versions.V1),
        closing(Simulation(tmp_path, Settings(rounds=2, marking_rounds=2), sites, seed=0)) as simulation,
    ):
        patch.setattr(Learner, "make_probes", as_in_version_1)
        patch.setattr(Leaver, "_may_make_probes", lambda *_: True)
        simulation.run()
        simulation.leave(0)
        simulation.run(lambda: bool(progress_of(simulation).coin_model))
    with release_ending_at(version), closing(Simulation(tmp_path, None, sites)) as simulation:
        assert simulation.state.in_force == version
        simulation.run()
        request = simulation.verify_unlearning(0).answer.request
        exported = verify_unlearning.probe_file(simulation.nodes[0].member.folder.erasure())
    assert (request.mark.pairs, request.mark.references, exported.format) == (90, 20, 1) and request.HasField("test")
    assert hypothesis_test.gap(request.mark.counts, request.mark.pairs) > 0.3
    armour.save(tmp_path / "probes", exported)
    assert "answers are the model's own" in audit("recheck", "--probes", tmp_path / "probes", "--dir", tmp_path)


def test_failure_while_marking_does_not_hold_up_the_request(tmp_path, sites, monkeypatch):
    def refuse(*_):
        raise watermark.CannotMark("memory ran out")

    monkeypatch.setattr(Learner, "mark", refuse)
    with closing(Simulation(tmp_path, Settings(rounds=2), sites, seed=0)) as simulation:
        assert leave_after_training(simulation).kind == pb.Verdict.EXCLUDED_BY_LINEAGE
        assert progress_of(simulation).shortfall == "memory ran out"


def test_mark_that_never_takes_ends_with_the_federations_turns(tmp_path, sites, monkeypatch):
    monkeypatch.setattr(Learner, "mark", lambda self, base, ordinary, *_: ordinary)
    with closing(Simulation(tmp_path, Settings(rounds=2, marking_rounds=3, alpha=1e-6), sites, seed=0)) as simulation:
        assert leave_after_training(simulation).kind == pb.Verdict.EXCLUDED_BY_LINEAGE
        assert simulation.request_of(0).test.doubt == pb.Test.MARK_NEVER_TOOK
        assert "all 3 of the turns" in progress_of(simulation).shortfall
