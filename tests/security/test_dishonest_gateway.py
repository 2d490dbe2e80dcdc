"""Whatever a gateway does to updates or models, it is refused, or a node or the audit says so."""

import hashlib
import os

import numpy as np
import pytest
from support import forgery
from support.auditing import audit, failure
from support.simulated import simulated

from chaincode.state import statement_of
from fl_core.base.errors import Failed, Unavailable
from fl_core.ledger.contract_api import Refused
from fl_core.messages.generated import node_pb2 as api
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import SigningKey, decode, encode, sign
from fl_core.tensors import tensor_file
from fl_nodes.commands.start import finish_leaving
from fl_nodes.inclusion import verify_round


@pytest.fixture
def run(tmp_path):
    with simulated(tmp_path, size=64, rounds=1) as simulation:
        yield simulation


def other_weights(run):
    layout = run.loaded_model.layout
    return tensor_file.encode({each.name: np.ones(each.shape, np.float32) for each in layout}, os.urandom(32))


def until_sealed(run):
    run.run(lambda: run.state.head.round_open and run.state.open_round.status == pb.Round.SEALED)


def test_a_dropped_update_is_reported_by_its_node(run, monkeypatch):
    victim, honest = run.nodes[0].member, run.link.upload

    def upload(signed, contents):
        statement = decode(pb.Statement, signed.body)
        return run.gateway.receipt(statement) if statement.participant == victim.id else honest(signed, contents)

    monkeypatch.setattr(run.link, "upload", upload)
    run.run()
    with pytest.raises(Refused, match="too few"):
        run.gateway.submit("record", pb.Recording(seal=True))
    run.ahead_ms = 301_000
    run.run()

    assert "NOT INCLUDED: the gateway signed a receipt but never recorded it" in run.said[0][0]
    found = verify_round(victim, 1)
    assert not found.included and "non-membership verified" in found.text
    assert "not met, so the round waited" in audit("verify", "--round", 1, "--dir", run.folder)


def test_a_swapped_file_is_refused_by_the_endorsers(run):
    until_sealed(run)
    digest = statement_of(run.state.updates.all(1)[0]).update
    (run.folder / "store" / digest.hex()).write_bytes(other_weights(run))
    with pytest.raises(Refused, match="do not match that digest"):
        run.run()
    assert run.state.head.model_round == 0


def test_a_file_swapped_afterwards_is_caught_by_the_audit(run):
    run.run()
    digest = statement_of(run.state.updates.all(1)[0]).update
    (run.folder / "store" / digest.hex()).write_bytes(other_weights(run))
    check, detail = failure(audit("verify", "--round", 1, "--dir", run.folder, "--json", status=1))
    assert check == "files" and digest.hex() in detail


def test_a_forged_statement_is_refused_by_the_contract(run, monkeypatch):
    seen = []

    def keep(signed, contents):
        seen.append(signed)
        raise Refused("not now")

    monkeypatch.setattr(run.link, "upload", keep)
    run.run()
    statement = decode(pb.Statement, seen[0].body)
    statement.update = run.gateway.store.put(other_weights(run))
    for forged in (
        pb.Signed(body=encode(statement), signature=seen[0].signature),
        sign(run.gateway.key, statement),
        sign(SigningKey.generate(), statement),
    ):
        with pytest.raises(Refused, match="signature"):
            run.gateway.submit("record", pb.Recording(statements=[forged]))


def test_another_model_published_with_the_operators_endorsement_alone_is_disbelieved(run, monkeypatch):
    run.run()
    other, honest = hashlib.sha256(other_weights(run)).digest(), run.link.read

    def publish(action):
        view = pb.View.FromString(action.response.payload)
        view.rounds[-1].model = other
        action.response.payload = encode(view)

    def read(ask):
        envelope = forgery.reendorsed(honest(ask).envelope, [run.consortium.identity("Operator", "peer")], publish)
        return api.Endorsed(envelope=envelope.SerializeToString())

    monkeypatch.setattr(run.link, "read", read)
    with pytest.raises(Failed, match="not endorsed by a peer of Partner"):
        run.nodes[0].member.read()


def test_another_model_stored_under_the_rounds_digest_is_caught_by_the_audit(run):
    run.run()
    (run.folder / "store" / run.state.model.hex()).write_bytes(other_weights(run))
    assert failure(audit("verify", "--round", 1, "--dir", run.folder, "--json", status=1))[0] == "files"


def test_a_node_that_is_shown_a_different_model_does_not_train_on_it(run, monkeypatch):
    monkeypatch.setattr(run.link, "download", lambda digest, size: other_weights(run))
    with pytest.raises(Unavailable, match="something other than the base model of round 1"):
        run.run()
    assert not run.state.updates.all(1)


def test_an_old_answer_is_not_taken_for_a_new_one(run, monkeypatch):
    member = run.nodes[0].member
    stale = run.link.read(member.ask())
    monkeypatch.setattr(run.link, "read", lambda ask: stale)
    with pytest.raises(Failed, match="earlier question"):
        member.read()


def test_a_request_that_is_accepted_and_not_recorded_is_noticed(run, monkeypatch):
    run.run()
    monkeypatch.setattr(run.link, "file", lambda filing: None)
    run.leave(0, now=True)
    with pytest.raises(Unavailable, match="did not record it"):
        finish_leaving(run.nodes[0])
