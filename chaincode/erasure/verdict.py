"""The verdict on an erasure request, from its two independent lines of evidence."""

from chaincode.erasure.lineage import classify, line, retired_under
from chaincode.erasure.stage import current_attempt, current_test
from chaincode.state import LedgerState
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.generated.records_pb2 import Verdict

_TABLE = {
    (pb.CLEAN, pb.REMOVED): Verdict.FORGOTTEN,
    (pb.CLEAN, pb.NO_WATERMARK): Verdict.EXCLUDED_BY_LINEAGE,
    (pb.CLEAN, pb.UNCLEAR): Verdict.EXCLUDED_BY_LINEAGE,
    (pb.CLEAN, pb.PRESENT): Verdict.DISPUTED,
    (pb.CORRECTED, pb.REMOVED): Verdict.APPROXIMATELY_FORGOTTEN,
    (pb.CORRECTED, pb.NO_WATERMARK): Verdict.INCONCLUSIVE,
    (pb.CORRECTED, pb.UNCLEAR): Verdict.INCONCLUSIVE,
}


def verdict_on(state: LedgerState, request: pb.Request, time_ms: int) -> Verdict:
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
    if tested and any(recheck.false_answers for recheck in request.rechecks):
        verdict.false_answers = True
        contested = _cleared_by_outsider(state, request) and verdict.kind != Verdict.NOT_FORGOTTEN
        verdict.kind = Verdict.DISPUTED if contested else Verdict.NOT_FORGOTTEN
    return verdict


def _cleared_by_outsider(state: LedgerState, request: pb.Request) -> bool:
    """Tells whether an auditor whom the operator did not appoint has found the signed answers true."""
    operator = state.federation.charter.organisations[0].name
    return any(not recheck.false_answers and recheck.organisation != operator for recheck in request.rechecks)
