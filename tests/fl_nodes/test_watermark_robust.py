import math
from contextlib import closing

import numpy as np
import pytest

from chaincode.federation_yaml import Settings
from chaincode.watermark import hypothesis_test
from fedwitness.lab.data import sample
from fedwitness.lab.data.split import shares
from fedwitness.lab.experiments.erasure import off_ledger
from fedwitness.lab.simulation.erasure import request_erasure
from fedwitness.lab.simulation.federation import Simulation
from fl_core.messages.generated import records_pb2 as pb
from fl_nodes import data, inclusion
from fl_nodes.watermark.schedule import TARGET_GAP, Pace, UpdateSizes, gap_wanted


@pytest.fixture(scope="module")
def examples():
    return data.load(sample.FOLDER, sample.INPUT_SHAPE, sample.CLASSES)


@pytest.mark.parametrize(
    "rule",
    [
        {"aggregation": "krum"},
        {"aggregation": "multi_krum"},
        {"aggregation": "median"},
        {"aggregation": "trimmed_mean"},
        {"clip_norm": 1.0},
    ],
    ids=str,
)
def test_mark_takes_with_no_option_set(tmp_path, examples, rule):
    sites = [examples.subset(share[:600]) for share in shares(examples.labels.numpy(), 5, dirichlet=0.9, seed=0)]
    with closing(
        Simulation(tmp_path / "f", Settings(rounds=5, min_participants=5, **rule), sites, seed=0)
    ) as simulation:
        simulation.run()
        request = request_erasure(simulation, 0)
        assert hypothesis_test.gap(request.mark.counts, request.mark.pairs) >= hypothesis_test.GAP_TAKEN


@pytest.mark.parametrize(("rule", "delay", "too_old"), [("fedavg", 2, False), ("fedavg", 3, True), ("krum", 1, True)])
def test_mark_that_had_time_to_fade_is_never_found_removed(tmp_path, examples, rule, delay, too_old):
    sites = [examples.subset(share[:600]) for share in shares(examples.labels.numpy(), 5, dirichlet=0.9, seed=0)]
    with closing(
        Simulation(tmp_path, Settings(rounds=1000, min_participants=5, aggregation=rule), sites, seed=0)
    ) as simulation:
        simulation.run(lambda: simulation.state.head.depth >= 5)
        request_erasure(simulation, 0)
        depth = simulation.state.head.depth + delay
        simulation.run(lambda: simulation.state.head.depth >= depth, unlearn=False)
        simulation.run(lambda: any(each.done_ms for each in simulation.request_of(0).attempts))
        test = simulation.verify_unlearning(0).view.reply.request.test
    assert test.finding == pb.PRESENT or (test.doubt == pb.Test.MARK_TOO_OLD) == too_old  # present by chance, at α


def test_leaver_that_krum_passes_over_settles_its_coin_and_shortens_its_mark(tmp_path, examples):
    # The others hold the same records, so they lie nearer each other than any update of the leaver's does at first.
    own = examples.subset((examples.labels < 2).nonzero()[:600, 0])
    sites = [own, *[examples.subset(slice(600))] * 4]
    settings = Settings(rounds=1, min_participants=5, aggregation="krum", marking_rounds=2)
    with closing(Simulation(tmp_path / "f", settings, sites, seed=0)) as simulation:
        simulation.run()
        request = request_erasure(simulation, 0)
        progress = simulation.nodes[0].member.folder.erasure().progress
        assert not inclusion.verify_round(simulation.nodes[0].member, progress.commitment_round).included
        assert (progress.share, list(progress.passed_over)) == (1, [True])

        # The lab redoes the round by its own rule, which again takes one of the others' updates whole.
        unmarked = simulation.loaded_model.load(off_ledger.without_marking(simulation, request))["head.weight"]
        base = simulation.loaded_model.load(off_ledger.before_mark(simulation, request))["head.weight"]
        sent = [off_ledger.stored(simulation, each) for each in simulation.state.updates.all(progress.marking_round)]
        assert any(np.allclose(unmarked - base, update["head.weight"], atol=1e-6) for update in sent)
    assert Pace(1, 16, pb.KRUM, 0, progress.passed_over).sizes(1).reach < Pace(1, 16, pb.KRUM).sizes(1).reach


def test_mark_grows_while_krum_takes_it_and_moves_when_shortening_does_not_help():
    def sizes(*passed_over):
        return Pace(1, 16, pb.KRUM, 0, passed_over).sizes(1)

    assert sizes(False).reach > sizes().reach > sizes(True).reach
    assert sizes(True, True).ordinary > sizes(True).ordinary == sizes(True, False, True).ordinary


@pytest.mark.parametrize("rule", pb.Aggregation.values())
@pytest.mark.parametrize(("limit", "clip_norm", "length"), [(1, 0, 2), (16, 0.5, 2), (16, 0.5, 0), (16, 0, 0)])
def test_no_dose_asks_for_more_than_the_federation_allows(rule, limit, clip_norm, length):
    sizes = Pace(0.2, limit, rule, clip_norm).sizes(length)
    assert sizes.longest == min(limit * length, clip_norm or math.inf)
    assert 0 <= sizes.reach <= 2 * length and sizes.ordinary * length <= sizes.longest


def test_clipping_that_no_update_could_meet_changes_nothing():
    assert Pace(0.2, 16, pb.FEDAVG, 100).sizes(2) == Pace(0.2, 16).sizes(2) == UpdateSizes(1, 0.9 / 0.2, 4, 32)


def test_only_a_slow_mark_settles_for_the_least_gap():
    def wanted(turns, **keys):
        return gap_wanted(pb.Round(**keys), turns)

    assert wanted(30) == wanted(30, aggregation=pb.KRUM) == wanted(7, aggregation=pb.MEDIAN) == TARGET_GAP
    assert (
        wanted(8, aggregation=pb.MEDIAN)
        == wanted(8, robustness=pb.Robustness(clip_norm=1))
        == hypothesis_test.GAP_TAKEN
    )
