"""The leaver's choice of coin, borderline findings, and the rounds that are run only for a mark."""

import os
from fractions import Fraction

import pytest
from scipy import stats
from support.releases import release_ending_at, upgrade
from support.stage import id_of, staged

from chaincode import versions
from chaincode.crypto.statistics import fisher_power
from chaincode.erasure.answer import answer_to
from chaincode.verdict_text import explain
from chaincode.watermark import coin, hypothesis_test
from fl_core.ledger.contract_api import Refused
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import sign

PAIRS, REFERENCES = 200, 10
BLANK_SEED = bytes(range(32))


class Leaver:
    """Sends the commitments that a test wants, and has the gateway sign the answers that it wants."""

    def __init__(self, stage):
        self.stage, (self.key, *self.others) = stage, stage.enrol(3)
        self.seed, self.digests = os.urandom(32), [os.urandom(32) for _ in range(2 * PAIRS + REFERENCES)]
        self.labels = [0] * len(self.digests)

    def play(self, commitment=None):
        stage = self.stage
        number = (stage.state.open_round or stage.open()).number
        own = stage.statement(self.key, commitment=commitment or coin.blank(BLANK_SEED, number))
        stage.record(own, *map(stage.statement, self.others), seal=True)
        return stage.close_round().number

    def mark_and_ask(self, seeds=(BLANK_SEED,), partial=False):
        committed = self.play(hypothesis_test.commit(self.seed, PAIRS, self.digests, self.labels))
        counts = pb.Counts(marks_right=PAIRS - 10, references_right=REFERENCES)
        self.mark = pb.Mark(commitment_round=committed, pairs=PAIRS, references=REFERENCES, counts=counts)
        self.mark.MergeFrom(pb.Mark(marked_round=self.play(), blank_seeds=seeds))
        self.request = self.stage.ask_erasure(self.key, mark=self.mark, partial=partial)
        self.stage.serve()

    def answer(self):
        return answer_to(self.stage.state, self.stage.state.requests[self.request], self.stage.clock())

    def test(self, marks_right, controls_right):
        stage, ours = self.stage, {"federation": self.stage.federation}
        given = {True: [0] * marks_right, False: [0] * controls_right}
        sides = hypothesis_test.marks_of(stage.state, self.mark, self.seed)
        labels = [given[side].pop() if given[side] else 1 for side in sides] + [0] * REFERENCES
        answers = pb.Answers(model=self.answer().judged.model, probes=self.digests, labels=labels, **ours)
        outcome = pb.Outcome(request=self.request, seed=self.seed, labels=self.labels, **ours)
        outcome.answers.append(sign(stage.gateway.key, answers))
        stage.submit("file", pb.Filing(outcome=sign(self.key, outcome)))
        return self.answer()


@pytest.mark.parametrize(("others", "verdict"), [(0, "DISPUTED"), (3, "EXCLUDED BY LINEAGE")])
def test_a_leaver_who_tossed_several_coins_shares_alpha_among_them(tmp_path, others, verdict):
    with staged(tmp_path, rounds=5) as stage:
        leaver = Leaver(stage)
        for turn in range(3):
            leaver.play(os.urandom(32) if turn < others else None)
        leaver.mark_and_ask()
        answer = leaver.test(117, 84)
        assert 0.001 / 4 < answer.request.test.p_value < 0.001
        assert (answer.request.test.coins, answer.verdict) == (1 + others, verdict)
        assert ("shared among the 4 coins" in "\n".join(explain(answer))) == bool(others)


def test_a_coin_that_an_earlier_request_spent_is_not_counted_again(tmp_path):
    with staged(tmp_path, rounds=2) as stage:
        leaver = Leaver(stage)
        stage.serve = lambda: None  # it would send no blanks
        leaver.mark_and_ask(partial=True)
        stage.submit("unlearn", pb.Unlearn(requests=[leaver.request], method=pb.RETRAIN))
        leaver.mark_and_ask()
        assert hypothesis_test.count_coins(stage.state, stage.state.requests[leaver.request]) == 1


@pytest.mark.parametrize("seeds", [[b"a patient's name"], [BLANK_SEED] * 2])
def test_seeds_of_blanks_are_no_room_for_text(tmp_path, seeds):
    with staged(tmp_path, rounds=2) as stage, pytest.raises(Refused, match="seed of blanks"):
        Leaver(stage).mark_and_ask(seeds)


@pytest.mark.parametrize(("counts", "verdict"), [((116, 85), "EXCLUDED BY LINEAGE"), ((110, 90), "FORGOTTEN")])
def test_a_borderline_p_is_inconclusive(tmp_path, counts, verdict):
    with staged(tmp_path, rounds=2) as stage:
        leaver = Leaver(stage)
        leaver.mark_and_ask()
        answer = leaver.test(*counts)
        assert answer.verdict == verdict
        assert (answer.request.test.doubt == pb.Test.BORDERLINE) == (verdict != "FORGOTTEN")


def test_version_1s_borderline_removal_stays_on_the_ledger_and_the_worse_verdict_counts(tmp_path):
    with release_ending_at(versions.V1), staged(tmp_path, rounds=2) as stage:
        leaver = Leaver(stage)
        leaver.mark_and_ask(seeds=())
        answer = leaver.test(116, 85)
        assert (answer.request.test.finding, answer.request.test.coins) == (pb.REMOVED, 0)
        assert (answer.by_version[1].kind, answer.verdict) == (pb.Verdict.FORGOTTEN, "EXCLUDED BY LINEAGE")


def test_the_power_is_that_of_the_test_that_was_run(tmp_path):
    found = [m for m in range(201) if stats.fisher_exact([[m, 200 - m], [90, 110]], "greater").pvalue <= 0.001]
    power = fisher_power(Fraction(3, 5), 90, 200, Fraction(1, 1000))
    assert float(power) == pytest.approx(stats.binom.pmf(found, 200, 0.6).sum()) and 0.1 < power < 0.9
    with staged(tmp_path, rounds=2) as stage:
        leaver = Leaver(stage)
        leaver.mark_and_ask()
        told = "\n".join(explain(leaver.test(190, 3)))
        assert "power against an unchanged mark 1.0000" in told and "Theorem 1" not in told


def erase_after_marking(stage, key):
    """Reopens training for three rounds, asks for erasure, and returns how many rounds the retraining stands for."""
    stage.submit("file", pb.Filing(notice=sign(key, pb.Notice(federation=stage.federation, participant=id_of(key)))))
    assert {stage.play().purpose for _ in range(3)} == {pb.Round.REOPENED}
    request, before = stage.ask_erasure(key), stage.state.head.last_round
    stage.serve()
    assert answer_to(stage.state, stage.state.requests[request], stage.clock()).met
    return sum(round_.stands_for or 1 for round_ in stage.state.rounds.all()[before + 1 :])


@pytest.mark.parametrize("method", ["retrain", "rapid_retrain", "federaser"])
def test_after_three_erasures_a_model_of_four_rounds_still_takes_four(tmp_path, method):
    with staged(tmp_path, rounds=4, unlearning=method) as stage:
        keys = stage.enrol(5)
        stage.serve()
        assert [erase_after_marking(stage, key) for key in keys[:3]] == [4, 4, 4]
        purposes = {stage.state.rounds[n].purpose for round_ in stage.state.rounds.all() for n in round_.stored_in}
        assert pb.Round.REOPENED not in purposes


def test_version_1_retrains_the_marking_rounds_and_an_upgrade_stops_the_growth(tmp_path):
    with release_ending_at(versions.V1), staged(tmp_path, rounds=4) as stage:
        keys = stage.enrol(5)
        stage.serve()
        assert erase_after_marking(stage, keys[0]) == 7
        with release_ending_at(versions.V2):
            upgrade(stage)
            assert erase_after_marking(stage, keys[1]) == 7
