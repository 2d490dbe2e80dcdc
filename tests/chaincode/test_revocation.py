import pytest
from support.stage import id_of, staged

from chaincode.erasure.verdict import verdict_on
from fl_core.base.errors import BadInput
from fl_core.ledger.contract_api import Refused
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import sign
from network.governance import proposals


@pytest.fixture
def stage(tmp_path):
    with staged(tmp_path, rounds=2) as stage:
        stage.enrol(3)
        yield stage


def revoke(stage, key, *organisations):
    for organisation in organisations or stage.consortium.organisations:
        stage.submit("revoke", pb.Revocation(participant=id_of(key)), organisation, "admin")


def test_one_organisation_cannot_revoke_and_only_administrators_may_ask(stage):
    revoke(stage, stage.keys[0], "Operator", "Operator")
    for organisation, name in [("Operator", "gateway"), ("Partner", "auditor")]:
        with pytest.raises(Refused, match="only the admin"):
            stage.submit("revoke", pb.Revocation(participant=id_of(stage.keys[0])), organisation, name)
    assert id_of(stage.keys[0]) in stage.open().selected


def test_an_update_already_recorded_reaches_no_model_and_the_rest_carry_on(stage):
    revoked, *others = stage.keys
    stage.open()
    stage.record(stage.statement(revoked, 100.0))
    revoke(stage, revoked)
    assert stage.state.rounds[1].abandoned == pb.Round.REVOCATION
    assert list(stage.open().selected) == sorted(map(id_of, others))
    with pytest.raises(Refused, match="not selected"):
        stage.record(stage.statement(revoked))
    with pytest.raises(Refused, match="revoked"):
        stage.gateway.check_download(id_of(revoked), stage.state.model)
    stage.play()
    assert stage.moved() == pytest.approx(1)


def test_a_revoked_participant_cannot_reopen_training_but_is_erased_on_request(stage):
    revoked = stage.keys[0]
    stage.serve()
    notice = pb.Filing(notice=sign(revoked, pb.Notice(federation=stage.federation, participant=id_of(revoked))))
    stage.submit("file", notice)
    revoke(stage, revoked)
    assert not stage.state.head.reopenings
    with pytest.raises(Refused, match="cannot reopen"):
        stage.submit("file", notice)

    request = stage.ask_erasure(revoked)
    stage.serve()
    assert stage.state.head.enrolled == 2
    assert verdict_on(stage.state, stage.state.requests[request], stage.clock()).kind == pb.Verdict.EXCLUDED_BY_LINEAGE


def test_a_single_party_revokes_in_one_step_and_only_once(stage):
    who = id_of(stage.keys[0]).hex()
    with pytest.raises(BadInput, match="does not name one participant"):
        proposals.revoke_participant(stage.consortium, who[:3], pytest.fail)
    assert proposals.revoke_participant(stage.consortium, who[:8].upper(), print) == (who, True)
    with pytest.raises(Refused, match="already"):
        revoke(stage, stage.keys[0])
