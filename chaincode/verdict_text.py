"""Puts a request and its verdict in plain words, the same for a participant and an auditor."""

from typing import Any

from chaincode.erasure.stage import current_attempt, current_test, stage_of
from fl_core.base.clock import stamp
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.generated.records_pb2 import Test, Verdict

LIMITS = (
    "Neither lineage nor the watermark shows what the operator serves to others, that no copy was kept, "
    "or that the remaining participants brought nothing back in."
)
SINGLE_PARTY = "A single party made every organisation's keys and kept this ledger."
METHODS = {
    pb.NO_UNLEARNING: "none",
    pb.RETRAIN: "exact retraining",
    pb.SCALE: "scaling (approximate)",
    pb.SUBTRACT: "subtraction (approximate)",
    pb.RAPID_RETRAIN: "rapid retraining (exact)",
    pb.FEDERASER: "FedEraser's replay (approximate)",
}
LINEAGES = {
    pb.CLEAN: "clean: it owes nothing to any covered update",
    pb.CORRECTED: "approximate: it descends from covered updates, each corrected for or left out of a replay",
    pb.TAINTED: "not clean: it descends from updates that the request covers",
}
DOUBTS = {
    Test.MARK_NEVER_TOOK: "the mark never took firmly enough for its absence to mean anything",
    Test.GAP_TOO_WIDE: "the marks are neither clearly there nor clearly gone",
    Test.ACCURACY_FELL: "the answers are too inaccurate on plain inputs to show anything",
    Test.MARK_TOO_OLD: "the mark was not measured just before the unlearning, so it may have faded by itself",
    Test.NO_CONTROLS: "this kind of watermark has no controls, so chance cannot be told from memory",
}
_SATISFIED = (Verdict.FORGOTTEN, Verdict.APPROXIMATELY_FORGOTTEN, Verdict.EXCLUDED_BY_LINEAGE)


def verdict_name(verdict: Verdict) -> str:
    return Verdict.Kind.Name(verdict.kind).replace("_", " ")


def exit_status(verdict: Verdict) -> int:
    return 0 if verdict.kind in _SATISFIED else 1 if verdict.kind == Verdict.NOT_FORGOTTEN else 3


def finding_of(test: Test) -> str:
    return (
        f"inconclusive: {DOUBTS[test.doubt]}" if test.finding == pb.UNCLEAR else pb.Finding.Name(test.finding).lower()
    )


def facts(request: pb.Request, verdict: Verdict) -> dict[str, Any]:
    attempt = current_attempt(request)
    return {
        "request": request.id.hex(),
        "participant": request.participant.hex(),
        "partial": request.partial,
        "state": stage_of(request).value,
        "verdict": verdict_name(verdict),
        "as_of": stamp(verdict.as_of_ms),
        "received": stamp(request.received_ms),
        "deadline": stamp(request.deadline_ms),
        "done": stamp(attempt.done_ms) if attempt.done_ms else None,
        "overdue": verdict.overdue,
        "late": attempt.done_ms > request.deadline_ms,
        "deleted": stamp(attempt.deleted_ms) if attempt.deleted_ms else None,
        "covered_updates": len(request.rounds),
        "method": pb.Unlearning.Name(attempt.method).lower() if attempt.method else None,
        "model_round": verdict.model_round,
        "model": verdict.model.hex(),
        "lineage": pb.Lineage.Name(verdict.lineage).lower(),
        "watermark": pb.Finding.Name(verdict.finding).lower(),
        "false_answers": verdict.false_answers,
        "test": figures_of(request) if request.HasField("test") else None,
    }


def figures_of(request: pb.Request) -> dict[str, Any]:
    """Returns the watermark test's counts, p-value and bounds."""
    mark, test = request.mark, request.test
    return {
        "pairs": mark.pairs,
        "references": mark.references,
        "before": {field.name: getattr(mark.counts, field.name) for field in pb.Counts.DESCRIPTOR.fields},
        "after": {field.name: getattr(test.counts, field.name) for field in pb.Counts.DESCRIPTOR.fields},
        "p_value": None if mark.uncontrolled else test.p_value,
        "alpha": request.alpha_ppm / 1e6,
        "gap_upper_bound": None if mark.uncontrolled else test.gap_bound,
        "theorem_1_confidence": test.confidence,
    }


def explain(request: pb.Request, verdict: Verdict) -> list[str]:
    attempt = current_attempt(request)
    lines = [
        f"request    {request.id.hex()}: {'partial' if request.partial else 'full'} erasure, "
        f"covering {len(request.rounds)} updates of participant {request.participant.hex()}",
        f"received   {stamp(request.received_ms)}, due {stamp(request.deadline_ms)}"
        + (f" (received by {request.countersigned_by}'s countersignature)" if request.countersigned_by else ""),
    ]
    if request.noticed_ms:
        lines.append("notice     training was reopened for it, so the operator knew of the marking")
    if attempt.done_ms:
        timing = "after the deadline" if attempt.done_ms > request.deadline_ms else "in time"
        lines.append(f"done       {stamp(attempt.done_ms)}, {timing}; unlearning: {METHODS[attempt.method]}")
    else:
        progress = f"{METHODS[attempt.method]} is under way" if attempt.method else "unlearning has not begun"
        lines.append(f"done       not yet{', and OVERDUE' if verdict.overdue else ''}: {progress}")
    if attempt.deleted_ms:
        lines.append(
            f"deleted    {attempt.deleted_models} models and {attempt.deleted_updates} updates, "
            f"on {stamp(attempt.deleted_ms)}"
        )
    elif request.rounds:
        lines.append("deleted    nothing yet")
    if verdict.kind != Verdict.PENDING:
        lines.append(f"lineage    the model of round {verdict.model_round} is {LINEAGES[verdict.lineage]}")
    lines += _watermark(request, verdict)
    for recheck in request.rechecks:
        found = (
            f"{recheck.false_answers} signed answers are not the model's"
            if recheck.false_answers
            else "the signed answers are the model's"
        )
        lines.append(f"recheck    an auditor of {recheck.organisation} says that {found}")
    if verdict.kind == Verdict.DISPUTED and not verdict.false_answers:
        lines.append("dispute    this is chance, an accomplice or false answers; `audit recheck` can tell the last")
    return [*lines, f"verdict    {verdict_name(verdict)}, as of {stamp(verdict.as_of_ms)}"]


def _watermark(request: pb.Request, verdict: Verdict) -> list[str]:
    if not request.HasField("mark"):
        return ["watermark  none, so the verdict rests on lineage alone"]
    if not request.HasField("test"):
        return [
            "watermark  not tested yet"
            + ("; the leaver can now run `fl-node verify-unlearning`" if verdict.testable else "")
        ]
    mark, test = request.mark, request.test
    earlier = "" if current_test(request) else " before the latest unlearning, which lineage alone judges"

    fisher = (
        f"Fisher's p = {test.p_value:.3g} against α = {request.alpha_ppm / 1e6:g}; "
        f"the gap is at most {test.gap_bound:.2f}; "
    )

    def tally(counts: pb.Counts) -> str:
        if mark.uncontrolled:
            return f"{counts.marks_right} of {mark.pairs} marks"
        return (
            f"{counts.marks_right} marks and {counts.controls_right} controls of {mark.pairs} each, "
            f"and {counts.references_right} of {mark.references} plain inputs"
        )

    return [
        f"watermark  {finding_of(test)}{earlier}",
        f"           right before, by the leaver's own word: {tally(mark.counts)}",
        f"           right after, by the gateway's signed answers: {tally(test.counts)}",
        f"           {'' if mark.uncontrolled else fisher}Theorem 1 confidence {test.confidence:.4f}",
    ]
