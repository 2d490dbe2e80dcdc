"""Erasure's rules, on a model whose every weight shows what went into it."""

from collections import Counter
from datetime import UTC, datetime

import pytest
from support.auditing import audit, statuses
from support.stage import DAY_MS, id_of, staged

from chaincode.erasure.verdict import verdict_on
from chaincode.rounds import lifecycle
from chaincode.verdict_text import verdict_name
from fl_core.base.clock import milliseconds, one_month_after
from fl_core.ledger.consortium.keys import organisation_key
from fl_core.ledger.contract_api import Refused
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import load_key, request_id, sign


def verdict(stage, request):
    return verdict_name(verdict_on(stage.state, stage.state.requests[request], stage.clock()))


@pytest.mark.parametrize(
    ("received", "due"),
    [
        ((2027, 1, 15), (2027, 2, 15)),
        ((2027, 1, 31), (2027, 2, 28)),
        ((2028, 1, 30), (2028, 2, 29)),
        ((2027, 12, 31), (2028, 1, 31)),
    ],
)
def test_the_deadline_is_one_calendar_month(received, due):
    received, due = (milliseconds(datetime(*day, 9, tzinfo=UTC)) for day in (received, due))
    assert one_month_after(received) == due


@pytest.mark.parametrize(("dated", "received"), [(0, 40), (41, 41), (50, 45)])
def test_a_countersignature_cannot_start_the_deadline_before_the_leaver_signed(tmp_path, dated, received):
    with staged(tmp_path, rounds=1) as stage:
        leaver, *_ = stage.enrol(3)
        start = stage.clock()
        stage.ahead_ms += 40 * DAY_MS
        filing = stage.erasure_request(leaver)
        stage.ahead_ms += 5 * DAY_MS
        which = request_id(filing.request)
        receipt = pb.Countersignature(request=which, organisation="Partner", received_ms=start + dated * DAY_MS)
        filing.countersignature.CopyFrom(sign(load_key(organisation_key(stage.consortium, "Partner")), receipt))
        stage.submit("file", filing)
        assert round((stage.state.requests[which].received_ms - start) / DAY_MS) == received
        assert verdict(stage, which) == "PENDING"


def test_selection_is_even():
    candidates = [bytes([index]) * 16 for index in range(100)]
    turns = Counter(who for n in range(3000) for who in lifecycle.select(bytes(32), n, bytes(32), candidates, 10))
    assert len(turns) == 100 and 235 < min(turns.values()) < max(turns.values()) < 365  # 300, with σ = 16


@pytest.mark.parametrize(("method", "moved"), [("subtract", 2 * 2 / 3), ("scale", 2 * (191 / 192 + 10 / 192))])
def test_an_approximate_method_corrects_by_the_contracts_factors(tmp_path, method, moved):
    with staged(tmp_path, rounds=2, unlearning=method) as stage:
        *_, leaver = stage.enrol(3)
        old = [stage.play([1.0, 1.0, 10.0]).model for _ in range(2)]
        request = stage.ask_erasure(leaver)
        stage.submit("unlearn", pb.Unlearn(requests=[request], method=method.upper()))
        stage.close_round()
        assert statuses(audit("verify", "--round", 3, "--dir", tmp_path, "--json"))["aggregate"] == "passed"
        stage.serve()
        assert stage.moved() == pytest.approx(moved, abs=1e-4)
        assert not any(map(stage.gateway.store.has, old))
        assert verdict(stage, request) == "INCONCLUSIVE"
        audit("verify", "--request", request.hex(), "--dir", tmp_path, status=3)

        second = stage.ask_erasure(stage.keys[0])  # its updates were kept for this
        stage.serve()
        assert verdict(stage, second) == "INCONCLUSIVE" and stage.moved() < moved + 1e-4


def test_several_leavers_at_once_share_one_retraining(tmp_path):
    with staged(tmp_path, rounds=2) as stage:
        keys = stage.enrol(4)
        for _ in range(2):
            stage.play([1.0, 1.0, 50.0, 90.0])
        requests = [stage.ask_erasure(key) for key in keys[2:]]
        stage.serve()
        assert [verdict(stage, request) for request in requests] == ["EXCLUDED BY LINEAGE"] * 2
        assert stage.state.head.last_round == 4 and stage.moved() == pytest.approx(2.0, abs=1e-4)
        audit("verify", "--all", "--dir", tmp_path)


def test_a_request_in_the_middle_of_a_retraining_starts_it_again(tmp_path):
    with staged(tmp_path, rounds=2) as stage:
        keys = stage.enrol(4)
        stage.serve()
        first = stage.ask_erasure(keys[3])
        stage.gateway.take(stage.gateway.next_step(set()))
        stage.play([1.0, 1.0, 70.0])
        stage.open()
        stage.record(stage.statement(keys[2], 70.0))
        second = stage.ask_erasure(keys[2])
        stage.serve()
        assert {verdict(stage, first), verdict(stage, second)} == {"EXCLUDED BY LINEAGE"}
        assert stage.moved() == pytest.approx(2.0, abs=1e-4)
        assert len(stage.gateway.store.digests()) == 2 + 2 * 3  # the founding's two, and two rounds' files
        audit("verify", "--all", "--dir", tmp_path)


def test_a_full_erasure_bars_later_updates_and_a_partial_one_does_not(tmp_path):
    with staged(tmp_path, rounds=2) as stage:
        full, partial, _ = stage.enrol(3)
        stage.play()
        requests = [stage.ask_erasure(full), stage.ask_erasure(partial, partial=True)]
        stage.serve()
        selected = stage.state.rounds[stage.state.head.model_round].selected
        assert id_of(partial) in selected and id_of(full) not in selected
        assert {verdict(stage, request) for request in requests} == {"EXCLUDED BY LINEAGE"}


def test_the_last_participant_can_leave_too(tmp_path):
    with staged(tmp_path, rounds=1) as stage:
        (only,) = stage.enrol(1)
        stage.play()
        request = stage.ask_erasure(only)
        stage.serve()
        assert verdict(stage, request) == "EXCLUDED BY LINEAGE" and stage.state.head.model_round == 0


def test_a_gateway_that_does_nothing_is_pending_and_then_not_forgotten(tmp_path, monkeypatch):
    with staged(tmp_path, rounds=1) as stage:
        leaver, _ = stage.enrol(2)
        stage.play()
        request = stage.ask_erasure(leaver).hex()
        assert "PENDING" in audit("verify", "--request", request, "--dir", tmp_path, status=3)
        assert "No request is overdue" in audit("requests", "--overdue", "--dir", tmp_path)
        audit("verify", "--all", "--dir", tmp_path)

        monkeypatch.setattr("fedwitness.audit.evidence.load.now_ms", lambda: stage.clock() + 32 * DAY_MS)
        assert "NOT FORGOTTEN, OVERDUE" in audit("requests", "--overdue", "--dir", tmp_path, status=1)
        assert "NOT FORGOTTEN" in audit("verify", "--request", request, "--dir", tmp_path, status=1)
        audit("verify", "--all", "--dir", tmp_path, status=1)


def test_saying_that_it_is_done_does_not_make_it_so(tmp_path):
    with staged(tmp_path, rounds=3) as stage:
        leaver, *_ = stage.enrol(3)
        stage.play()
        request = stage.ask_erasure(leaver)
        stage.play()
        with pytest.raises(Refused, match="own method"):
            stage.submit("unlearn", pb.Unlearn(requests=[request], method=pb.SUBTRACT))
        stage.submit("declare_done", pb.RequestId(request=request))
        assert verdict(stage, request) == "NOT FORGOTTEN"
        assert "not clean" in audit("lineage", "--dir", tmp_path)
        audit("verify", "--request", request.hex(), "--dir", tmp_path, status=1)


def test_a_file_that_comes_back_after_its_deletion_fails_the_audit(tmp_path):
    with staged(tmp_path, rounds=1) as stage:
        leaver, *_ = stage.enrol(3)
        copy = stage.gateway.store.read(stage.play().model)
        request = stage.ask_erasure(leaver).hex()
        stage.serve()
        stage.gateway.store.put(copy)
        result = audit("verify", "--request", request, "--dir", tmp_path, "--json", status=1)
        assert statuses(result)["deletion"] == "failed"
        audit("report", "--request", request, "--dir", tmp_path, "-o", tmp_path / "report.html", status=1)
        assert "some were KEPT" in (tmp_path / "report.html").read_text()


def test_lineage_knows_a_model_by_its_file(tmp_path):
    with staged(tmp_path / "f", rounds=1) as stage:
        leaver, *_ = stage.enrol(3)
        (tmp_path / "old").write_bytes(stage.gateway.store.read(stage.play().model))
        request = stage.ask_erasure(leaver).hex()
        stage.serve()
        old = audit("lineage", tmp_path / "old", "--dir", stage.folder, "--json")
        assert old["retired_under"] == request and old["requests"][0]["covered_rounds"] == [1]
        new = audit("lineage", "--round", 2, "--dir", stage.folder, "--json")
        assert [each["round"] for each in new["line"]] == [0, 2] and new["requests"][0]["lineage"] == "clean"
        (tmp_path / "old").write_bytes(b"another model")
        assert "unknown" in audit("lineage", tmp_path / "old", "--dir", stage.folder, status=3)
