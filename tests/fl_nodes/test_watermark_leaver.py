"""A leaver's marking on the real contract: the default demo, a restart, and a mark that cannot be made."""

from contextlib import closing

import pytest

from chaincode.federation_yaml import Settings
from chaincode.watermark import hypothesis_test
from fedwitness.lab.data import sample
from fedwitness.lab.data.split import shares
from fedwitness.lab.simulation.federation import Simulation
from fl_core.messages.generated import records_pb2 as pb
from fl_nodes import data, watermark
from fl_nodes.training.learner import Learner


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


def test_site_too_small_for_probes_still_leaves_and_says_why(tmp_path, sites):
    small = [sites[0].subset(slice(20)), *sites[1:]]
    with closing(Simulation(tmp_path, Settings(rounds=2), small, seed=0)) as simulation:
        assert leave_after_training(simulation).kind == pb.Verdict.EXCLUDED_BY_LINEAGE
        assert "at least 16 different examples" in progress_of(simulation).shortfall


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
