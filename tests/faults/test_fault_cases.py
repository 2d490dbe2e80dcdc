"""Single faults at exact moments, which the seeded suite meets only by chance or cannot make."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from unittest.mock import Mock

import grpc
import pytest
from support import fabric, slow_chaincode
from support.auditing import audit
from support.commands import wait_until
from support.gateways import founded
from support.simulated import simulated
from support.stage import id_of, staged

from chaincode.state import statement_of
from fl_core.base.errors import BadInput, Unavailable
from fl_core.ledger.contract_api import NotReady, Refused
from fl_core.ledger.fabric.client import EndorseError, FabricLedger
from fl_core.ledger.protocol.blocks import flags_of
from fl_core.ledger.protocol.proposal import propose
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import decode, encode
from fl_core.store.api import DraftWriter
from fl_nodes.commands import start
from fl_nodes.journal import NodeFolder
from fl_nodes.participant import Participant
from gateway.core import planner
from network import lifecycle
from network.runtime.processes import Processes

LATE_BLOCKS = """
import time
from fl_core.ledger.embedded import EmbeddedLedger
def blocks(self, start, *, follow=False, real=EmbeddedLedger.blocks):
    for block in real(self, start, follow=follow):
        time.sleep(0.5 * follow)
        yield block
EmbeddedLedger.blocks = blocks
"""
LOST_NOTICE = """
from fl_core.base.errors import Unavailable
def submit(self, function, argument, real=EmbeddedLedger.submit):
    commit = real(self, function, argument)
    if function == "record":
        raise Unavailable("not seen to commit")
    return commit
EmbeddedLedger.submit = submit
"""
ALONE = {"input_shape": [2], "min_participants": 1, "quorum": 1}


def test_an_update_sent_again_after_a_lost_notice_keeps_its_file_and_gets_its_receipt(tmp_path):
    with founded(tmp_path, **ALONE) as gateway:
        gateway.start(before=LATE_BLOCKS + LOST_NOTICE)
        site = gateway.join()
        signed, contents = site.update(site.round())
        wait_until(lambda: gateway.status()["last_round"])
        with pytest.raises(Unavailable, match="not seen to commit"):
            site.link.upload(signed, contents)
        assert site.link.upload(signed, contents).signature
        assert decode(pb.Statement, signed.body).update.hex() in gateway.files()
        site.round(2)
    audit("verify", "--all", "--dir", tmp_path)


def test_a_node_is_not_shown_a_round_that_the_gateway_would_turn_it_away_from(tmp_path):
    with founded(tmp_path, **ALONE) as gateway:
        gateway.start(before=LATE_BLOCKS)
        site = gateway.join()
        site.link.upload(*site.update(site.round()))
        assert site.link.download(site.round(2).base_model, 1 << 20)


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_gateway_killed_after_the_last_update_closes_the_round_once(tmp_path, moment):
    dying = f"""
import os
from fl_core.store.api import DraftWriter
def commit(self, expected=None, real=DraftWriter.commit):
    digest = real(self, expected) if expected or {moment == "after"} else None
    return digest if expected else os.kill(os.getpid(), 9)
DraftWriter.commit = commit
"""
    with founded(tmp_path, rounds=1, **ALONE) as gateway:
        gateway.start(before=dying)
        site, files = gateway.join(), gateway.files()
        signed, contents = site.update(site.round())
        with suppress(Unavailable):
            site.link.upload(signed, contents)
        assert gateway.process.wait(60) == -9
        gateway.start()
        wait_until(lambda: gateway.status()["trained"])
        assert gateway.status()["last_round"] == 1
        assert gateway.files() - files == {gateway.status()["model"], decode(pb.Statement, signed.body).update.hex()}
    audit("verify", "--all", "--dir", tmp_path)


@pytest.mark.parametrize("recorded", [False, True])
def test_a_node_restarted_in_the_middle_of_a_round_counts_once(tmp_path, monkeypatch, recorded):
    with simulated(tmp_path, count=2, size=50, rounds=1, min_participants=2) as run:
        run.step()
        first, upload = run.nodes[0], run.link.upload

        def killed(*update):
            if recorded:
                upload(*update)
            raise KeyboardInterrupt

        with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
            patched.setattr(run.link, "upload", killed)
            first.step()
        run.nodes[0] = Participant(first.member, lambda: run.learners[0], run.said[0].append, run.clock)
        run.run()
        update = run.state.updates.get(1, first.member.id)
        assert run.state.rounds[1].used == 2 and first.member.folder.turn(1).digest == statement_of(update).update
        assert "included, proof verified" in run.said[0][0]


def test_a_running_node_keeps_sending_its_request_until_it_is_recorded(tmp_path, monkeypatch):
    with simulated(tmp_path, count=2, size=50, rounds=1, min_participants=2) as run:
        run.leave(0, now=True)
        leaver, outcomes = run.nodes[0], [run.link.file, None]

        def file(filing):
            if not (send := outcomes.pop()):
                raise Unavailable("the gateway is away")
            send(filing)

        monkeypatch.setattr(run.link, "file", file)
        start.run(leaver, print, lambda: start._is_out(leaver))
        assert run.request_of(0)


def test_a_restarted_node_waits_for_a_leave_that_stood_in_for_it_but_not_for_another_node(tmp_path):
    leave, said = NodeFolder(tmp_path), []
    leave.running.acquire()
    with start.holding_locks(NodeFolder(tmp_path), lambda line: (said.append(line), leave.running.release())):
        assert "waiting for it" in said[0]
        with pytest.raises(BadInput, match="already running"), start.holding_locks(NodeFolder(tmp_path), pytest.fail):
            pass


def test_a_model_that_is_still_being_written_does_not_outlast_the_erasure(tmp_path, monkeypatch):
    with staged(tmp_path, rounds=1) as stage:
        keys, writing, written, go_on = stage.enrol(2), *(threading.Event() for _ in range(3))
        stage.open()
        stage.record(*map(stage.statement, keys), seal=True)

        def slow_commit(self, expected=None, real=DraftWriter.commit):
            writing.set()
            go_on.wait(60)
            digest = real(self, expected)
            written.set()
            return digest

        with monkeypatch.context() as patched:
            patched.setattr(DraftWriter, "commit", slow_commit)
            with pytest.raises(NotReady):
                stage.submit("close", pb.Closing(round=1))
            assert writing.wait(60)
        stage.ask_erasure(keys[0])
        stage.gateway.take(stage.gateway.next_step(set()))
        deletion = stage.gateway.next_step(set())
        try:
            with pytest.raises(NotReady):
                stage.gateway.take(deletion)
        finally:
            go_on.set()
        assert written.wait(60)
        with pytest.raises(Refused, match="still in the store"):
            stage.submit(deletion.function, deletion.argument)
        stage.serve()
        assert all(map(stage.state.files.get, stage.gateway.store.digests()))


def test_no_deletion_is_recorded_while_the_leavers_upload_is_still_ending(tmp_path):
    with staged(tmp_path) as stage:
        leaver, _ = stage.enrol(2)
        stage.open()
        statement = decode(pb.Statement, stage.statement(leaver).body)
        with stage.gateway.pending.admitted(statement):
            stage.ask_erasure(leaver)
            stage.gateway.take(stage.gateway.next_step(set()))
            with pytest.raises(Unavailable, match="upload"):
                stage.gateway.take(stage.gateway.next_step(set()))
        stage.gateway.take(stage.gateway.next_step(set()))
        assert not stage.gateway.store.has(statement.update)


def test_no_round_opens_before_a_deletion_which_would_take_its_unconfirmed_updates_for_strays(tmp_path):
    with staged(tmp_path, unlearning="subtract", rounds=2) as stage:
        leaver, _ = stage.enrol(2)
        stage.play()
        stage.ask_erasure(leaver)
        while (step := stage.gateway.next_step(set())).function != "record_deletion":
            with suppress(NotReady):
                stage.gateway.take(step)
        assert not stage.state.head.round_open


def test_a_participant_who_has_left_cannot_have_a_late_round_redrawn_by_staying_online(tmp_path):
    with staged(tmp_path, rounds=1) as stage:
        leaver, stayer, _ = stage.enrol(3)
        stage.ask_erasure(leaver)
        stage.serve()
        stage.ask_erasure(stayer, partial=True)
        while step := stage.gateway.next_step(set()):
            stage.gateway.take(step)
        assert (
            planner.round_step(stage.state, stage.state.open_round.deadline_ms, {id_of(leaver), id_of(stayer)}) is None
        )


@pytest.mark.fabric
def test_two_updates_in_one_block_are_both_valid(tmp_path):
    with staged(tmp_path / "federation", "fabric", rounds=1) as stage:
        keys, identity = stage.enrol(40), stage.consortium.identity("Operator", "gateway")
        stage.open()
        recordings = [encode(pb.Recording(statements=[stage.statement(key)])) for key in keys]
        envelopes = [fabric.endorsed(stage.consortium, identity, propose(identity, "record", r)) for r in recordings]
        height = len(stage.blocks())
        with ThreadPoolExecutor(len(keys)) as pool:
            list(pool.map(lambda envelope: fabric.broadcast(stage.consortium, envelope), envelopes))
        wait_until(lambda: sum(len(block.data.data) for block in stage.blocks()[height:]) == len(keys))
        flags = [flags_of(block) for block in stage.blocks()[height:]]
        assert len(flags) < len(keys) and not any(map(any, flags))
        stage.record(seal=True)
        assert stage.close_round().used == len(keys)


@pytest.mark.fabric
def test_an_aggregation_that_outlasts_fabrics_execute_timeout_closes_its_round(tmp_path):
    with lifecycle.fabric_up(tmp_path / "federation", (sys.executable, "-P", slow_chaincode.__file__)):
        pass
    with staged(tmp_path / "federation", "fabric", rounds=1) as stage:
        keys = stage.enrol(2)
        stage.open()
        stage.record(*map(stage.statement, keys), seal=True)
        with pytest.raises(NotReady):
            stage.submit("close", pb.Closing(round=1))
        stage.enrol(1)  # the ledger is not held up
        round_ = stage.close_round()
        assert round_.used == 2 and round_.ended_ms - round_.opened_ms > 30_000
        audit("verify", "--all", "--dir", stage.folder)


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    with fabric.toy_network(tmp_path_factory.mktemp("toy")) as consortium:
        yield consortium


@pytest.mark.fabric
def test_a_refusal_by_a_peer_that_is_behind_is_not_final(toy):
    identity, folder = toy.identity("Operator", "gateway"), toy.folder
    with closing(FabricLedger(toy, identity, patience=0.5)) as ledger:
        height = len(list(ledger.blocks(0)))
        envelope = fabric.endorsed(toy, identity, propose(identity, "run", fabric.script(["put", "a", "1"])))
        fabric.kill(folder, "peer-Partner")
        fabric.broadcast(toy, envelope)
        next(ledger.blocks(height, follow=True))
        orderer = Processes(folder).find("orderer-Ordering")
        orderer.suspend()
        with ThreadPoolExecutor(1) as pool:
            pool.submit(fabric.resume, folder)
            try:
                wait_until(lambda: "not here" in str(failure_of(ledger)))
                assert isinstance(failure_of(ledger), EndorseError)
            finally:
                orderer.resume()
        wait_until(lambda: isinstance(failure_of(ledger), Refused))


def failure_of(ledger):
    with pytest.raises((Refused, EndorseError)) as raised:
        fabric.run(ledger, ["at", "Partner", ["refuse", "not here"]])
    return raised.value


@pytest.mark.fabric
def test_a_transaction_goes_to_the_orderer_itself_while_the_peer_has_yet_to_dial_it_again(toy):
    class NotDialled(grpc.RpcError):
        code, details, trailing_metadata = (lambda _: grpc.StatusCode.UNAVAILABLE), (lambda _: ""), (lambda _: ())

    with closing(FabricLedger(toy, toy.identity("Operator", "gateway"), commit_patience=20)) as ledger:
        ledger._own.gateway.Submit = Mock(side_effect=NotDialled)
        assert [fabric.run(ledger, ["increment", "direct"]) for _ in range(2)] == [[1], [2]]
