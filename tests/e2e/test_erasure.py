"""A leaver's watermark and verdict, through the real node, gateway and contract."""

import os
import sys
from contextlib import nullcontext

import numpy as np
import pytest
from support.auditing import audit
from support.simulated import simulated, sites

from fedwitness.audit.actions import recheck
from fedwitness.audit.evidence.repeated_test import repeat_test
from fl_core.base.errors import Failed, Unavailable
from fl_core.messages import armour
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import decode, sign
from fl_nodes.commands import verify_unlearning
from fl_nodes.training.learner import Learner
from fl_nodes.watermark import SeededProbes, messages
from fl_nodes.watermark.asking import Reply
from gateway.rpc.predictions import Predictions


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    # At this α an honest retraining is disputed by chance once in a million runs.
    with simulated(folder, rounds=6, alpha=1e-6) as run:
        run.run()
    return folder


@pytest.fixture(scope="module")
def requested(trained, tmp_path_factory):
    """Site 0 has marked the model and asked to be erased, and the gateway has yet to act."""
    folder = tmp_path_factory.mktemp("requested") / "federation"
    with simulated(folder, copy_of=trained) as run:
        run.leave(0)
        run.run(lambda: run.request_of(0) is not None, unlearn=False)
        run.nodes[0].attend()
    return folder


@pytest.fixture
def run(requested, tmp_path):
    with simulated(tmp_path / "federation", copy_of=requested) as simulation:
        yield simulation


def verdict(run, site=0):
    return run.verify_unlearning(site).answer.verdict


def answer_from(monkeypatch, run, weights):
    monkeypatch.setattr(Predictions, "weights", lambda self, model: weights)


def repeated(run):
    return repeat_test(run.state, lambda digests: nullcontext(run.gateway.store), run.request_of(0))


def probes_of(run):
    path = run.folder / "probes"
    armour.save(path, verify_unlearning.probe_file(verify_unlearning.signed_erasure(run.nodes[0].member.folder)))
    return path


def unsent_outcome(run):
    member, path = run.nodes[0].member, run.folder / "outcome"
    verify_unlearning.check(member, verify_unlearning.signed_erasure(member.folder), path)
    return path, decode(pb.Outcome, armour.load(path, pb.Filing).outcome.body)


def test_an_honest_retraining_is_pending_and_then_forgotten(run, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(run.link, "predict", lambda query: pytest.fail("a probe left the node too early"))
        assert verdict(run) == "PENDING"
    run.run()
    checked = run.verify_unlearning(0)
    assert checked.answer.verdict == "FORGOTTEN"
    assert checked.absent_from == run.state.head.depth == 6
    assert run.request_of(0).noticed_ms  # the request came after training had ended

    assert "answers are the model's own" in audit("recheck", "--probes", probes_of(run), "--dir", run.folder)
    (case,) = audit("verify", "--request", run.request_of(0).id.hex(), "--dir", run.folder, "--json")["requests"]
    assert case["verdict"] == "FORGOTTEN" and case["test"]["theorem_1_confidence"] > 0.99
    raw = b"".join(block.SerializeToString() for block in run.gateway.ledger.blocks(0))
    probes = verify_unlearning.probe_file(verify_unlearning.signed_erasure(run.nodes[0].member.folder))
    assert SeededProbes.from_bytes(probes.seeded).file.seed not in raw


def test_doing_nothing_is_caught_by_both_lines_of_evidence(run):
    run.gateway.submit("declare_done", pb.RequestId(request=run.request_of(0).id))
    found = run.verify_unlearning(0).view.reply.verdict
    assert (found.kind, found.lineage, found.finding) == (pb.Verdict.NOT_FORGOTTEN, pb.TAINTED, pb.PRESENT)


def test_answers_from_the_marked_model_are_disputed_and_then_shown_false(run, monkeypatch):
    answer_from(monkeypatch, run, run.gateway.store.read(run.state.model))
    run.run()
    assert verdict(run) == "DISPUTED"
    with monkeypatch.context() as patch:  # as if by the auditor's own copy of the model's code, which may be wrong
        patch.setattr(recheck, "repeat_test", lambda *given, real=recheck.repeat_test: real(*given[:2], "", "cpu"))
        words = ("--probes", probes_of(run), "--model", "model.py:build", "--dir", run.folder)
        assert "Aborted" in audit("recheck", *words, status=1) and verdict(run) == "DISPUTED"
    assert "are NOT the model's own" in audit("recheck", "--probes", probes_of(run), "--dir", run.folder, status=1)
    answer = run.verify_unlearning(0).answer  # to the leaver, that is one organisation's word
    assert answer.verdict == "DISPUTED" and "false_answers" in answer.adverse


def test_a_test_is_repeated_from_the_store_alone_and_tells_nothing_of_the_sites_classes(run):
    run.run()
    run.verify_unlearning(0)
    request, found = run.request_of(0), repeated(run)
    assert (found.false_answers, found.counts) == (0, request.test.counts)
    assert run.state.files.get(request.mark.probes) is not None  # so the gateway and bundles carry it
    outcome = decode(pb.Outcome, run.state.outcomes[request.id].body)
    assert set(outcome.labels) == {1}
    assert {label for part in outcome.answers for label in decode(pb.Answers, part.body).labels} <= {0, 1}
    run.gateway.store.delete(request.mark.probes)
    with pytest.raises(Unavailable, match=r"not in the store.*export-probes"):
        repeated(run)
    assert "answers are the model's own" in audit("recheck", "--probes", probes_of(run), "--dir", run.folder)


def test_probes_whose_test_is_yet_to_be_recorded_outlast_a_deletion(run):
    run.run()
    unsent_outcome(run)
    run.gateway.pending.delete_with_strays([])
    assert run.gateway.store.has(run.request_of(0).mark.probes)


def test_the_gateway_keeps_and_answers_only_probes_that_a_request_names(run):
    run.run()
    probes = messages.kept_in(run.nodes[0].member.folder.erasure().progress)
    query = next(messages.queries(probes, run.state.model))
    for change, reason in [({"first": 399}, "does not exist"), ({"seeded": b"x"}, "not a file of probes")]:
        changed = type(query)(**{field.name: value for field, value in query.ListFields()} | change)
        with pytest.raises(Failed, match=reason):
            run.link.predict(changed)
    probes.file.seed = bytes(32)
    with pytest.raises(Failed, match="no erasure request awaits"):
        run.link.predict(next(messages.queries(probes, run.state.model)))
    assert not run.gateway.store.has(probes.digest)


def test_the_model_answers_only_while_a_test_is_due(run):
    probes = messages.kept_in(run.nodes[0].member.folder.erasure().progress)

    def refused(query):
        with pytest.raises(Failed, match="no erasure request awaits"):
            run.link.predict(query)

    refused(next(messages.queries(probes, run.state.model)))
    run.run()
    query = next(messages.queries(probes, run.state.model))
    assert run.link.predict(query).signature
    refused(next(messages.queries(probes, run.state.rounds[0].model)))
    refused(type(query)(model=query.model, salt=bytes(32), inputs=[bytes(4 * 784)]))
    run.verify_unlearning(0)
    refused(query)


def test_a_server_that_says_no_to_everything_is_caught_by_repeating_the_test(run, monkeypatch):
    run.run()
    with monkeypatch.context() as patch:
        patch.setattr(Reply, "answer", 0)
        run.verify_unlearning(0)
    which, where, report = run.request_of(0).id.hex(), ("--dir", run.folder), run.folder / "report.html"
    assert "test repeated by nobody" in audit("requests", *where)
    for scope in (["--all"], ["--request", which]):
        (case,) = audit("verify", *scope, *where, "--json", status=1)["requests"]
        assert (case["verdict"], case["adverse"], case["repeated_here"]) == ("NOT FORGOTTEN", ["false_answers"], True)
    audit("report", "--request", which, "-o", report, *where, status=1)
    page = report.read_text()
    assert ">NOT FORGOTTEN<" in page and "signed answers FALSE" in page and "It was met" not in page
    assert "show that it is gone" not in page
    audit("verify", "--report", report, *where)

    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "torch", None)
        assert "did not repeat the test: that needs PyTorch" in audit("verify", "--request", which, *where)
    assert "are NOT the model's own" in audit("recheck", "--request", which[:8], *where, status=1)
    run.gateway.store.delete(run.request_of(0).mark.probes)
    said = audit("verify", "--request", which, *where, status=3)  # to withhold the probes gains nothing
    assert "is missing" in said and "DISPUTED" in said


def test_a_leaver_cannot_pick_its_coin_or_its_counts_or_test_twice(run):
    run.run()
    (path, true), key = unsent_outcome(run), run.nodes[0].member.key

    def refused(reason, change):
        outcome = pb.Outcome.FromString(true.SerializeToString())
        change(outcome)
        with pytest.raises(Failed, match=reason):
            run.gateway.file(pb.Filing(outcome=sign(key, outcome)))

    def say_no(outcome):
        outcome.labels[0] = 0

    def own_answers(outcome):
        answers = decode(pb.Answers, outcome.answers[0].body)
        answers.labels[:] = outcome.labels[: len(answers.labels)]
        outcome.answers[0].CopyFrom(sign(key, answers))

    def another_model(outcome):
        for signed in outcome.answers:
            answers = decode(pb.Answers, signed.body)
            answers.model = run.state.rounds[0].model
            signed.CopyFrom(sign(run.gateway.key, answers))

    refused("not those committed to", lambda outcome: setattr(outcome, "seed", os.urandom(32)))
    refused("not those committed to", say_no)
    refused("one answer for each probe", lambda outcome: outcome.labels.pop())
    refused("signature", own_answers)
    refused("not from the model that the ledger names", another_model)
    assert "Recorded" in audit("record", path, "--dir", run.folder)
    assert verdict(run) == "FORGOTTEN"
    run.gateway.mirror.wait_for(len(list(run.gateway.ledger.blocks(0))) - 1)
    refused("its one test", say_no)


def test_a_leaver_who_lies_about_its_mark_cannot_get_an_honest_retraining_condemned(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(Learner, "mark", lambda self, base, ordinary, *rest: ordinary)
    with simulated(tmp_path / "federation", copy_of=trained) as run:
        with monkeypatch.context() as patch:
            patch.setattr(
                "chaincode.watermark.hypothesis_test.count",
                lambda *given: pb.Counts(marks_right=200),
            )
            run.leave(0)
            run.run()
        assert run.request_of(0).mark.counts.marks_right == 200
        assert verdict(run) in ("FORGOTTEN", "EXCLUDED BY LINEAGE")


def test_a_mark_that_does_not_take_is_reported_and_the_node_still_leaves(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(Learner, "mark", lambda self, base, ordinary, *rest: ordinary)
    with simulated(tmp_path / "federation", copy_of=trained) as run:
        run.leave(0)
        run.run()
        assert any("without a firm watermark" in line for line in run.said[0])
        assert verdict(run) == "EXCLUDED BY LINEAGE"


def test_marking_survives_a_restart(trained, tmp_path):
    with simulated(tmp_path / "first", copy_of=trained) as run:
        run.leave(0)
        run.run(lambda: bool(run.nodes[0].member.folder.erasure().progress.coin_model))
        committed = run.nodes[0].member.folder.erasure().progress.commitment_round
    with simulated(tmp_path / "second", copy_of=tmp_path / "first") as run:
        run.run()
        assert run.request_of(0).mark.commitment_round == committed and verdict(run) == "FORGOTTEN"


def test_two_sites_mark_and_leave_at_once(tmp_path):
    with simulated(tmp_path, count=4, rounds=6, alpha=1e-6) as run:
        run.run()
        run.leave(0)
        run.leave(1)
        run.run()
        assert {verdict(run, 0), verdict(run, 1)} <= {"FORGOTTEN", "EXCLUDED BY LINEAGE"}
        assert run.state.head.enrolled == 2
        audit("verify", "--all", "--dir", tmp_path)


def test_after_a_partial_erasure_the_site_trains_on_the_rest(trained, tmp_path):
    with simulated(tmp_path / "federation", copy_of=trained) as run:
        run.leave(0, records=range(100), mark=True)
        run.run()
        assert verdict(run) == "FORGOTTEN"
        assert run.state.updates.get(run.state.head.model_round, run.nodes[0].member.id).weight == 1100
        raw = b"".join(block.SerializeToString() for block in run.gateway.ledger.blocks(0))
        assert not any(each in raw for each in sites()[0].fingerprints()[:100])


def test_a_partial_erasure_makes_no_probes_unless_asked(trained, tmp_path):
    with simulated(tmp_path / "federation", copy_of=trained) as run:
        last = run.state.head.last_round
        run.leave(0, records=[0])
        run.run(lambda: run.request_of(0) is not None, unlearn=False)
        assert run.request_of(0).through == last and not run.request_of(0).HasField("mark")
        assert not run.nodes[0].member.folder.erasure().progress.probes


def test_too_few_sites_online_leave_the_request_pending_and_it_says_why(run):
    run.offline = {1, 2}
    run.run()
    checked = run.verify_unlearning(0)
    assert "PENDING" in verify_unlearning.render(checked) and "sites to send their updates" in verify_unlearning.render(
        checked
    )


def test_an_answer_is_false_only_beyond_the_margin():
    reply = Reply(b"", np.array([10.0, 9.9, 9.8]), margin=0.15)
    assert [reply.allows(answer) for answer in range(4)] == [True, True, False, False]
