"""ResNet-18 trains, is marked and forgets on a CUDA card. Without one these are skipped."""

from contextlib import closing

import pytest
import torch
from support.auditing import audit
from torch.nn.functional import interpolate

from chaincode.federation_yaml import Settings
from chaincode.watermark import hypothesis_test
from fedwitness.lab.data import sample
from fedwitness.lab.simulation.federation import Simulation
from fl_core.messages.generated import records_pb2 as pb
from fl_nodes import data

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch sees no CUDA card")


def resized(examples, side):
    return data.Examples(interpolate(examples.inputs, size=side), examples.labels)


@pytest.mark.parametrize("side", [28, 512])
def test_resnet_trains_is_marked_and_forgets(tmp_path, side):
    train, test = (data.load(sample.FOLDER, sample.INPUT_SHAPE, sample.CLASSES, part) for part in ("train", "test"))
    sites = [resized(train.subset(slice(start, start + 400)), side) for start in (0, 400, 800)]
    test = resized(test.subset(slice(500)), side)
    settings = Settings(model="resnet18", input_shape=(1, side, side), rounds=8, learning_rate=0.01, round_seconds=3600)
    with closing(Simulation(tmp_path, settings, sites, seed=1000, device="cuda")) as run:
        assert run.learners[0].processor.startswith("cuda")
        run.run()
        trained = run.accuracy(test)
        run.leave(0)
        run.run(lambda: run.request_of(0) is not None, unlearn=False)
        marked, mark = run.accuracy(test), run.request_of(0).mark
        assert mark.pairs, run.nodes[0].member.folder.erasure().progress.shortfall
        gap, turns = hypothesis_test.gap(mark.counts, mark.pairs), mark.marked_round - mark.commitment_round + 1
        print(f"accuracy {trained:.1%}, then {marked:.1%} with a gap of {float(gap):.2f} after {turns} turns")
        assert trained > 0.5 and marked > 0.5 and gap >= hypothesis_test.GAP_TAKEN
        run.run()
        assert run.verify_unlearning(0).view.reply.verdict.kind == pb.Verdict.FORGOTTEN
    audit("verify", "--all", "--dir", tmp_path)
