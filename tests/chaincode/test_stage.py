"""The stages that a request passes through."""

from contextlib import suppress
from itertools import groupby, pairwise

import pytest
from support.stage import staged

from chaincode.erasure.stage import TRANSITIONS, Stage, stage_of
from fl_core.ledger.contract_api import NotReady
from fl_core.messages.generated import records_pb2 as pb


def stages_until_done(stage, request):
    seen = [stage_of(stage.state.requests[request])]
    while (step := stage.gateway.next_step(set())) or stage.state.head.round_open:
        with suppress(NotReady):
            stage.gateway.take(step) if step else stage.play()
        seen.append(stage_of(stage.state.requests[request]))
    path = [each for each, _ in groupby(seen)]
    assert all(after in TRANSITIONS[before].to for before, after in pairwise(path))
    return " ".join(path)


@pytest.mark.parametrize(
    ("method", "path"),
    [("retrain", "recorded deleting retraining done"), ("subtract", "recorded unlearning deleting retraining done")],
)
def test_a_request_follows_the_table(tmp_path, method, path):
    with staged(tmp_path, rounds=1, unlearning=method) as stage:
        leaver, *_ = stage.enrol(3)
        stage.play()
        assert stages_until_done(stage, stage.ask_erasure(leaver)) == path


def test_declaring_a_request_done_moves_it_no_further(tmp_path):
    with staged(tmp_path, rounds=1) as stage:
        leaver, *_ = stage.enrol(3)
        stage.play()
        request = stage.ask_erasure(leaver)
        stage.submit("declare_done", pb.RequestId(request=request))
        assert stage_of(stage.state.requests[request]) == Stage.RECORDED
        assert stages_until_done(stage, request) == "recorded deleting retraining done"
