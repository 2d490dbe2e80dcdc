"""The rules for the verdict on an erasure request. Commands show it through `answer`.

Three things are weighed apart, and the verdict is the worst of them: the operator's work, the watermark test, and
whatever auditors have found. So no later step of the work can outweigh a finding.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

from chaincode import versions
from chaincode.charters import charters_since
from chaincode.erasure.grounds import grounds_of
from chaincode.erasure.lineage import classify, line, retired_under
from chaincode.erasure.stage import current_attempt, current_test
from chaincode.state import LedgerState
from chaincode.watermark.hypothesis_test import is_borderline
from fl_core.base.clock import one_month_after
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.generated.records_pb2 import Verdict

BEST_TO_WORST = (
    Verdict.FORGOTTEN,
    Verdict.APPROXIMATELY_FORGOTTEN,
    Verdict.EXCLUDED_BY_LINEAGE,
    Verdict.PENDING,
    Verdict.INCONCLUSIVE,
    Verdict.DISPUTED,
    Verdict.NOT_FORGOTTEN,
)
# Any other pair is NOT FORGOTTEN.
_TABLE = {
    (pb.CLEAN, pb.REMOVED): Verdict.FORGOTTEN,
    (pb.CLEAN, pb.NO_WATERMARK): Verdict.EXCLUDED_BY_LINEAGE,
    (pb.CLEAN, pb.UNCLEAR): Verdict.EXCLUDED_BY_LINEAGE,
    (pb.CLEAN, pb.PRESENT): Verdict.DISPUTED,
    (pb.CORRECTED, pb.REMOVED): Verdict.APPROXIMATELY_FORGOTTEN,
    (pb.CORRECTED, pb.NO_WATERMARK): Verdict.INCONCLUSIVE,
    (pb.CORRECTED, pb.UNCLEAR): Verdict.INCONCLUSIVE,
}
ORGANISATIONS_TO_CONDEMN = 2


@dataclass(frozen=True)
class OwnChecks:
    """What the party that asks has found for itself, beyond the ledger."""

    kept_files: int = 0  # files whose deletion is on the record, and that are still there
    kept_files_alleged: bool = False  # one organisation alone says that some are
    false_answers: int | None = None  # None if it has not repeated the test
    refused_test: bool = False  # it holds a signed test that the ledger will not record
    unrecorded_test: bool = False  # it holds one that has yet to be recorded


NOTHING_CHECKED = OwnChecks()


def verdict_on(state: LedgerState, request: pb.Request, time_ms: int) -> Verdict:
    """Returns the ledger's verdict, by the version of the rules in force."""
    if not state.in_force.one_answer:
        return version_1_verdict(state, request, time_ms)
    return verdict_from(state.federation, request, grounds_of(state, request, time_ms))


def verdict_from(
    federation: pb.Federation, request: pb.Request, grounds: pb.Grounds, own: OwnChecks = NOTHING_CHECKED
) -> Verdict:
    """Returns the verdict by today's rules."""
    finding = request.test.finding if grounds.tested else pb.NO_WATERMARK
    if finding == pb.PRESENT and grounds.leaver_took_part:
        finding = pb.UNCLEAR  # it knows its marks, and may have taught them again
    if finding == pb.REMOVED and is_borderline(request.test.p_value, Fraction(request.alpha_ppm, 10**6)):
        finding = pb.UNCLEAR  # version 1 allowed this finding
    by_evidence = _TABLE.get((grounds.lineage, finding), Verdict.NOT_FORGOTTEN)
    if by_evidence == Verdict.APPROXIMATELY_FORGOTTEN and not _accuracy_was_checked(federation, request):
        by_evidence = Verdict.INCONCLUSIVE
    kinds = [_by_unfinished_work(federation, request, grounds), *_by_auditors(request, own)]
    if kinds[0] is None or finding == pb.PRESENT:
        kinds.append(by_evidence)
    return Verdict(
        kind=max((kind for kind in kinds if kind is not None), key=BEST_TO_WORST.index),
        lineage=grounds.lineage,
        finding=finding,
        model_round=grounds.model_round,
        model=grounds.model,
        overdue=met_at(request, grounds) is None and grounds.as_of_ms > request.deadline_ms,
        testable=grounds.named and request.HasField("mark") and not request.HasField("test"),
        false_answers=bool(accusers(request) if own.false_answers is None else own.false_answers),
        as_of_ms=grounds.as_of_ms,
    )


def met_at(request: pb.Request, grounds: pb.Grounds) -> int | None:
    """Returns when the request was met: the current model is clean or corrected, and the deletion is on the record."""
    if not request.rounds:  # it covers nothing
        return request.recorded_ms
    return None if grounds.current_tainted else current_attempt(request).deleted_ms or None


def proven_deadline(federation: pb.Federation, request: pb.Request) -> int:
    """Returns the deadline that rests on no one party's word: on the ledger's time, the operator's own receipt, or
    those of two organisations."""
    receipts = {receipt.organisation: receipt.received_ms for receipt in request.receipts}
    if request.countersigned_by:
        receipts[request.countersigned_by] = request.received_ms
    operators = [receipts.get(each.organisations[0].name, request.recorded_ms) for each in charters_since(federation)]
    corroborated = sorted(receipts.values())[ORGANISATIONS_TO_CONDEMN - 1 :]
    return min(map(one_month_after, [request.recorded_ms, *operators, *corroborated]))


def accusers(request: pb.Request) -> set[str]:
    """Returns the organisations whose auditors say that the gateway signed false answers."""
    return {recheck.organisation for recheck in request.rechecks if recheck.false_answers}


def _by_unfinished_work(federation: pb.Federation, request: pb.Request, grounds: pb.Grounds) -> Verdict.Kind | None:
    """Returns the verdict while work is outstanding, or None once the evidence can be judged."""
    declared, due = bool(current_attempt(request).done_ms), grounds.as_of_ms > request.deadline_ms
    if met_at(request, grounds) is not None:
        retraining = grounds.depth < grounds.target_depth and not grounds.nobody_left
        return Verdict.PENDING if (retraining or not declared) and not due else None
    if (declared and grounds.lineage == pb.TAINTED) or grounds.as_of_ms > proven_deadline(federation, request):
        return Verdict.NOT_FORGOTTEN
    return Verdict.DISPUTED if due else Verdict.PENDING


def _by_auditors(request: pb.Request, own: OwnChecks) -> Iterator[Verdict.Kind]:
    """Yields what each finding makes of the verdict. One's own repeat of the test outweighs one organisation's."""
    against = len(accusers(request))
    if own.false_answers or own.kept_files:
        yield Verdict.NOT_FORGOTTEN
    if against >= ORGANISATIONS_TO_CONDEMN:
        yield Verdict.NOT_FORGOTTEN if own.false_answers is None else Verdict.DISPUTED
    if own.kept_files_alleged or (against and own.false_answers is None):
        yield Verdict.DISPUTED
    if own.refused_test:
        yield Verdict.INCONCLUSIVE
    if own.unrecorded_test:
        yield Verdict.PENDING


def _accuracy_was_checked(federation: pb.Federation, request: pb.Request) -> bool:
    """Tells whether a corrected model is shown to work still, since a wrecked one loses the mark too.

    Version 1's test checked that on the leaver's references. Version 2 has no such evidence; any would count here.
    """
    return bool(request.mark.references) and _is_version_1(federation, request.test.recorded_ms)


def _is_version_1(federation: pb.Federation, time_ms: int) -> bool:
    return not versions.in_force_at(federation, time_ms).one_answer


def old_verdict(state: LedgerState, request: pb.Request, time_ms: int) -> Verdict | None:
    """Returns version 1's verdict if that version is in force, or if the request was settled while it was."""
    federation, done_ms = state.federation, current_attempt(request).done_ms
    if not state.in_force.one_answer:
        return version_1_verdict(state, request, time_ms)
    if not (done_ms and _is_version_1(federation, max(done_ms, request.test.recorded_ms))):
        return None
    as_settled = pb.Request()
    as_settled.CopyFrom(request)
    del as_settled.rechecks[:]  # a later one neither condemns by the old rules, nor undoes what they found
    as_settled.rechecks.extend(each for each in request.rechecks if _is_version_1(federation, each.recorded_ms))
    return version_1_verdict(state, as_settled, time_ms)


def version_1_verdict(state: LedgerState, request: pb.Request, time_ms: int) -> Verdict:
    """Returns the verdict as version 1 has it, byte for byte."""
    attempt = current_attempt(request)
    done, tested = bool(attempt.done_ms), current_test(request) is not None
    judged = request.test.model_round if tested else attempt.model_round if done else state.head.model_round
    verdict = Verdict(
        lineage=classify(line(state, judged), request),
        finding=request.test.finding if tested else pb.NO_WATERMARK,
        model_round=judged,
        model=state.rounds[judged].model,
        overdue=not done and time_ms > request.deadline_ms,
        as_of_ms=time_ms,
    )
    if not done and not verdict.overdue:
        return verdict
    verdict.kind = _TABLE.get((verdict.lineage, verdict.finding), Verdict.NOT_FORGOTTEN)
    verdict.testable = request.HasField("mark") and not request.HasField("test") and not retired_under(state, judged)
    if tested and accusers(request):
        verdict.false_answers = True
        contested = _cleared_by_outsider(state, request) and verdict.kind != Verdict.NOT_FORGOTTEN
        verdict.kind = Verdict.DISPUTED if contested else Verdict.NOT_FORGOTTEN
    return verdict


def _cleared_by_outsider(state: LedgerState, request: pb.Request) -> bool:
    """Tells whether an auditor whom the operator did not appoint has found the signed answers true."""
    operator = charters_since(state.federation)[0].organisations[0].name  # no successor runs version 1
    return any(not recheck.false_answers and recheck.organisation != operator for recheck in request.rechecks)
