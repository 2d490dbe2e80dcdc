"""The one answer: when a request is met, whose word counts, and what stays on show."""

from contextlib import closing

import pytest
from support.answers import answer
from support.marks import PAIRS, MarkedRequest
from support.releases import release_ending_at, upgrade
from support.stage import DAY_MS, Stage, staged

from chaincode import versions
from chaincode.erasure.answer import Adverse, OwnChecks, answer_to
from chaincode.verdict_text import explain, facts, headline
from fl_core.ledger.consortium.keys import organisation_key
from fl_core.ledger.contract_api import Refused
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import load_key, request_id, sign
from gateway.core.planner import Step


@pytest.fixture
def stage(tmp_path):
    with staged(tmp_path, rounds=2) as stage:
        stage.enrol(4)
        yield stage


@pytest.fixture
def old(tmp_path):
    with release_ending_at(versions.V1):
        stage = Stage(tmp_path / "old", rounds=2)
    with closing(stage):
        stage.enrol(4)
        yield stage


def go_back(stage, which):
    stage.submit("unlearn", pb.Unlearn(requests=[which], method=pb.RETRAIN))


def delete(stage, which):
    stage.gateway.take(Step("record_deletion", pb.RequestId(request=which)))


def declare_done(stage, which):
    stage.submit("declare_done", pb.RequestId(request=which))


def recheck(stage, which, organisation, false_answers):
    stage.submit("recheck", pb.Recheck(request=which, false_answers=false_answers), organisation, "auditor")


def erase_another(stage):
    stage.ask_erasure(stage.keys[1], partial=True)
    stage.serve()


def served(stage, *, present, **fields):
    """A marked request that was honestly retrained for, and tested."""
    marked = MarkedRequest(stage, stage.keys[0], **fields)
    stage.serve()
    marked.test(present=present)
    return marked.id


def retrained_with_nothing_deleted(stage):
    marked = MarkedRequest(stage, stage.keys[0])
    go_back(stage, marked.id)
    stage.play(), stage.play()
    declare_done(stage, marked.id)
    marked.test(present=False)
    return marked.id


# ---- Met


def test_nothing_is_forgotten_until_it_is_deleted_and_a_late_deletion_is_late(stage):
    which = retrained_with_nothing_deleted(stage)
    assert (answer(stage, which).verdict, answer(stage, which).exit_status) == ("PENDING", 3)
    stage.ahead_ms += 200 * DAY_MS
    found = answer(stage, which)
    assert (found.verdict, found.exit_status, found.overdue, found.late) == ("NOT FORGOTTEN", 1, True, False)
    stage.serve()
    found = answer(stage, which)
    assert (found.verdict, found.overdue, found.late) == ("FORGOTTEN", False, True)
    assert found.adverse == (Adverse.DEADLINE_MISSED, Adverse.DECLARED_EARLY) and "met late" in headline(found)


@pytest.mark.parametrize("declared", [False, True])
def test_a_met_request_is_pending_while_it_retrains_and_judged_by_lineage_at_its_deadline(stage, declared):
    marked = MarkedRequest(stage, stage.keys[0])
    go_back(stage, marked.id)
    delete(stage, marked.id)
    if declared:
        declare_done(stage, marked.id)
    stage.play()
    found = answer(stage, marked.id)
    assert (found.verdict, found.met, found.testable) == ("PENDING", True, False)

    stage.ahead_ms += 32 * DAY_MS
    found = answer(stage, marked.id)
    assert (found.verdict, found.overdue, found.late, found.testable) == ("EXCLUDED BY LINEAGE", False, False, False)
    assert found.retraining == (1, 2) and "retrained to 1 of 2 rounds" in headline(found)
    with pytest.raises(Refused, match="no model to test yet"):
        marked.test(present=False)


def test_a_test_that_waited_for_a_slow_retraining_can_still_be_made(stage):
    marked = MarkedRequest(stage, stage.keys[0])
    go_back(stage, marked.id)
    delete(stage, marked.id)
    stage.ahead_ms += 32 * DAY_MS
    stage.serve()
    marked.test(present=False)
    assert (answer(stage, marked.id).verdict, answer(stage, marked.id).adverse) == ("FORGOTTEN", ())


@pytest.mark.parametrize("method", ["subtract", "scale", "federaser"])
def test_an_approximate_method_is_inconclusive_at_best(tmp_path, method):
    with staged(tmp_path, rounds=2, unlearning=method) as stage:
        stage.enrol(4)
        found = answer(stage, served(stage, present=False))
        assert (found.verdict, found.judged.finding, found.exit_status) == ("INCONCLUSIVE", pb.REMOVED, 3)


@pytest.mark.parametrize(
    ("own", "verdict"),
    [
        (OwnChecks(kept_files=1), "NOT FORGOTTEN"),
        (OwnChecks(kept_files_alleged=True), "DISPUTED"),
        (OwnChecks(false_answers=1), "NOT FORGOTTEN"),
        (OwnChecks(false_answers=0), "FORGOTTEN"),
        (OwnChecks(refused_test=True), "INCONCLUSIVE"),
        (OwnChecks(unrecorded_test=True), "PENDING"),
    ],
)
def test_what_a_party_has_found_for_itself_counts_in_its_own_answer(stage, own, verdict):
    which = served(stage, present=False)
    assert answer_to(stage.state, stage.state.requests[which], stage.clock(), own).verdict == verdict


# ---- Adverse findings stay


def test_a_test_that_was_held_up_until_its_model_was_retired_is_still_recorded(stage):
    marked = MarkedRequest(stage, stage.keys[0])
    stage.serve()
    held_up = marked.outcome(present=True)
    erase_another(stage)
    stage.submit("file", held_up)
    erase_another(stage)
    found = answer(stage, marked.id)
    assert (found.verdict, found.adverse) == ("DISPUTED", (Adverse.MARK_PRESENT,))


def test_false_answers_outlive_a_later_attempt_and_its_declaration(stage):
    marked = MarkedRequest(stage, stage.keys[0])
    declare_done(stage, marked.id)
    marked.test(present=False)
    for organisation in ("Partner", "Operator"):
        recheck(stage, marked.id, organisation, PAIRS)
    stage.serve()
    erase_another(stage)
    found = answer(stage, marked.id)
    assert found.met and found.verdict == "NOT FORGOTTEN" and Adverse.FALSE_ANSWERS in found.adverse


def test_anothers_erasure_does_not_meet_a_request_nor_keep_it_from_being_met(stage):
    marked = MarkedRequest(stage, stage.keys[0])
    declare_done(stage, marked.id)
    marked.test(present=True)
    other = stage.ask_erasure(stage.keys[1], partial=True)
    go_back(stage, other)
    delete(stage, other)
    assert answer(stage, marked.id).verdict == "NOT FORGOTTEN"
    stage.serve()
    found = answer(stage, marked.id)
    assert found.verdict == "EXCLUDED BY LINEAGE"
    assert facts(found)["adverse"] == ["declared_early", "mark_present"]
    assert "adverse: declared early and mark present" in headline(found)
    assert sum(line.startswith("adverse") for line in explain(found)) == 2


def test_a_recheck_must_be_possible(stage):
    which = served(stage, present=False)
    with pytest.raises(Refused, match="exceed the test's"):
        recheck(stage, which, "Partner", 4_000_000_000)
    erase_another(stage)
    with pytest.raises(Refused, match="has since been retired"):
        recheck(stage, which, "Partner", 1)
    assert answer(stage, which).verdict == "FORGOTTEN"


# ---- One party's word


def test_it_takes_two_organisations_auditors_to_condemn_and_none_can_take_it_back(stage):
    which = served(stage, present=False)
    verdicts = []
    for organisation, false_answers in [
        ("Partner", 5),
        ("Partner", 9),
        ("Partner", 0),
        ("Operator", 5),
        ("Operator", 0),
    ]:
        recheck(stage, which, organisation, false_answers)
        verdicts.append(answer(stage, which).verdict)
    assert verdicts == ["DISPUTED"] * 3 + ["NOT FORGOTTEN"] * 2


def test_a_partial_leaver_who_trained_the_model_cannot_dispute_it_alone(stage):
    found = answer(stage, served(stage, present=True, partial=True))
    assert (found.verdict, found.adverse) == ("EXCLUDED BY LINEAGE", (Adverse.MARK_PRESENT,))
    assert "may have taught it the marks again" in "\n".join(explain(found))


def test_a_leaver_whose_correction_was_made_during_a_retraining_still_gets_its_test(tmp_path):
    with staged(tmp_path, rounds=3, unlearning="subtract") as stage:
        leaver, *_ = stage.enrol(3)
        stage.play()
        (latecomer,) = stage.enrol(1)
        request = MarkedRequest(stage, leaver)
        go_back(stage, stage.ask_erasure(latecomer))
        stage.serve()
        request.test(present=True)
        assert answer(stage, request.id).verdict == "NOT FORGOTTEN"


def test_a_later_erasure_does_not_make_a_request_owe_the_rounds_that_a_rollback_gave_up(stage):
    request = MarkedRequest(stage, stage.keys[0])
    for organisation in stage.consortium.organisations:
        stage.submit("rollback", pb.Rollback(to_round=0), organisation, "admin")
    stage.serve()
    stage.ask_erasure(stage.keys[1])
    stage.serve()
    assert answer(stage, request.id).testable


def test_a_request_that_one_organisation_sat_on_is_disputed_until_the_operator_has_had_its_month(stage):
    stage.serve()
    filing, received_ms = stage.erasure_request(stage.keys[0]), stage.clock()
    which = request_id(filing.request)

    def deliver(organisation):
        receipt = pb.Countersignature(request=which, organisation=organisation, received_ms=received_ms)
        filing.countersignature.CopyFrom(sign(load_key(organisation_key(stage.consortium, organisation)), receipt))
        stage.submit("file", filing)
        return answer(stage, which)

    stage.ahead_ms += 32 * DAY_MS
    found = deliver("Partner")
    assert (found.verdict, found.overdue) == ("DISPUTED", True)
    assert "the word of Partner alone" in "\n".join(explain(found))
    a_month_on = answer_to(stage.state, stage.state.requests[which], stage.clock() + 32 * DAY_MS)
    assert a_month_on.verdict == deliver("Operator").verdict == "NOT FORGOTTEN"


# ---- Version 1


def test_version_1s_verdict_is_shown_beside_todays_and_the_worse_counts(old):
    which = retrained_with_nothing_deleted(old)
    old.ahead_ms += 200 * DAY_MS
    for upgraded in (False, True):
        if upgraded:
            upgrade(old)
        found = answer(old, which)
        assert facts(found)["by_version"] == {"1": "FORGOTTEN", "2": "NOT FORGOTTEN"} and found.exit_status == 1
        assert "FORGOTTEN by version 1, NOT FORGOTTEN by version 2" in explain(found)[-1]


@pytest.mark.parametrize(("before", "after", "verdict"), [(5, 0, "NOT FORGOTTEN"), (0, 5, "DISPUTED")])
def test_a_recheck_is_weighed_by_version_1_only_if_it_was_made_under_it(old, before, after, verdict):
    which = served(old, present=False)
    recheck(old, which, "Operator", before)
    old.ahead_ms += 1000
    upgrade(old)
    recheck(old, which, "Partner", after)
    assert answer(old, which).verdict == verdict


def test_an_approximate_method_that_version_1_accepted_stays_accepted(tmp_path):
    with release_ending_at(versions.V1), staged(tmp_path, rounds=2, unlearning="subtract") as old:
        old.enrol(4)
        which = served(old, present=False)
        old.ahead_ms += 1000
        with release_ending_at(versions.V2):
            upgrade(old)
            assert answer(old, which).verdict == "APPROXIMATELY FORGOTTEN"
