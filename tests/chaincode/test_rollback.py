"""Going back by agreement, and letting old updates expire. Neither changes what an erasure must do."""

import pytest
from click.testing import CliRunner
from support.answers import answer
from support.auditing import audit
from support.marks import MarkedRequest
from support.stage import id_of, staged

from chaincode.erasure import lineage
from chaincode.erasure.grounds import is_retrained
from chaincode.state import statement_of
from fl_core.base.clock import DAY_MS
from fl_core.ledger.contract_api import Refused
from fl_core.messages.generated import records_pb2 as pb
from network.org import cli


@pytest.fixture
def stage(tmp_path, request):
    with staged(tmp_path, rounds=4, **getattr(request, "param", {})) as stage:
        stage.enrol(3)
        yield stage


def roll_back(stage, number, *organisations):
    for organisation in organisations or stage.consortium.organisations:
        stage.submit("rollback", pb.Rollback(to_round=number), organisation, "admin")
    return stage.state.head.model_round


def stored_rounds(stage, who=None):
    state = stage.state
    statements = [statement_of(update) for round_ in state.rounds.all() for update in state.updates.all(round_.number)]
    return {s.round for s in statements if who in (None, s.participant) and stage.gateway.store.has(s.update)}


def test_a_rollback_takes_every_organisation_within_two_weeks(stage):
    stage.serve()
    assert roll_back(stage, 1, "Operator", "Operator") == roll_back(stage, 2, "Partner") == 4
    with pytest.raises(Refused, match="only the admin"):
        stage.submit("rollback", pb.Rollback(to_round=1))
    stage.ahead_ms += 15 * DAY_MS
    assert roll_back(stage, 1, "Partner") == 4
    assert roll_back(stage, 1, "Operator") == 1
    stage.serve()
    assert [each.number for each in lineage.line(stage.state, stage.state.head.model_round)] == [0, 1, 5, 6, 7]
    with pytest.raises(Refused, match="descends from"):
        roll_back(stage, 3)
    audit("verify", "--all", "--dir", stage.folder)


def test_the_command_goes_back_to_round_0_and_cuts_the_open_round_short(stage):
    stage.play()
    stage.open()
    words = ["rollback", "--dir", str(stage.folder), "--to-round"]
    assert CliRunner().invoke(cli.main, [*words, "9", "--yes"]).exit_code == 2
    assert CliRunner().invoke(cli.main, [*words, "0"], input="n\n").exit_code == 1
    assert "has gone back" in CliRunner().invoke(cli.main, [*words, "0"], input="y\n").output
    stage.gateway.mirror.catch_up()
    assert (stage.moved(), stage.state.rounds[2].abandoned) == (0, pb.Round.ROLLBACK)


@pytest.mark.parametrize(
    "stage", [{"unlearning": name} for name in ("retrain", "subtract", "federaser")], indirect=True
)
def test_an_erasure_deletes_the_branch_that_a_rollback_left(stage):
    stage.serve()
    branch = [stage.state.rounds[number].model for number in (1, 2, 3, 4)]
    roll_back(stage, 0)
    which = stage.ask_erasure(stage.keys[0])
    assert answer(stage, which).verdict == "PENDING"  # the current model is clean, but nothing is deleted
    stage.serve()
    assert answer(stage, which).verdict == "EXCLUDED BY LINEAGE"
    assert not stored_rounds(stage, id_of(stage.keys[0])) and not any(map(stage.gateway.store.has, branch))


@pytest.mark.parametrize("stage", [{"unlearning": "subtract"}], indirect=True)
def test_no_rollback_undoes_a_correction(stage):
    stage.serve()
    stage.ask_erasure(stage.keys[0])
    stage.serve()
    with pytest.raises(Refused, match="was retired by erasure request"):
        roll_back(stage, 4)


def test_a_rollback_sheds_neither_a_request_nor_a_finding(stage):
    marked = MarkedRequest(stage, stage.keys[0])
    stage.submit("declare_done", pb.RequestId(request=marked.id))
    marked.test(present=True)
    before = answer(stage, marked.id)
    roll_back(stage, 0)
    after = answer(stage, marked.id)
    assert (after.verdict, after.adverse, after.request) == ("NOT FORGOTTEN", before.adverse, before.request)


def test_the_operator_alone_cannot_let_updates_expire(stage):
    stage.serve()
    rules = pb.Rules(keep_rounds=1)
    rules.MergeFrom(stage.state.federation.rules)
    stage.submit("amend", rules, "Operator", "admin")
    with pytest.raises(Refused, match="do not let"):
        stage.submit("expire", pb.RoundNumber(round=1))
    stage.gateway.store.delete(statement_of(stage.state.updates.all(1)[0]).update)
    audit("verify", "--round", 1, "--dir", stage.folder, status=3)


@pytest.mark.parametrize(
    "stage", [{"keep_rounds": 2, "unlearning": name} for name in ("retrain", "subtract", "federaser")], indirect=True
)
def test_expired_rounds_are_attested_and_can_still_be_erased(stage):
    stage.serve()
    assert stored_rounds(stage) == {3, 4}
    with pytest.raises(Refused, match="do not let"):
        stage.submit("expire", pb.RoundNumber(round=3))
    assert "have expired" in audit("verify", "--round", 2, "--dir", stage.folder)
    assert "recomputed" in audit("verify", "--round", 3, "--dir", stage.folder)

    which = stage.ask_erasure(stage.keys[0])
    stage.serve()
    found = answer(stage, which)
    assert (found.verdict, found.request.attempts[0].method) == ("EXCLUDED BY LINEAGE", pb.RETRAIN)
    audit("verify", "--all", "--dir", stage.folder)


def test_an_empty_declaration_before_a_rollback_adds_no_retraining_to_what_is_owed(stage):
    stage.serve()
    first = stage.ask_erasure(stage.keys[0], partial=True)
    stage.submit("declare_done", pb.RequestId(request=first))
    roll_back(stage, 3)
    stage.serve()
    judged = stage.state.requests[first].attempts[-1].model_round
    stage.ask_erasure(stage.keys[1])
    stage.serve()
    assert stage.state.rounds[judged].depth == 3 and is_retrained(stage.state, stage.state.requests[first], judged)


@pytest.mark.parametrize("stage", [{"unlearning": "subtract"}], indirect=True)
def test_retraining_again_after_a_rollback_does_not_shed_a_test_that_is_on_its_way(stage):
    stage.play()
    marked = MarkedRequest(stage, stage.keys[0])
    roll_back(stage, 1)
    stage.serve()
    adverse = marked.outcome(present=True)
    stage.submit("unlearn", pb.Unlearn(requests=[marked.id], method=pb.RETRAIN))
    stage.submit("file", adverse)
    assert "mark_present" in answer(stage, marked.id).adverse
