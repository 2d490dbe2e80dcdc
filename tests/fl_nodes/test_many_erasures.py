"""Withdrawals that come faster than the gateway records them, or on a full disk, stop nothing and lose nothing."""

import pytest
from support.simulated import simulated

from fl_core.base.clock import DAY_MS
from fl_core.base.errors import Unavailable
from fl_nodes.commands import leave, start
from fl_nodes.journal import NodeFolder
from gateway.core import limits


@pytest.fixture
def past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "PARTIAL_REQUESTS_A_DAY", 1)
    with simulated(tmp_path, count=2, size=27, rounds=2, min_participants=2) as run:
        run.run(lambda: run.state.head.depth == 1)
        for _ in range(3):
            run.leave(0, records=[0])
            run.nodes[0].attend()
            run.learners[0].forget(run.nodes[0].member.folder.forgotten())
        run.run()
        yield run


def test_past_the_limit_the_node_trains_on_without_the_records_and_one_request_follows(past_the_limit):
    run, node = past_the_limit, past_the_limit.nodes[0]
    first = run.request_of(0).id
    assert run.state.head.depth == 2 and run.state.updates.get(run.state.head.model_round, node.member.id).weight == 20
    assert len(run.learners[0].examples) == 24
    with pytest.raises(Unavailable, match="partial erasures a day"):
        start.finish_leaving(node)
    run.ahead_ms += DAY_MS
    run.run()
    assert run.state.participants[node.member.id].requests == [first, run.request_of(0).id]
    assert run.verify_unlearning(0).view.reply.request.attempts[-1].done_ms


def test_a_full_erasure_does_not_wait_behind_a_partial_one(past_the_limit):
    past_the_limit.leave(0, now=True)
    past_the_limit.run()
    assert not past_the_limit.request_of(0).partial


def test_a_full_disk_is_named_and_the_erasure_can_be_asked_for_again(tmp_path):
    folder, records = NodeFolder(tmp_path), {number.to_bytes(32) for number in range(5000)}
    folder._db.execute("PRAGMA max_page_count = 1")  # SQLite keeps the pages that it has, and gets no more
    with pytest.raises(OSError, match="disk is full"):
        leave.begin_erasure(folder, records, marking_seconds=0, offline=False, time_ms=1)
    folder.close()
    assert not folder.erasures() and not folder.forgotten()
    leave.begin_erasure(folder, records, marking_seconds=0, offline=False, time_ms=1)
    assert folder.forgotten() == records
