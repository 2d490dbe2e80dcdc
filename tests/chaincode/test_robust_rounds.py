"""The robust rules through the real contract: rounds, amendments, erasures, the node and the audit."""

from contextlib import closing

import numpy as np
import pytest
from support import forgery
from support.auditing import audit, failure, statuses, write_bundle, write_trust
from support.stage import id_of, staged

from chaincode.crypto import accumulator
from chaincode.erasure import lineage
from chaincode.erasure.verdict import verdict_on
from chaincode.federation_yaml import Settings
from chaincode.rounds import jobs
from chaincode.state import statement_of
from chaincode.watermark import hypothesis_test
from fedwitness.lab.data import sample
from fedwitness.lab.data.split import shares
from fedwitness.lab.simulation.federation import Simulation
from fl_core.ledger.contract_api import Refused
from fl_core.ledger.protocol.blocks import parse_transaction
from fl_core.messages.generated import records_pb2 as pb
from fl_nodes import data, inclusion

POISONED = [1.0, 2.0, 2.5, 6.0, -1000.0]


def amend(stage, **settings):
    rules = Settings(min_participants=1, **settings).rules()
    for organisation in stage.consortium.organisations:
        stage.submit("amend", rules, organisation, "admin")


def verdict(stage, request):
    return verdict_on(stage.state, stage.state.requests[request], stage.clock()).kind


def proves_membership(stage, round_, key):
    ask = pb.Ask(nonce=bytes(16), participant=id_of(key), round=round_.number)
    reply = pb.View.FromString(parse_transaction(stage.gateway.view([ask]).envelope).result).replies[0]
    digest = statement_of(reply.update).update
    passed_over = pb.LeftOut(update=digest, reason="PASSED_OVER") in round_.left_out
    verify = accumulator.verify_absent if passed_over else accumulator.verify_member
    verify(round_.accumulators[0], digest, reply.witness)
    return not passed_over


@pytest.mark.parametrize("ledger", ["embedded", pytest.param("fabric", marks=pytest.mark.fabric)])
def test_each_rule_withstands_poison_and_is_recomputed_after_the_rules_have_changed(tmp_path, ledger):
    with staged(tmp_path / "federation", ledger, aggregation="median") as stage:
        keys = stage.enrol(5)
        unit = sum(np.prod(spec.shape) for spec in stage.gateway.update_layout) ** 0.5  # the length of all ones
        for settings, step, used in [
            ({}, 2.0, "11111"),
            ({"aggregation": "trimmed_mean"}, 5.5 / 3, "11111"),
            ({"aggregation": "trimmed_mean", "outliers": 2}, 2.0, "11111"),
            ({"aggregation": "krum"}, 2.0, "01000"),
            ({"aggregation": "multi_krum"}, 11.5 / 4, "11110"),
            ({"aggregation": "multi_krum", "multi_krum_keeps": 2}, 2.25, "01100"),
            ({"clip_norm": 3 * unit}, 5.5 / 5, "11111"),
        ]:
            if settings:
                amend(stage, **settings)
            before, round_ = stage.moved(), stage.play(POISONED)
            assert stage.moved() - before == pytest.approx(step, abs=1e-4), settings
            assert [proves_membership(stage, round_, key) for key in keys] == [flag == "1" for flag in used]
            assert round_.used == used.count("1") and hypothesis_test.settles_coin(round_)
        found = statuses(audit("verify", "--all", "--dir", stage.folder, "--json"))
        assert set(found.values()) == {"passed"}
        assert "(multi_krum, keep 2)" in audit("verify", "--round", 6, "--dir", stage.folder)


def test_an_amendment_does_not_reach_a_round_that_is_open(tmp_path):
    with staged(tmp_path, aggregation="trimmed_mean", outliers=2) as stage:
        stage.enrol(5)
        stage.open()
        amend(stage, clip_norm=0.001)
        stage.play(POISONED)
        assert stage.moved() == pytest.approx(2.0, abs=1e-4)


def test_an_update_that_was_passed_over_is_still_owed_its_erasure(tmp_path):
    with staged(tmp_path, rounds=2, aggregation="krum", outliers=2) as stage:
        keys = stage.enrol(5)
        first, _ = stage.play(POISONED), stage.play(POISONED)
        assert not proves_membership(stage, first, keys[4])
        request = stage.ask_erasure(keys[4])
        assert lineage.classify(lineage.line(stage.state, 2), stage.state.requests[request]) == pb.TAINTED
        stage.serve()
        assert verdict(stage, request) == pb.Verdict.EXCLUDED_BY_LINEAGE
        assert not any(map(stage.gateway.store.has, [first.model, *(entry.update for entry in first.left_out)]))

        for key in keys[1:4]:  # down to one site, far too few for two outliers
            request = stage.ask_erasure(key)
            stage.serve()
            assert verdict(stage, request) == pb.Verdict.EXCLUDED_BY_LINEAGE and stage.state.head.depth == 2
        assert not hypothesis_test.settles_coin(stage.state.rounds[stage.state.head.model_round])
        audit("verify", "--all", "--dir", tmp_path)


def test_an_unusable_update_does_not_settle_the_coin_under_krum(tmp_path):
    with staged(tmp_path, aggregation="krum") as stage:
        stage.enrol(3)
        assert not hypothesis_test.settles_coin(stage.play([1.0, np.nan, np.inf]))


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"aggregation": "MEDIAN", "unlearning": "SCALE"}, "needs FedAvg"),
        ({"aggregation": "MULTI_KRUM", "unlearning": "SUBTRACT"}, "needs FedAvg"),
        ({"aggregation": 99}, "out of range"),
        *(({"robustness": {"clip_norm": bound}}, "out of range") for bound in (-1, np.inf, np.nan)),
    ],
)
def test_the_contract_refuses_rules_that_make_no_sense(tmp_path, changes, reason):
    rules = Settings().rules()
    rules.MergeFrom(pb.Rules(**changes))
    with staged(tmp_path) as stage, pytest.raises(Refused, match=reason):
        stage.submit("amend", rules, "Operator", "admin")


@pytest.mark.parametrize("method", ["scale", "subtract"])
def test_a_line_that_mixes_rules_is_retrained_and_never_corrected(tmp_path, method):
    with staged(tmp_path, rounds=2, aggregation="median") as stage:
        *_, leaver = stage.enrol(3)
        stage.play([1.0, 1.0, 10.0])
        amend(stage, rounds=2, unlearning=method)
        stage.play([1.0, 1.0, 10.0])
        request = stage.ask_erasure(leaver)
        with pytest.raises(Refused, match="has to be retrained"):
            stage.submit("unlearn", pb.Unlearn(requests=[request], method=method.upper()))
        stage.serve()
        assert verdict(stage, request) == pb.Verdict.EXCLUDED_BY_LINEAGE
        assert stage.moved() == pytest.approx(2.0, abs=1e-4)

        request = stage.ask_erasure(stage.keys[0])  # the new line is all FedAvg
        stage.serve()
        assert stage.state.requests[request].attempts[-1].method == pb.Unlearning.Value(method.upper())


def test_subtraction_takes_out_each_update_as_its_own_round_clipped_it(tmp_path):
    with staged(tmp_path) as stage:
        *_, leaver = stage.enrol(3)
        unit = sum(np.prod(spec.shape) for spec in stage.gateway.update_layout) ** 0.5
        for bound in (2 * unit, 5 * unit, None):
            amend(stage, rounds=3, clip_norm=bound, unlearning="subtract")
            stage.play([1.0, 1.0, 10.0])
        assert stage.moved() == pytest.approx((4 + 7 + 12) / 3, abs=1e-4)
        stage.submit("unlearn", pb.Unlearn(requests=[stage.ask_erasure(leaver)], method=pb.SUBTRACT))
        stage.close_round()
        assert stage.moved() == pytest.approx(2.0, abs=1e-4)
        assert statuses(audit("verify", "--round", 4, "--dir", tmp_path, "--json"))["aggregate"] == "passed"


def choose_the_poison(stage, job):
    poison = statement_of(stage.state.updates.get(1, id_of(stage.keys[-1]))).update
    inputs = [entry for entry in job.inputs if entry.update == poison]
    result = compute(stage, job, inputs=inputs)
    result.left_out.extend(pb.LeftOut(update=e.update, reason="PASSED_OVER") for e in job.inputs if e not in inputs)
    return result


def credit_the_poison(stage, job):
    """The model is the right one."""
    result = choose_the_poison(stage, job)
    result.model = compute(stage, job).model
    return result


def compute(stage, job, *, honestly=jobs.compute, **changes):
    fields = {field.name: value for field, value in job.ListFields()}
    return honestly(stage.gateway.store, pb.Job(**fields | changes), publish=True)


@pytest.mark.parametrize(
    ("settings", "cheat", "reason"),
    [
        ({"aggregation": "krum"}, choose_the_poison, "the files give"),
        ({"aggregation": "krum"}, credit_the_poison, "left out are not those"),
        ({"aggregation": "multi_krum"}, {"robustness": {"keep": 3}}, "the files give"),
        ({"aggregation": "median"}, {"aggregation": "TRIMMED_MEAN"}, "the files give"),
        ({"aggregation": "trimmed_mean"}, {"robustness": {"outliers": 2}}, "the files give"),
        ({"clip_norm": 1.0}, {"robustness": {}}, "the files give"),
    ],
)
def test_every_organisation_endorsing_a_wrong_selection_fails_the_audit(tmp_path, monkeypatch, settings, cheat, reason):
    with staged(tmp_path, **settings) as stage, monkeypatch.context() as patch:
        stage.enrol(5)
        patch.setattr(
            jobs.EndorserWork,
            "result",
            lambda _, job: cheat(stage, job) if callable(cheat) else compute(stage, job, **cheat),
        )
        stage.play(POISONED)
        (block,) = forgery.calls_of(stage.blocks(), "close")
    check, detail = failure(audit("verify", "--all", "--dir", tmp_path, "--json", status=1))
    assert check == "round 1 aggregate" and detail.startswith(f"block {block}:") and reason in detail


def test_every_organisation_endorsing_a_round_with_other_parameters_fails_the_audit(tmp_path):
    with staged(tmp_path / "federation", aggregation="multi_krum", outliers=2) as stage:
        stage.enrol(5)
        round_ = pb.Round()
        round_.CopyFrom(stage.open())
        round_.robustness.outliers = 1
        blocks, store = stage.blocks(), stage.gateway.store
        changes = {stage.state.rounds.key(1): b"\x01" + round_.SerializeToString()}
        forged = forgery.endorse_other_writes(blocks, stage.consortium, len(blocks) - 1, changes)
        bundle = write_bundle(tmp_path / "bundle", forged, {digest: store.read(digest) for digest in store.digests()})
    trust = write_trust(tmp_path / "trust", forged)
    assert (
        failure(audit("verify", "--all", "--bundle", bundle, "--trust", trust, "--json", status=1))[0]
        == "contract rules"
    )


def test_under_krum_a_node_is_told_why_it_was_passed_over_and_can_still_leave(tmp_path):
    examples = data.load(sample.FOLDER, sample.INPUT_SHAPE, sample.CLASSES)
    sites = [examples.subset(share[:300]) for share in shares(examples.labels.numpy(), 4, dirichlet=None, seed=0)]
    settings = Settings(rounds=1, min_participants=4, aggregation="krum", marking_rounds=3, alpha=1e-6)
    with closing(Simulation(tmp_path, settings, sites, seed=0)) as simulation:
        simulation.run()
        found = [inclusion.verify_round(node.member, 1) for node in simulation.nodes]
        passed_over = [site for site, each in enumerate(found) if not each.included]
        assert len(passed_over) == 3
        assert all(
            "Krum passed it over" in found[n].text and "non-membership verified" in found[n].text for n in passed_over
        )

        leaver = passed_over[0]
        simulation.leave(leaver)
        simulation.run()
        progress = simulation.nodes[leaver].member.folder.erasure().progress
        assert progress.coin_model and progress.filed and progress.turns <= 3
        reply = simulation.verify_unlearning(leaver).view.reply
    assert reply.verdict.lineage == pb.CLEAN and 1 in reply.request.rounds
    assert reply.verdict.kind in (pb.Verdict.EXCLUDED_BY_LINEAGE, pb.Verdict.FORGOTTEN)
