"""Rounds with sites that are slow or diverge, and a store that loses bits."""

import math

import pytest
from support.commands import federation, wait_until
from support.stage import id_of, staged

from chaincode.state import statement_of
from fl_core.messages.generated import records_pb2 as pb
from gateway.core import patience
from gateway.federation.folder import Home

SLOW_STEP = """
import time
import torch.nn.functional as F

def step(model, inputs, labels):
    time.sleep(4)
    return F.cross_entropy(model(inputs), labels)
"""


@pytest.fixture
def stage(tmp_path):
    with staged(tmp_path, rounds=20, round_seconds=60) as stage:
        stage.enrol(3)
        stage.gateway.pauses = True
        yield stage


def next_function(stage):
    step = stage.gateway.next_step(set())
    return step and step.function


def play(stage, *figures):
    stage.open()
    signed = [
        stage.statement(key, loss_milli=round(1000 * loss), accuracy_ppm=10_000 * percent)
        for key, (loss, percent) in zip(stage.keys, figures, strict=True)
    ]
    stage.record(*signed, seal=True)
    stage.close_round()


def test_a_round_waits_for_a_training_site_until_it_falls_silent_or_the_bound(stage, monkeypatch):
    *quick, slow = stage.keys
    number = stage.open().number
    stage.record(*map(stage.statement, quick))
    stage.ahead_ms += 61_000
    assert next_function(stage) == "record"
    stage.gateway.patience.hear(id_of(slow), number)
    assert next_function(stage) is None and not stage.gateway.seals(0)
    with monkeypatch.context() as later:
        later.setattr(patience, "_SILENCE_S", 0)
        assert next_function(stage) == "record"
    stage.ahead_ms += 100 * 60_000
    assert next_function(stage) == "record"


def test_a_real_site_whose_turn_outlasts_the_deadline_is_in_the_round(tmp_path):
    (tmp_path / "slow.py").write_text(SLOW_STEP)
    (tmp_path / "data.csv").write_text("age,label\n1,0\n2,1\n")
    settings = "columns: [age]\nclasses: 2\nrounds: 1\nmin_participants: 2\nmin_updates: 1\nround_seconds: 2\n"
    with federation(tmp_path, "embedded", settings) as running:
        running.join("quick", "--data", "data.csv")
        running.wait_for("quick", "participant")
        running.join("slow", "--data", "data.csv", "--step", "slow.py:step")
        running.wait_for("slow", "round 1: ")
        assert "included, proof verified" in running.log("slow")
        wait_until(lambda: running.json("fl-gateway", "status")["trained"] == 1)


def test_training_pauses_when_most_sites_diverge_until_it_is_resumed_or_rolled_back(stage):
    good, bad = (0.4, 85), (2.3, 10)
    for figures in [(good, good, good), (good, bad, good), (bad, good, good), (bad, bad, good)]:
        play(stage, *figures)
        assert next_function(stage) == "open"
    play(stage, bad, bad, bad)
    assert next_function(stage) is None and "`fl-org rollback --to-round 2`" in stage.gateway.paused

    Home(stage.folder).accept_through(5)
    assert next_function(stage) == "open"
    Home(stage.folder).accept_through(0)
    for organisation in stage.consortium.organisations:
        stage.submit("rollback", pb.Rollback(to_round=2), organisation, "admin")
    assert next_function(stage) == "open" and not stage.gateway.paused


def test_training_pauses_when_rounds_keep_failing_but_erasures_go_on(stage):
    stage.play()
    for _ in range(3):
        assert next_function(stage) == "open"
        stage.play([math.nan] * 3)
    assert next_function(stage) is None and "no usable update" in stage.gateway.paused
    stage.ask_erasure(stage.keys[0])
    assert next_function(stage) == "unlearn"


def spoil(stage, number):
    path = stage.folder / "store" / stage.state.rounds[number].model.hex()
    path.chmod(0o600)
    contents = path.read_bytes()
    path.write_bytes(contents[:-1] + bytes([contents[-1] ^ 1]))
    return stage.state.rounds[number].model


def test_a_damaged_model_is_computed_again_or_named(stage):
    store, repairs = stage.gateway.store, stage.gateway.repairs
    for _ in range(3):
        stage.play()
    store.delete(stage.state.rounds[2].model)
    repairs.suspect(model := spoil(stage, 3))
    repairs.attend()
    assert store.read(model) and store.has(stage.state.rounds[2].model) and not repairs.trouble

    store.delete(statement_of(stage.state.updates.all(1)[0]).update)
    repairs.suspect(model := spoil(stage, 1))
    repairs.attend()
    assert f"file {model.hex()}, the model of round 1" in repairs.trouble


def test_the_model_that_an_erasure_goes_back_to_is_mended_but_no_retired_one(stage):
    stage.play()
    (late,) = stage.enrol(1)[-1:]
    retired = stage.play().model
    clean = spoil(stage, 1)
    stage.ask_erasure(late)
    for function in ("unlearn", "record_deletion"):
        assert next_function(stage) == function
        stage.gateway.take(stage.gateway.next_step(set()))
    assert stage.gateway.store.read(clean)
    stage.gateway.repairs.suspect(retired)
    stage.gateway.repairs.attend()
    assert not stage.gateway.store.has(retired) and not stage.gateway.repairs.trouble
