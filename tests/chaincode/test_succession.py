"""A successor carries everything on, and gives an operator no way to be rid of a request or a finding."""

import shutil
from contextlib import closing

import pytest
from support.auditing import audit, failure, statuses
from support.marks import MarkedRequest
from support.releases import release_ending_at
from support.stage import Stage, id_of, staged
from support.successors import consent, drawn_up, packed, relink, succeeded

from chaincode import versions
from chaincode.erasure.answer import Adverse, answer_to
from chaincode.governance import parcels
from fedwitness.lab.simulation.local_link import SiteLink
from fl_core.base.errors import Failed, Unavailable
from fl_core.ledger.consortium.keys import organisation_key
from fl_core.ledger.contract_api import Refused
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import load_key, pseudonym, public, request_id, sign
from fl_nodes.client.session import Membership, enrolment
from fl_nodes.journal import NodeFolder
from gateway.federation.administrators import administrators_of
from gateway.federation.invites.sites import make_invites


@pytest.fixture
def stage(tmp_path):
    with staged(tmp_path / "first", rounds=3) as stage:
        stage.enrol(3)
        stage.play()
        yield stage


@pytest.fixture
def node(stage, tmp_path):
    """Reads a ledger as one node, which enrolled in the first."""
    with closing(NodeFolder(tmp_path / "node")) as folder:
        folder.keep(*stage.link.enrol_all([enrolment(folder, make_invites(stage.consortium, 1, 1)[0])]))
        who = pseudonym(public(load_key(folder.signing_key)))
        yield lambda ledger, *agree: Membership(folder, SiteLink(ledger.link, who), *agree).read()


def verify(stage, *words, status=0):
    return audit("verify", *(words or ["--all"]), "--dir", stage.folder, "--json", status=status)


def answer(stage, which):
    return answer_to(stage.state, stage.state.requests[which], stage.clock())


def test_open_requests_and_rounds_carry_on_through_two_successors_in_many_parcels(stage, tmp_path, monkeypatch):
    monkeypatch.setattr(parcels, "PARCEL_BYTES", 2000)
    which, unsent = stage.ask_erasure(stage.keys[0]), stage.erasure_request(stage.keys[1])
    deadline = stage.state.requests[which].deadline_ms
    assert sum(bool(parcel.records) for parcel in packed(stage)[1]) > 1
    with succeeded(stage, tmp_path / "second") as second:
        second.submit("file", unsent)
        monkeypatch.undo()
        second.open()
        with succeeded(second, tmp_path / "third") as third:
            assert third.federation == stage.federation and third.state.open_round == second.state.open_round
            third.serve()
            assert third.state.requests[which].deadline_ms == deadline
            result = verify(third)
    assert [each["verdict"] for each in result["requests"]] == ["EXCLUDED BY LINEAGE"] * 2
    assert [each["status"] for each in result["checks"] if each["id"] == "succession"] == ["passed"] * 2


def test_a_federation_under_version_1_gets_a_successor_under_todays(tmp_path):
    with release_ending_at(versions.V1):
        stage = Stage(tmp_path / "first", rounds=2)
    with closing(stage):
        stage.enrol(2)
        stage.play()
        stage.ask_erasure(stage.keys[0])
        stage.serve()
        with succeeded(stage, tmp_path / "second") as second:
            assert verify(second)["versions"] == [1, 2]


def test_nothing_works_until_every_parcel_is_in_and_each_in_its_turn(stage, tmp_path):
    named, (blocks, records) = packed(stage)
    consortium, charter = drawn_up(stage, tmp_path / "second", named, records.federation)
    with administrators_of(consortium) as administrators:
        administrators.agree("found", charter)
        for function, argument, reason in [
            ("inherit", records, "not the parcel that is due"),
            ("found", charter, "already has its federation"),
            ("file", stage.erasure_request(stage.keys[0]), "no federation"),
        ]:
            with pytest.raises(Refused, match=reason):
                administrators.agree(function, argument)
        administrators.found(charter, [blocks, records])
        other = pb.Charter(genesis=b"another")
        with pytest.raises(Refused, match="another successor"):
            administrators.agree("consent", consent(stage, "Partner", other))
        forged = pb.Approval(organisation="Partner", ticket=consent(stage, "Operator", charter).ticket)
        with pytest.raises(Refused, match="not valid"):
            administrators.agree("consent", forged)


def test_inherited_records_cannot_escape_their_check_under_a_charter_of_version_1(stage, tmp_path, monkeypatch):
    monkeypatch.setattr(parcels, "PARCEL_BYTES", 2000)
    named, carried = packed(stage)
    consortium, charter = drawn_up(stage, tmp_path / "second", named, carried[-1].federation)
    with administrators_of(consortium) as administrators:
        with pytest.raises(Unavailable, match="must still bring"):
            administrators.found(charter, carried[:-1])
        kept = {name: getattr(charter, name) for name in ("format", "genesis", "organisations", "gateway_key")}
        rules = pb.Rules(**{field.name: value for field, value in charter.rules.ListFields() if field.number < 100})
        files = {"definition": charter.definition, "initial_model": charter.initial_model}
        administrators.agree("found", pb.Charter(rules=rules, **kept, **files))
    assert failure(audit("verify", "--all", "--dir", consortium.folder, "--json", status=1))[0] == "succession"


def test_a_successor_cannot_change_the_rules(stage, tmp_path):
    named, carried = packed(stage)
    consortium, charter = drawn_up(stage, tmp_path / "second", named, carried[-1].federation)
    charter.rules.alpha_ppm = 1
    with administrators_of(consortium) as administrators, pytest.raises(Refused, match="keeps its predecessor's"):
        administrators.found(charter, carried)


def test_a_vote_by_an_old_key_does_not_count_on_the_successor(stage, tmp_path):
    revocation = pb.Revocation(participant=id_of(stage.keys[0]))
    stage.submit("revoke", revocation, "Partner", "admin")
    with succeeded(stage, tmp_path / "second") as second:
        second.submit("revoke", revocation, "Operator", "admin")
        assert not second.state.participants[revocation.participant].revoked_ms


def test_an_old_keys_receipt_counts_only_if_it_is_dated_before_the_succession(stage, tmp_path):
    filing, received_ms = stage.erasure_request(stage.keys[0]), stage.clock()

    def countersigned(time_ms):
        receipt = pb.Countersignature(request=request_id(filing.request), organisation="Partner", received_ms=time_ms)
        key = load_key(organisation_key(stage.consortium, "Partner"))
        return pb.Filing(request=filing.request, countersignature=sign(key, receipt))

    with succeeded(stage, tmp_path / "second") as second:
        with pytest.raises(Failed, match="not valid"):
            second.submit("file", countersigned(second.clock() + 1000))
        second.submit("file", countersigned(received_ms))
        assert second.state.requests[request_id(filing.request)].received_ms == received_ms


@pytest.mark.parametrize("recorded", [True, False], ids=["recorded", "held up"])
def test_an_adverse_test_outlives_a_successor_with_a_new_gateway(stage, tmp_path, recorded):
    request = MarkedRequest(stage, stage.keys[0])
    stage.serve()
    outcome = request.outcome(present=True)
    if recorded:
        stage.submit("file", outcome)
    with succeeded(stage, tmp_path / "second") as second:
        second.submit("file", outcome)
        assert Adverse.MARK_PRESENT in answer(second, request.id).adverse
        assert verify(second, status=3)["requests"][0]["verdict"] == "DISPUTED"


def test_a_file_that_the_predecessor_deleted_is_still_looked_for_and_its_reports_still_checked(stage, tmp_path):
    erased = stage.gateway.store.read(stage.state.model)
    stage.ask_erasure(stage.keys[0])
    stage.serve()
    audit("report", "--dir", stage.folder, "-o", tmp_path / "report.json")
    with succeeded(stage, tmp_path / "second") as second:
        assert verify(second, "--report", tmp_path / "report.json")["result"] == "VERIFIED"
        audit("report", "--dir", second.folder, "-o", tmp_path / "later.json")
        assert verify(second, "--report", tmp_path / "later.json")["result"] == "VERIFIED"
        second.gateway.store.put(erased)
        assert verify(second, status=1)["requests"][0]["verdict"] == "NOT FORGOTTEN"


def test_records_that_leave_out_a_request_fail_the_audit_whoever_signed(stage, tmp_path):
    before = packed(stage)[1][-1].records
    stage.ask_erasure(stage.keys[0])
    named, carried = packed(stage)
    del carried[-1].records[:]
    carried[-1].records.extend(before)
    relink(named, carried)
    with succeeded(stage, tmp_path / "second", handover=(named, carried)) as second:
        check, detail = failure(verify(second, status=1))
    assert check == "succession" and "not those that the predecessor's blocks lead to" in detail


def test_an_early_cut_by_the_operator_alone_convinces_no_auditor_and_no_node(stage, node, tmp_path):
    early = packed(stage)
    stage.ask_erasure(stage.keys[0])
    verify(stage)
    with succeeded(stage, tmp_path / "second", ["Operator"], early) as second:
        result = verify(second, status=3)
        assert statuses(result)["succession"] == "incomplete" and "Partner did not sign" in str(result)
        with pytest.raises(Unavailable, match="Partner did not sign"):
            node(second)

        shutil.copy(stage.folder / "audit/checkpoint.sqlite", second.folder / "audit")
        check, detail = failure(verify(second, status=1))
        assert check == "saved checkpoint" and "this successor omits it" in detail

        # Nor does a further successor that the operator's new friends all sign.
        with succeeded(second, tmp_path / "third") as third:
            verify(third, status=3)
            with pytest.raises(Unavailable, match="Partner did not sign"):
                node(third)


def test_a_node_follows_one_successor_and_never_its_rival_or_the_predecessor(stage, node, tmp_path):
    with succeeded(stage, tmp_path / "second") as second, succeeded(stage, tmp_path / "rival") as rival:
        assert node(second).federation == second.state.federation
        with pytest.raises(Failed, match="a rival successor"):
            node(rival)
        with pytest.raises(Failed, match="cannot be trusted"):
            node(stage)


def test_a_node_follows_once_its_owner_agrees_or_the_last_signature_comes(stage, node, tmp_path):
    with succeeded(stage, tmp_path / "second", ["Operator"]) as second:
        shown = []
        node(second, shown.append)
        assert shown[0].unsigned_by == ["Partner"] and node(second)
        with succeeded(second, tmp_path / "third", ["Operator"]) as third:
            third.submit("consent", consent(second, "Partner", third.state.federation.charter), "Operator", "admin")
            assert node(third).federation == third.state.federation
