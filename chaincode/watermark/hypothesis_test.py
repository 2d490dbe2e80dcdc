"""Tests the watermark against the gateway's signed answers. Every comparison is exact."""

import hashlib
from collections.abc import Sequence
from fractions import Fraction

from chaincode.aggregation.rules import RULES
from chaincode.charters import charters_since
from chaincode.crypto.statistics import confidence, fisher_p, gap_upper_bound
from chaincode.erasure.lineage import line
from chaincode.state import LedgerState, statement_of
from chaincode.watermark import coin
from fl_core.ledger.contract_api import Refused
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import decode, verify_by_any
from fl_core.store.api import DIGEST_SIZE

MAX_PAIRS = 2000
MAX_REFERENCES = 2000
GAP_TAKEN = Fraction(6, 10)
GAP_GONE = Fraction(3, 10)
ACCURACY_SLACK = Fraction(5, 100)
BORDERLINE_P = Fraction(1, 100)  # honest retraining falls below it at most this often
MAX_ROUNDS_SINCE_MARK = 2  # a mark can fade by itself in ten


def commit(seed: bytes, pairs: int, digests: Sequence[bytes], labels: Sequence[int]) -> bytes:
    """Returns a leaver's commitment to its probes. It covers `pairs` too, since the coin depends on their number."""
    return coin.commitment(hashlib.sha256(seed + pairs.to_bytes(4)).digest(), digests, labels)


def settles_coin(round_: pb.Round) -> bool:
    """Tells whether this round's model can settle a coin: another site's salt made it unforeseeable."""
    passed_over = sum(entry.reason == pb.LeftOut.PASSED_OVER for entry in round_.left_out)  # their salts go in too
    return round_.status == pb.Round.CLOSED and round_.used + passed_over >= 2


def count(answers: Sequence[int], labels: Sequence[int], marks: Sequence[bool]) -> pb.Counts:
    right = [answer == label for answer, label in zip(answers, labels, strict=True)]
    marks_right = sum(hit for hit, mark in zip(right, marks, strict=False) if mark)
    return pb.Counts(
        marks_right=marks_right,
        controls_right=sum(right[: len(marks)]) - marks_right,
        references_right=sum(right[len(marks) :]),
    )


def gap(counts: pb.Counts, pairs: int) -> Fraction:
    return Fraction(counts.marks_right - counts.controls_right, pairs)


def first_marking_round(mark: pb.Mark) -> int:
    """Returns the first round that may carry the mark: the commitment's own if there is no coin to wait for."""
    return mark.commitment_round if mark.uncontrolled else mark.commitment_round + 1


def check_mark(state: LedgerState, participant: bytes, mark: pb.Mark) -> None:
    counts = mark.counts
    if mark.uncontrolled:
        if not 0 < mark.pairs <= MAX_PAIRS or mark.references or mark.probes or counts.controls_right:
            raise Refused(f"a watermark without controls has 1 to {MAX_PAIRS} marks and nothing else")
    elif mark.probes:
        if not 0 < mark.pairs <= MAX_PAIRS or mark.references or len(mark.probes) != DIGEST_SIZE:
            raise Refused(f"a seeded watermark has 1 to {MAX_PAIRS} pairs of probes, their digest, and no references")
    elif not (0 < mark.pairs <= MAX_PAIRS and 0 < mark.references <= MAX_REFERENCES):
        raise Refused(f"a watermark has 1 to {MAX_PAIRS} pairs of probes and 1 to {MAX_REFERENCES} references")
    if max(counts.marks_right, counts.controls_right) > mark.pairs or counts.references_right > mark.references:
        raise Refused("the watermark's counts exceed its probes")
    most_seeds = len(state.participants[participant].requests) + 1
    if len(mark.blank_seeds) > most_seeds or any(len(seed) != coin.SEED_SIZE for seed in mark.blank_seeds):
        raise Refused("a watermark has at most one 32-byte seed of blanks for each of the participant's requests")
    committed = state.updates.get(mark.commitment_round, participant)
    if not committed or not settles_coin(state.rounds[mark.commitment_round]):
        raise Refused(f"round {mark.commitment_round} settles no coin of this participant's")
    if mark.marked_round < first_marking_round(mark) or state.rounds[mark.marked_round].status != pb.Round.CLOSED:
        raise Refused("the watermark must be measured on a model made after its commitment")


def read_answers(state: LedgerState, outcome: pb.Outcome) -> pb.Answers:
    """Verifies the gateway's signed answers and joins them in order."""
    parts = [verify_by_any(pb.Answers, signed, _gateway_keys(state, signed)) for signed in outcome.answers]
    if len({part.model for part in parts}) != 1:
        raise Refused("the answers must all come from one model")
    joined = pb.Answers()
    for part in parts:
        state.require_ours(part.federation)
        if len(part.probes) != len(part.labels) or any(len(digest) != 32 for digest in part.probes):
            raise Refused("the signed answers are malformed")
        joined.MergeFrom(part)
    return joined


def _gateway_keys(state: LedgerState, answers: pb.Signed) -> list[bytes]:
    """Returns the keys that may have signed answers. An earlier gateway's counts only for the models of its time."""
    federation = state.federation
    file = state.files.get(decode(pb.Answers, answers.body).model) if federation.successions else None
    charters = charters_since(federation, state.rounds[file.round].ended_ms) if file else [federation.charter]
    return [charter.gateway_key for charter in charters]


def marks_of(state: LedgerState, mark: pb.Mark, seed: bytes) -> list[bool]:
    return toss(mark, seed, state.rounds[mark.commitment_round].model)


def toss(mark: pb.Mark, seed: bytes, coin_model: bytes) -> list[bool]:
    """Returns, for each probe, whether it is a mark and not a control."""
    return [True] * mark.pairs if mark.uncontrolled else coin.toss(seed, coin_model, 2 * mark.pairs)


def judge_outcome(state: LedgerState, request: pb.Request, outcome: pb.Outcome, verdict: pb.Verdict) -> pb.Test:
    mark, answers = request.mark, read_answers(state, outcome)
    if answers.model != verdict.model:
        raise Refused(f"the answers are not from the model that the ledger names, that of round {verdict.model_round}")
    asked = mark.pairs if mark.uncontrolled else 2 * mark.pairs + mark.references
    if len(outcome.seed) != 32 or not len(answers.probes) == len(outcome.labels) == asked:
        raise Refused("the outcome must hold a 32-byte seed, and one label and one answer for each probe")
    update = state.updates.get(mark.commitment_round, request.participant)
    if not update or statement_of(update).commitment != commit(
        outcome.seed, mark.pairs, answers.probes, outcome.labels
    ):
        raise Refused(f"these probes, labels and seed are not those committed to in round {mark.commitment_round}")
    counts = count(answers.labels, outcome.labels, marks_of(state, mark, outcome.seed))
    since = _rounds_since_mark(state, request, verdict.model_round)
    coins = count_coins(state, request) if state.in_force.counts_coins else 0
    test = weigh(mark, counts, Fraction(request.alpha_ppm, 10**6), since, coins)
    test.attempt, test.model_round, test.recorded_ms = (
        len(request.attempts),
        verdict.model_round,
        verdict.as_of_ms,
    )
    return test


def count_coins(state: LedgerState, request: pb.Request) -> int:
    """Counts the coins that the leaver could have named: those of its commitments that are neither blank nor spent."""
    mark, requests = request.mark, list(state.participants[request.participant].requests)
    spent = {state.requests[which].mark.commitment_round for which in requests[: requests.index(request.id)]}
    others = [number for number in request.rounds if number not in spent and number != mark.commitment_round]
    updates = state.updates.many([(number, request.participant) for number in others])
    return 1 + sum(
        settles_coin(state.rounds[statement.round])
        and all(statement.commitment != coin.blank(seed, statement.round) for seed in mark.blank_seeds)
        for statement in map(statement_of, filter(None, updates))
    )


def is_borderline(p_value: float, alpha: Fraction) -> bool:
    """Tells whether a p that does not show the mark is still too small to call it removed."""
    return p_value <= max(BORDERLINE_P, 2 * alpha)


def weigh(mark: pb.Mark, counts: pb.Counts, alpha: Fraction, rounds_since_mark: int | None, coins: int = 1) -> pb.Test:
    """Returns the finding. Version 1, which knows no borderline and counts no coins, gives 0 for `coins`."""
    before, after = Fraction(mark.counts.marks_right, mark.pairs), Fraction(counts.marks_right, mark.pairs)
    test = pb.Test(counts=counts, finding=pb.UNCLEAR, confidence=float(confidence(mark.pairs, before, after, alpha)))
    if mark.uncontrolled:
        test.doubt = pb.Test.NO_CONTROLS
        return test
    p_value = fisher_p(counts.marks_right, counts.controls_right, mark.pairs)
    bound = gap_upper_bound(counts.marks_right, counts.controls_right, mark.pairs)
    test.p_value, test.gap_bound, test.coins = float(p_value), float(bound), coins
    if p_value <= alpha / max(coins, 1):
        test.finding = pb.PRESENT
    elif gap(mark.counts, mark.pairs) < GAP_TAKEN:
        test.doubt = pb.Test.MARK_NEVER_TOOK
    elif rounds_since_mark is None or rounds_since_mark > MAX_ROUNDS_SINCE_MARK:
        test.doubt = pb.Test.MARK_TOO_OLD
    elif bound >= GAP_GONE:
        test.doubt = pb.Test.GAP_TOO_WIDE
    elif coins and is_borderline(test.p_value, alpha):
        test.doubt = pb.Test.BORDERLINE
    elif mark.counts.references_right - counts.references_right > ACCURACY_SLACK * mark.references:
        test.doubt = pb.Test.ACCURACY_FELL
    else:
        test.finding = pb.REMOVED
    return test


def _rounds_since_mark(state: LedgerState, request: pb.Request, tested: int) -> int | None:
    """Counts the ordinary rounds in which the mark could have faded by itself.

    None if the unlearning never met it, or if a rule took another site's update whole, which can wipe a mark at once.
    """
    for end in [tested, *(attempt.from_round for attempt in request.attempts[-1:])]:
        rounds = line(state, end)
        if any(round_.number == request.mark.marked_round for round_ in rounds):
            since = [r for r in rounds if r.number > request.mark.marked_round and not r.corrects]
            return None if any(RULES[r.aggregation].keeps_one for r in since) else len(since)
    return None
