"""Erasing a site that cannot ask, or that has had more than one pseudonym."""

import pytest
from click.testing import CliRunner
from support.answers import answer
from support.auditing import audit
from support.marks import MarkedRequest
from support.stage import id_of, staged

from chaincode.state import statement_of
from fl_core.ledger.contract_api import Refused
from fl_core.messages import armour
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.generated.node_pb2 import Invite
from fl_core.messages.signing import SigningKey
from gateway.federation.folder import GATEWAY_FILE, Address
from gateway.federation.invites import sites
from gateway.federation.invites.approvals import approve
from network.org import cli


@pytest.fixture
def stage(tmp_path, request):
    with staged(tmp_path, rounds=2, unlearning=getattr(request, "param", "retrain")) as stage:
        stage.enrol(3)
        stage.play([10.0, 1.0, 1.0])
        yield stage


def invite_after(stage, predecessor):
    return sites.assemble(stage.consortium, *sites.draft(stage.consortium, 1, predecessor))


def succeed(stage, old):
    key = SigningKey.generate()
    stage.submit("enrol", pb.Enrolments(enrolments=[stage.enrolment(key, invite_after(stage, id_of(old)))]))
    stage.keys.append(key)
    return key


def erase(stage, key, *organisations):
    for organisation in organisations or stage.consortium.organisations:
        stage.submit("erase", pb.ParticipantId(participant=id_of(key)), organisation, "admin")
    return stage.state.participants[id_of(key)].requests


def stored_updates(stage, *keys):
    statements = [statement_of(each) for r in stage.state.rounds.all() for each in stage.state.updates.all(r.number)]
    theirs = [each.update for each in statements if each.participant in map(id_of, keys)]
    return list(filter(stage.gateway.store.has, theirs))


def test_it_takes_two_organisations_administrators_to_erase_a_site(stage):
    site = stage.keys[0]
    assert not erase(stage, site, "Operator", "Operator")
    for organisation, name in [("Operator", "gateway"), ("Partner", "auditor")]:
        with pytest.raises(Refused, match="only the admin"):
            stage.submit("erase", pb.ParticipantId(participant=id_of(site)), organisation, name)
    (which,) = erase(stage, site, "Partner")
    assert answer(stage, which).request.filed_by == ["Operator", "Partner"]
    stage.serve()
    assert answer(stage, which).verdict == "EXCLUDED BY LINEAGE"
    assert stage.moved() == pytest.approx(2, abs=1e-4) and not stored_updates(stage, site)
    said = audit("report", "--request", which.hex(), "--dir", stage.folder, "-o", stage.folder / "report.html")
    assert "filed by Operator and Partner" in said and "signed by the participant" not in said
    assert "did not sign the request, Operator and Partner asked" in (stage.folder / "report.html").read_text()
    with pytest.raises(Refused, match=f"request {which.hex()} already covers"):
        erase(stage, site)


def test_nobody_else_can_file_a_request_without_its_signature(stage):
    filing = stage.erasure_request(stage.keys[0])
    filing.request.ClearField("signature")
    with pytest.raises(Refused, match="signature"):
        stage.submit("file", filing)


def test_a_site_that_was_erased_by_others_still_has_one_request_of_its_own(stage):
    erase(stage, stage.keys[0])
    stage.ask_erasure(stage.keys[0])
    stage.ahead_ms += 1000
    with pytest.raises(Refused, match="already on the ledger"):
        stage.ask_erasure(stage.keys[0], partial=True)
    assert stage.state.head.enrolled == 2


@pytest.mark.parametrize("asks", ["the successor", "the predecessor", "the organisations"])
@pytest.mark.parametrize(
    ("stage", "moved", "verdict"),
    [("retrain", 2, "EXCLUDED BY LINEAGE"), ("subtract", 2 * 2 / 3, "INCONCLUSIVE")],
    indirect=["stage"],
)
def test_a_request_covers_every_pseudonym_of_its_site(stage, moved, verdict, asks):
    first = stage.keys[0]
    last = succeed(stage, succeed(stage, first))
    stage.play([1.0, 1.0, 10.0])
    if asks == "the organisations":
        erase(stage, first)
        (which,) = stage.state.participants[id_of(last)].requests
    else:
        which = stage.ask_erasure(last if asks == "the successor" else first)
    stage.serve()
    found = answer(stage, which)
    assert (found.verdict, list(found.request.rounds), len(found.request.also_covers)) == (verdict, [1, 2], 2)
    assert stage.moved() == pytest.approx(moved, abs=1e-4) and not stored_updates(stage, first, last)
    assert stage.state.head.enrolled == 2


def test_the_audit_looks_for_the_predecessors_updates_too(stage):
    (update,) = stored_updates(stage, stage.keys[0])
    copy = stage.gateway.store.read(update)
    which = stage.ask_erasure(succeed(stage, stage.keys[0])).hex()
    stage.serve()
    audit("report", "--request", which, "--dir", stage.folder, "-o", stage.folder / "report.html")
    assert "under 2 pseudonyms" in (stage.folder / "report.html").read_text()
    assert "none of 1 covered update" in audit("verify", "--request", which, "--dir", stage.folder)
    stage.gateway.store.put(copy)
    audit("verify", "--request", which, "--dir", stage.folder, status=1)


def test_a_successor_ends_its_predecessors_turns_and_inherits_its_partial_erasures(stage):
    old = stage.keys[0]
    before = stage.ask_erasure(old, partial=True)
    stage.serve()
    new = succeed(stage, old)
    assert stage.state.participants[id_of(old)].revoked_ms and stage.state.head.enrolled == 3

    stage.ahead_ms += 1000
    after = stage.ask_erasure(old, partial=True)  # it may have been signed before the key was lost
    assert stage.state.participants[id_of(new)].requests == [before, after]
    assert not stage.state.participants[id_of(new)].departed
    stage.ahead_ms += 1000
    with pytest.raises(Refused, match="already on the ledger"):
        stage.ask_erasure(old, partial=True)


def test_an_old_agreement_does_not_count_against_a_site_that_left_and_came_back(stage):
    erase(stage, stage.keys[0], "Operator")
    own = stage.ask_erasure(stage.keys[0])
    assert erase(stage, succeed(stage, stage.keys[0]), "Partner") == [own]


def test_a_predecessor_exists_has_one_successor_and_is_named_by_both_organisations(stage):
    def refused(invite, reason):
        with pytest.raises(Refused, match=reason):
            stage.submit("enrol", pb.Enrolments(enrolments=[stage.enrolment(SigningKey.generate(), invite)]))

    refused(invite_after(stage, bytes(16)), "has no participant")
    newest = succeed(stage, stage.keys[0])
    refused(invite_after(stage, id_of(stage.keys[0])), f"newest pseudonym, {id_of(newest).hex()}")

    invite = invite_after(stage, id_of(newest))
    terms = pb.Ticket.FromString(invite.approvals[1].ticket.body)
    terms.ClearField("predecessor")
    invite.approvals[1].CopyFrom(approve(stage.consortium, terms)[1])
    refused(invite, "signed a different invite")


def test_the_commands_show_whom_they_are_about_and_do_nothing_unless_told_to(stage, tmp_path):
    def fl_org(*words, answer):
        done = CliRunner().invoke(cli.main, [*map(str, words), "--dir", str(stage.folder)], input=answer)
        stage.gateway.mirror.catch_up()
        return done

    (stage.folder / GATEWAY_FILE).write_bytes(stage.gateway.certificates.public_file(Address(port=1)))
    who, file = id_of(stage.keys[0]), tmp_path / "again.invite"
    assert fl_org("invite", "--predecessor", who.hex()[:8], "-o", file, answer="n\n").exit_code == 1
    assert "updates: 1" in fl_org("invite", "--predecessor", who.hex()[:8], "-o", file, answer="y\n").output
    key = SigningKey.generate()
    stage.submit("enrol", pb.Enrolments(enrolments=[stage.enrolment(key, armour.load(file, Invite))]))

    assert fl_org("erase", who.hex(), answer="n\n").exit_code == 1 and not stage.state.requests.all()
    said = fl_org("erase", who.hex(), answer="y\n").output
    (request,) = stage.state.requests.all()
    assert request.id.hex() in said and (request.participant, request.also_covers) == (id_of(key), [who])
    assert fl_org("erase", who.hex(), answer="y\n").exit_code == 2


@pytest.mark.parametrize("partial", [False, True])
def test_a_leaver_that_comes_back_under_a_new_pseudonym_cannot_dispute_its_erasure_alone(tmp_path, partial):
    with staged(tmp_path, rounds=2) as stage:
        leaver, *_ = stage.enrol(3)
        request = MarkedRequest(stage, leaver, partial=partial)
        succeed(stage, leaver)
        stage.serve()
        request.test(present=True)
        found = answer(stage, request.id)
    assert (found.verdict, found.adverse) == ("EXCLUDED BY LINEAGE", ("mark_present",))
