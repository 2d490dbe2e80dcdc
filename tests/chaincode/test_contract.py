"""One suite for the contract, on the embedded ledger and on real Fabric."""

import time
from contextlib import ExitStack

import numpy as np
import pytest
from support.auditing import audit, statuses
from support.stage import id_of, staged

from chaincode.crypto import accumulator
from chaincode.rounds import lifecycle
from chaincode.state import statement_of
from fl_core.ledger.contract_api import Refused
from fl_core.ledger.protocol.blocks import parse_transaction
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import SigningKey, encode
from fl_core.tensors import tensor_file
from gateway.federation.invites.sites import make_invites


@pytest.fixture(params=["embedded", pytest.param("fabric", marks=pytest.mark.fabric)])
def found(request, tmp_path):
    """Founds the federation. Whatever a test then does to it, its ledger must pass a full audit."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(staged(tmp_path / "federation", request.param, **settings))
        audit("verify", "--all", "--dir", tmp_path / "federation")


def refused(reason, act, *arguments, **options):
    with pytest.raises(Refused, match=reason):
        act(*arguments, **options)


def view(stage, key, **fields):
    ask = pb.Ask(nonce=bytes(16), participant=id_of(key), **fields)
    return pb.View.FromString(parse_transaction(stage.gateway.view([ask]).envelope).result).replies[0]


def test_the_model_is_the_mean_by_capped_weight_of_the_usable_updates(found):
    stage = found(max_examples=30)
    light, heavy, empty, broken = stage.enrol(4)
    stage.open()
    stage.record(stage.statement(light, 4.0, examples=10), stage.statement(heavy, 8.0, examples=10**12))
    stage.record(stage.statement(empty, 100.0, examples=0), stage.statement(broken, np.nan), seal=True)
    round_ = stage.close_round()

    assert stage.moved() == pytest.approx(7.0, abs=1e-4)
    assert sorted(entry.reason for entry in round_.left_out) == [pb.LeftOut.NO_EXAMPLES, pb.LeftOut.NOT_FINITE]
    for key, verify in ((light, accumulator.verify_member), (broken, accumulator.verify_absent)):
        reply = view(stage, key, round=1)
        verify(round_.accumulators[0], statement_of(reply.update).update, reply.witness)
    assert len(round_.accumulators[0] + view(stage, heavy, round=1).witness) == 96


def test_a_round_with_no_usable_update_makes_no_model(found):
    stage = found()
    stage.enrol(2)
    assert stage.play([np.inf, np.nan]).abandoned == pb.Round.NO_USABLE_UPDATE
    assert stage.play([1.0, 3.0]).base_round == 0


def test_an_invite_needs_two_organisations_and_works_once_and_in_time(found):
    stage, first, second = found(), SigningKey.generate(), SigningKey.generate()

    def enrol(key, invite):
        stage.submit("enrol", pb.Enrolments(enrolments=[stage.enrolment(key, invite)]))

    invite, lone, doubled, borrowed = make_invites(stage.consortium, 4, 1)
    del lone.approvals[1]
    doubled.approvals[1].CopyFrom(doubled.approvals[0])
    borrowed.approvals[1].CopyFrom(invite.approvals[1])
    refused("two organisations", enrol, first, lone)
    refused("two organisations", enrol, first, doubled)
    refused("different invite", enrol, first, borrowed)
    refused("expired", enrol, first, make_invites(stage.consortium, 1, -1)[0])
    enrol(first, invite)
    enrol(first, invite)  # as after a crash
    refused("has been used", enrol, second, invite)
    assert stage.state.head.enrolled == 1


def test_only_a_selected_participants_own_fresh_statement_is_recorded(found):
    stage = found(participants_per_round=2)
    keys = stage.enrol(5)
    earlier = stage.state.updates.all(stage.play().number)[0]
    round_ = stage.open()
    chosen, other = (next(k for k in keys if (id_of(k) in round_.selected) == wanted) for wanted in (True, False))
    assert len(round_.selected) == 2

    refused("not selected", stage.record, stage.statement(other))
    refused("no participant", stage.record, stage.statement(SigningKey.generate()))
    refused("signature", stage.record, stage.statement(chosen, signer=other))
    refused("another federation", stage.record, stage.statement(chosen, federation=bytes(32)))
    refused("not taking updates", stage.record, earlier.statement)
    refused("base model", stage.record, stage.statement(chosen, base_model=stage.state.rounds[0].model))
    refused("already on the ledger", stage.record, stage.statement(chosen, update=statement_of(earlier).update))
    refused("malformed", stage.record, stage.statement(chosen, commitment=b"Jane Doe, ward 4"))
    stage.record(stage.statement(chosen))
    refused("already has an update", stage.record, stage.statement(chosen))


def test_a_round_is_sealed_on_its_quorum_or_after_its_deadline(found):
    stage = found(quorum=3, min_updates=2, round_seconds=3)
    keys = stage.enrol(4)
    round_ = stage.open()
    stage.record(stage.statement(keys[0]))
    refused("not sealed", stage.submit, "close", pb.Closing(round=1))
    time.sleep(max(round_.deadline_ms - stage.clock(), 0) / 1000)
    refused("too few", stage.record, seal=True)
    stage.record(stage.statement(keys[1]))
    refused("enough updates", stage.submit, "abandon", pb.RoundNumber(round=1))
    stage.record(seal=True)
    assert stage.close_round().used == 2

    stage.open()
    stage.record(*map(stage.statement, keys[:3]), seal=True)
    refused("not taking updates", stage.record, stage.statement(keys[3]))
    assert stage.close_round().used == 3
    refused("not sealed", stage.submit, "close", pb.Closing(round=2))


def test_before_its_deadline_a_round_is_neither_cut_short_nor_redrawn(found):
    stage = found()
    keys = stage.enrol(3)
    stage.open()
    stage.record(*map(stage.statement, keys[:2]))
    refused("too few", stage.record, seal=True)
    refused("deadline", stage.submit, "abandon", pb.RoundNumber(round=1))
    refused("still open", stage.open)


def test_a_missing_or_swapped_file_holds_the_round_up_until_it_is_back(found):
    stage = found()
    first, second = stage.enrol(2)
    stage.open()
    contents = stage.update(3.0)
    stage.record(stage.statement(first, 1.0), stage.statement(second, contents=contents), seal=True)
    path = stage.folder / "store" / stage.gateway.store.put(contents).hex()
    path.unlink()
    refused("not in the store", stage.close_round)
    path.write_bytes(stage.update(1000.0))
    refused("do not match", stage.close_round)
    path.write_bytes(contents)
    assert stage.close_round().used == 2 and stage.moved() == pytest.approx(2.0, abs=1e-4)


def test_the_rules_change_only_when_every_organisation_agrees(found):
    stage = found(rounds=1)
    stage.enrol(2)
    stage.play()
    rules = pb.Rules.FromString(encode(stage.state.federation.rules))
    rules.rounds = 2
    stage.submit("amend", rules, "Operator", "admin")
    refused("only the admin", stage.submit, "amend", rules)
    refused("only the gateway", stage.submit, "open", pb.RoundNumber(round=2), "Partner", "auditor")
    refused("not due", stage.open)
    stage.submit("amend", rules, "Partner", "admin")
    assert stage.play().number == 2


def test_retraining_goes_back_to_the_newest_clean_model_and_deletes_the_rest(found):
    stage = found(rounds=3)
    stage.enrol(2)
    clean = stage.play()
    (leaver,) = stage.enrol(1)
    tainted = [stage.play([1.0, 1.0, 100.0]) for _ in range(2)]
    doomed = [r.model for r in tainted] + [digest for r in tainted for digest in lifecycle.members(stage.state, r)]
    request = stage.ask_erasure(leaver)
    assert view(stage, leaver, request=request).verdict.kind == pb.Verdict.PENDING
    stage.submit("unlearn", pb.Unlearn(requests=[request], method=pb.RETRAIN))
    refused("still in the store", stage.submit, "record_deletion", pb.RequestId(request=request))
    stage.serve()

    reply = view(stage, leaver, request=request)
    assert reply.verdict.kind == pb.Verdict.EXCLUDED_BY_LINEAGE
    assert [members.round for members in reply.line] == [1, 4, 5]
    assert stage.moved() == pytest.approx(3.0, abs=1e-4)
    assert not any(map(stage.gateway.store.has, doomed)) and stage.gateway.store.has(clean.model)
    erased = audit("verify", "--round", 2, "--dir", stage.folder)
    assert f"attested, erased under request {request.hex()}" in erased and "recomputed" not in erased


def test_marker_bytes_in_weights_and_names_are_nowhere_in_the_blocks(found):
    marker = b"MARKERxyz0123456"
    stage = found(name=marker.decode(), classes=[f"{marker.decode()}{n}" for n in range(2)], rounds=1)
    keys = stage.enrol(3)
    stage.open()
    planted = {e.name: np.resize(np.frombuffer(marker, "<f4"), e.shape) for e in stage.gateway.update_layout}
    files = [tensor_file.encode(planted, bytes([n]) * 32) for n in range(3)]
    stage.record(*(stage.statement(key, contents=file) for key, file in zip(keys, files, strict=True)), seal=True)
    assert marker in files[0] and stage.close_round().used == 3
    stage.ask_erasure(keys[0])
    stage.serve()

    raw = b"".join(block.SerializeToString() for block in stage.blocks())
    assert id_of(keys[0]) in raw
    assert marker[:8] not in raw and b"hidden.weight" not in raw


def test_a_round_of_5000_members(found):
    stage = found()
    keys = stage.enrol(5000)
    stage.open()
    statements = [stage.statement(key, float(index % 2)) for index, key in enumerate(keys)]
    for start in range(0, 5000, 1000):
        stage.record(*statements[start : start + 1000], seal=start == 4000)
    round_ = stage.close_round()

    assert round_.used == 5000 and stage.moved() == pytest.approx(0.5, abs=1e-4)
    reply = view(stage, keys[-1], round=1)
    digest = statement_of(reply.update).update
    value = accumulator.bucket_value(round_.accumulators, digest)
    accumulator.verify_member(value, digest, reply.witness)
    assert len(value + reply.witness) == 96
    assert statuses(audit("verify", "--round", 1, "--dir", stage.folder, "--json"))["accumulator"] == "passed"
