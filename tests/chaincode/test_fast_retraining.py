"""Rapid retraining and FedEraser in the contract, on a model whose every weight shows what went into it."""

import os
import random
from contextlib import closing, suppress

import numpy as np
import pytest
from support.auditing import audit, statuses
from support.stage import DAY_MS, Stage, id_of, staged

from chaincode.erasure import lineage
from chaincode.erasure.verdict import verdict_on
from chaincode.federation_yaml import Settings
from chaincode.rounds.close import job_of
from chaincode.rounds.jobs import files_of
from chaincode.state import statement_of
from chaincode.verdict_text import verdict_name
from fl_core.ledger.contract_api import NotReady, Refused
from fl_core.messages.generated import records_pb2 as pb
from fl_core.tensors import tensor_file
from fl_core.tensors.definition import layout_in

LEDGERS = ["embedded", pytest.param("fabric", marks=pytest.mark.fabric)]
CALIBRATE, RAPID, RETRAIN = pb.Round.CALIBRATE, pb.Round.RAPID_RETRAIN, pb.Round.RETRAIN


def verdict(stage, request):
    return verdict_name(verdict_on(stage.state, stage.state.requests[request], stage.clock()))


def line(stage):
    return lineage.line(stage.state, stage.state.head.model_round)[1:]


def tasks(stage):
    return [round_.purpose for round_ in line(stage)]


def standing(stage, request):
    return lineage.classify(line(stage), stage.state.requests[request])


def step(stage, online=()):
    with suppress(NotReady):
        stage.gateway.take(stage.gateway.next_step({id_of(key) for key in online}))


def leave(stage, key, **fields):
    """As far as the start of the unlearning."""
    request = stage.ask_erasure(key, **fields)
    step(stage)
    return request


def train(stage, rounds, values):
    keys = stage.enrol(len(values))
    for _ in range(rounds):
        stage.play(values)
    return keys


def amend(stage, **changes):
    rules = pb.Rules(**{field.name: value for field, value in stage.state.federation.rules.ListFields()} | changes)
    for organisation in stage.state.federation.charter.organisations:
        stage.submit("amend", rules, organisation.name, "admin")


def assert_sound(folder):
    """The exit status would not tell, since an approximate method without a watermark is inconclusive."""
    checks = audit("verify", "--all", "--dir", folder, "--json", status=None)["checks"]
    assert {check["status"] for check in checks} <= {"passed", "attested"}


def erased_but_stored(stage):
    state = stage.state
    return [d for d in stage.gateway.store.digests() if lineage.erased_under(state, state.files[d])]


@pytest.mark.parametrize("ledger", LEDGERS)
def test_federaser_replays_the_others_lengths_and_then_deletes_them(tmp_path, ledger):
    with staged(tmp_path, ledger, rounds=3, unlearning="federaser") as stage:
        *_, leaver = train(stage, 3, [2.0, -4.0, 100.0])
        request = leave(stage, leaver)
        first = stage.play([0.01, 50.0])
        assert (first.purpose, first.stands_for, first.stored_in) == (CALIBRATE, 2, [1, 1])
        assert stage.moved() == pytest.approx(3.0, abs=1e-4)
        checked = audit("verify", "--round", first.number, "--dir", tmp_path, "--json")
        assert set(statuses(checked).values()) == {"passed"} and verdict(stage, request) == "PENDING"

        stage.serve()
        assert tasks(stage) == [CALIBRATE] * 2 and stage.moved() == pytest.approx(6.0, abs=1e-4)
        assert verdict(stage, request) == "INCONCLUSIVE" and standing(stage, request) == pb.CORRECTED
        assert len(stage.gateway.store.digests()) == 2 + 2 * 3  # the founding's two, and two rounds' files
        assert "attested, erased under" in audit("verify", "--round", first.number, "--dir", tmp_path)
        audit("verify", "--request", request.hex(), "--dir", tmp_path, status=3)
        found = audit("lineage", "--dir", tmp_path, "--json")
        assert [each["lengths_from"] for each in found["line"]] == [[], [1], [3]]
        assert found["requests"] == [{"request": request.hex(), "lineage": "corrected", "covered_rounds": [1, 2, 3]}]


@pytest.mark.parametrize("ledger", LEDGERS)
def test_rapid_retraining_takes_half_the_rounds_and_names_only_clean_snapshots(tmp_path, ledger):
    with staged(tmp_path, ledger, rounds=6, unlearning="rapid_retrain") as stage:
        train(stage, 1, [1.0, 1.0])
        (leaver,) = stage.enrol(1)
        stage.serve()
        request = stage.ask_erasure(leaver)
        stage.serve()
        assert tasks(stage) == [pb.Round.TRAIN, RAPID, RAPID, RAPID] and stage.state.head.depth == 6
        models = [stage.state.rounds[0].model, *(round_.model for round_ in line(stage))]
        assert [round_.snapshots for round_ in line(stage)[1:]] == [models[:1], models[1::-1], models[2:0:-1]]
        assert verdict(stage, request) == "EXCLUDED BY LINEAGE" and not erased_but_stored(stage)
        assert "rapid retraining" in audit("verify", "--request", request.hex(), "--dir", tmp_path)


def test_a_model_that_a_correction_retired_is_no_snapshot(tmp_path):
    with staged(tmp_path, rounds=4, unlearning="subtract") as stage:
        first, *_ = train(stage, 2, [1.0] * 3)
        leave(stage, first)
        stage.close_round()
        (second,) = stage.enrol(1)
        stage.serve()
        amend(stage, unlearning=pb.RAPID_RETRAIN)
        leave(stage, second)
        opened = stage.open()
        assert (opened.purpose, opened.base_round, opened.snapshots) == (RAPID, 3, [])


def test_each_tensor_gets_its_own_length_and_keeps_its_new_direction(tmp_path):
    generator = np.random.default_rng(0)
    with staged(tmp_path, rounds=1, unlearning="federaser") as stage:
        layout = layout_in(stage.gateway.definition)
        old, new = (
            {each.name: generator.normal(0, generator.uniform(0.1, 9), each.shape).astype("f") for each in layout}
            for _ in range(2)
        )
        new["head.bias"][:] = 0
        stays, leaver = stage.enrol(2)
        stage.open()
        stage.record(stage.statement(stays, contents=tensor_file.encode(old, os.urandom(32))), stage.statement(leaver))
        stage.record(seal=True)
        stage.close_round()
        leave(stage, leaver)
        base = stage.open().base_model
        stage.record(stage.statement(stays, contents=tensor_file.encode(new, os.urandom(32))), seal=True)
        before, after = (
            tensor_file.decode(stage.gateway.store.read(digest), layout).tensors
            for digest in (base, stage.close_round().model)
        )
    for name in old:
        wanted = new[name] * np.linalg.norm(old[name]) / (np.linalg.norm(new[name]) or 1)
        np.testing.assert_allclose(after[name] - before[name], wanted, rtol=1e-4, atol=1e-5)


def test_a_stored_update_counts_as_it_was_clipped_and_a_bad_new_one_is_left_out(tmp_path):
    with staged(tmp_path, rounds=1, unlearning="federaser", clip_norm=1.0) as stage:
        *_, leaver = train(stage, 1, [50.0] * 3)
        clipped = stage.moved()
        amend(stage, robustness=None)
        leave(stage, leaver)
        replayed = stage.play([7.0, np.nan])
        assert [entry.reason for entry in replayed.left_out] == [pb.LeftOut.NOT_FINITE]
        assert stage.moved() == pytest.approx(clipped, rel=1e-3)
        assert_sound(tmp_path)


def test_a_request_in_the_middle_of_a_replay_starts_it_again_from_the_same_files(tmp_path):
    with staged(tmp_path, rounds=4, unlearning="federaser") as stage:
        keys = train(stage, 4, [2.0, 2.0, 30.0, 90.0])
        first = leave(stage, keys[3])
        stage.play()
        stage.open()
        stage.record(stage.statement(keys[2]))
        second = stage.ask_erasure(keys[2])
        stage.serve()
        assert tasks(stage) == [CALIBRATE] * 2 and stage.moved() == pytest.approx(4.0, abs=1e-4)
        assert {verdict(stage, first), verdict(stage, second)} == {"INCONCLUSIVE"}
        assert len(stage.gateway.store.digests()) == 2 + 2 * 3
        assert_sound(tmp_path)


def test_calibrations_whose_lengths_are_deleted_are_retrained_for_the_next_leaver(tmp_path):
    with staged(tmp_path, rounds=2, unlearning="federaser") as stage:
        keys = train(stage, 2, [2.0, 2.0, 30.0, 90.0])
        requests = []
        for key in keys[:1:-1]:
            requests.append(stage.ask_erasure(key))
            stage.serve()
        assert tasks(stage) == [RETRAIN] * 2 and stage.moved() == pytest.approx(2.0, abs=1e-4)
        assert [verdict(stage, request) for request in requests] == ["INCONCLUSIVE", "EXCLUDED BY LINEAGE"]
        assert_sound(tmp_path)


@pytest.mark.parametrize(
    ("method", "found"), [(pb.FEDERASER, pb.CORRECTED), (pb.RAPID_RETRAIN, pb.CLEAN), (pb.SUBTRACT, pb.CLEAN)]
)
def test_a_site_that_shaped_the_lengths_but_missed_the_replay_is_still_owed(tmp_path, method, found):
    with staged(tmp_path, rounds=4, unlearning="federaser") as stage:
        *present, absent, leaver = train(stage, 4, [1.0] * 4)
        leave(stage, leaver)
        for _ in range(2):
            stage.open()
            stage.ahead_ms += 301_000
            stage.record(*map(stage.statement, present), seal=True)
            stage.close_round()
        stage.serve()
        amend(stage, unlearning=method)
        request = stage.ask_erasure(absent)
        assert standing(stage, request) == pb.CORRECTED
        stage.serve()
        assert standing(stage, request) == found and not erased_but_stored(stage)
        assert (CALIBRATE in tasks(stage)) == (found == pb.CORRECTED)


def test_a_calibrated_update_cannot_be_subtracted(tmp_path):
    with staged(tmp_path, rounds=2, unlearning="federaser") as stage:
        keys = train(stage, 2, [1.0] * 4)
        stage.ask_erasure(keys[0])
        stage.serve()
        amend(stage, unlearning=pb.SUBTRACT)
        with pytest.raises(Refused, match="has to be retrained"):
            stage.submit("unlearn", pb.Unlearn(requests=[stage.ask_erasure(keys[1])], method=pb.SUBTRACT))


def test_only_sites_with_an_uncovered_stored_update_calibrate(tmp_path):
    with staged(tmp_path, rounds=2, unlearning="federaser") as stage:
        *others, revoked, partial = train(stage, 2, [2.0, 2.0, 40.0, 90.0])
        stage.enrol(1)
        for organisation in stage.state.federation.charter.organisations:
            stage.submit("revoke", pb.Revocation(participant=id_of(revoked)), organisation.name, "admin")
        request = stage.ask_erasure(partial, partial=True)
        stage.serve()
        assert [round_.selected for round_ in line(stage)] == [sorted(map(id_of, others))]
        assert verdict(stage, request) == "INCONCLUSIVE" and stage.moved() == pytest.approx(2.0, abs=1e-4)


def test_other_sites_retrain_a_round_whose_own_are_offline(tmp_path):
    with staged(tmp_path, rounds=1, unlearning="federaser") as stage:
        *_, leaver = train(stage, 1, [1.0] * 3)
        newcomers = stage.enrol(2)
        request = leave(stage, leaver)
        assert stage.open().purpose == CALIBRATE
        stage.ahead_ms += 301_000
        step(stage, online=newcomers)
        stage.serve()
        assert tasks(stage) == [RETRAIN] and verdict(stage, request) == "EXCLUDED BY LINEAGE"
        assert not erased_but_stored(stage)


def test_a_replay_that_would_miss_the_deadline_is_given_up_for_the_deletion(tmp_path):
    with staged(tmp_path, rounds=4, unlearning="federaser") as stage:
        *_, leaver = train(stage, 4, [1.0] * 3)
        request = leave(stage, leaver)
        stage.play()
        stage.open()
        assert stage.gateway.next_step(set()) is None and erased_but_stored(stage)
        stage.ahead_ms += stage.state.requests[request].deadline_ms - stage.clock() - DAY_MS // 2
        step(stage)
        assert stage.state.requests[request].attempts[-1].deleted_ms and not erased_but_stored(stage)
        stage.serve()
        assert tasks(stage) == [CALIBRATE, RETRAIN, RETRAIN] and verdict(stage, request) == "INCONCLUSIVE"


def test_a_gateway_can_have_neither_the_clean_start_nor_a_later_model_judged(tmp_path):
    with staged(tmp_path, rounds=4, unlearning="federaser") as stage:
        *_, leaver = train(stage, 2, [1.0] * 3)
        which = pb.RequestId(request=leave(stage, leaver))
        with pytest.raises(Refused, match="still holds stored updates"):
            stage.submit("declare_done", which)
        output = stage.play()
        assert stage.play().purpose == pb.Round.TRAIN
        stage.serve()
        assert stage.state.requests[which.request].attempts[-1].model_round == output.number


def test_a_restarted_gateway_carries_on_with_the_replay(tmp_path):
    with staged(tmp_path, rounds=4, unlearning="federaser") as stage:
        keys = train(stage, 4, [2.0, 2.0, 90.0])
        request = leave(stage, keys[2])
        stage.play()
    with closing(Stage(tmp_path, rounds=4, unlearning="federaser")) as stage:
        stage.keys = keys
        stage.serve()
        assert stage.moved() == pytest.approx(4.0, abs=1e-4) and verdict(stage, request) == "INCONCLUSIVE"


def test_federaser_needs_the_mean():
    with pytest.raises(ValueError, match="federaser needs `aggregation: fedavg`"):
        Settings(unlearning="federaser", aggregation="median")


def test_updates_kept_by_a_correction_go_with_the_request_that_drops_their_rounds(tmp_path):
    with staged(tmp_path, rounds=2, unlearning="subtract") as stage:
        first, *_ = train(stage, 1, [1.0] * 3)
        (second,) = stage.enrol(1)
        stage.play()
        stage.ask_erasure(first)
        stage.serve()
        amend(stage, unlearning=pb.RETRAIN)
        stage.ask_erasure(second)
        stage.serve()
        assert not erased_but_stored(stage)
        assert_sound(tmp_path)


def made_from(records, model):
    """Every file behind a model, from the jobs and statements alone."""
    found, waiting = set(), [model]
    while waiting:
        if (digest := waiting.pop()) not in found and (file := records.files[digest]).round:
            found.add(digest)
            round_ = records.rounds[file.round]
            waiting += [round_.base_model, *round_.snapshots]
            waiting += [] if file.participant else files_of(job_of(records, round_))
    return found


@pytest.mark.parametrize("seed", range(int(os.environ.get("HISTORIES", 4))))
def test_no_history_calls_a_model_clean_that_a_covered_file_reached(tmp_path, seed):
    chance = random.Random(seed)
    with staged(tmp_path, rounds=8, participants_per_round=3, unlearning="federaser") as stage:
        staying, requests = stage.enrol(9), []
        for _ in range(45):
            roll = chance.random()
            if roll < 0.15 and len(staying) > 2:
                key, partial = chance.choice(staying), chance.random() < 0.3
                requests.append(stage.ask_erasure(key, partial=partial))
                staying = [each for each in staying if partial or each is not key]
            elif roll < 0.2:
                amend(stage, unlearning=chance.choice([pb.FEDERASER, *pb.Unlearning.values()[1:]]))
            elif (due := stage.gateway.next_step(set())) and due.function != "open":
                step(stage)
            elif due or stage.state.open_round:
                stage.play()
        stage.serve()
        state = stage.state
        for request in (state.requests[which] for which in requests):
            covered = {statement_of(state.updates.get(n, request.participant)).update for n in request.rounds}
            for round_ in (each for each in state.rounds.all() if each.model):
                if lineage.classify(lineage.line(state, round_.number), request) == pb.CLEAN:
                    assert covered.isdisjoint(made_from(state, round_.model))
            judged = verdict_on(state, request, stage.clock())
            assert judged.kind in (pb.Verdict.EXCLUDED_BY_LINEAGE, pb.Verdict.INCONCLUSIVE)
            assert standing(stage, request.id) in (judged.lineage, pb.CLEAN)
        assert not erased_but_stored(stage) and not state.head.unfinished
        assert_sound(tmp_path)
