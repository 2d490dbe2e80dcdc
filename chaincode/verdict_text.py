"""Puts the answer about a request in plain words and in JSON, the same for every party. No rule depends on it."""

from fractions import Fraction
from typing import Any

from chaincode.crypto.statistics import fisher_power
from chaincode.erasure.answer import Adverse, Answer, name_of
from chaincode.erasure.lineage import pseudonyms
from chaincode.erasure.methods import METHODS
from chaincode.erasure.stage import current_attempt
from fl_core.base.clock import stamp
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.generated.records_pb2 import Test, Verdict

LIMITS = (
    "Neither lineage nor the watermark shows what the operator serves to others, that no copy was kept, "
    "or that the remaining participants brought nothing back in."
)
SINGLE_PARTY = "A single party made every organisation's keys and kept this ledger."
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
    Test.BORDERLINE: "the marks lead by too little to show that they are there, and by too much to call them gone",
    Test.NO_CONTROLS: "this kind of watermark has no controls, so chance cannot be told from memory",
}
ADVERSE = {
    Adverse.DEADLINE_MISSED: "the request was not met by its deadline",
    Adverse.DECLARED_EARLY: "the operator declared it done before it was met",
    Adverse.MARK_PRESENT: "the test found the watermark present",
    Adverse.FALSE_ANSWERS: "a repeat of the test found signed answers that are not the model's",
    Adverse.FILES_KEPT: "files were found, or are said to be there, whose deletion is on the record",
    Adverse.TEST_REFUSED: "a test was made that the ledger will not record",
}


def verdict_name(verdict: Verdict) -> str:
    return name_of(verdict.kind)


def finding_of(test: Test) -> str:
    return (
        f"inconclusive: {DOUBTS[test.doubt]}" if test.finding == pb.UNCLEAR else pb.Finding.Name(test.finding).lower()
    )


def facts(answer: Answer) -> dict[str, Any]:
    """Returns the answer as every command's JSON has it."""
    request, judged, attempt = answer.request, answer.judged, current_attempt(answer.request)
    return {
        "request": request.id.hex(),
        "participant": request.participant.hex(),
        "also_covers": [who.hex() for who in request.also_covers],
        "filed_by": list(request.filed_by),
        "partial": request.partial,
        "state": answer.stage.value,
        "verdict": answer.verdict,
        "by_version": {str(number): name_of(each.kind) for number, each in answer.by_version.items()},
        "exit_status": answer.exit_status,
        "as_of": stamp(judged.as_of_ms),
        "received": stamp(request.received_ms),
        "deadline": stamp(request.deadline_ms),
        "met": stamp(answer.met_ms) if answer.met_ms else None,
        "done": stamp(attempt.done_ms) if attempt.done_ms else None,
        "overdue": answer.overdue,
        "late": answer.late,
        "deleted": stamp(attempt.deleted_ms) if attempt.deleted_ms else None,
        "covered_updates": len(request.rounds),
        "method": METHODS[attempt.method].name if attempt.method else None,
        "retraining": answer.retraining and answer.retraining._asdict(),
        "model_round": judged.model_round,
        "model": judged.model.hex(),
        "lineage": pb.Lineage.Name(judged.lineage).lower(),
        "watermark": pb.Finding.Name(judged.finding).lower(),
        "false_answers": judged.false_answers,
        "test": figures_of(request) if request.HasField("test") else None,
        "repeated_by": list(answer.repeated_by),
        "repeated_here": answer.own.false_answers is not None,
        "adverse": [finding.value for finding in answer.adverse],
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
        "coins": max(test.coins, 1),
        "power": None if mark.uncontrolled else _power(request),
    }


def _power(request: pb.Request) -> float:
    """Returns the chance that Fisher's test, as it was run, detects a mark that is as strong as before."""
    mark, test = request.mark, request.test
    alpha = Fraction(request.alpha_ppm, 10**6 * max(test.coins, 1))
    rate = Fraction(mark.counts.marks_right, mark.pairs)
    return float(fisher_power(rate, test.counts.controls_right, mark.pairs, alpha))


def summary(answer: Answer) -> str:
    """Returns the answer in one line."""
    request = answer.request
    return (
        f"{request.id.hex()}  {'partial' if request.partial else 'full':<7}  {answer.stage:<10}  "
        f"due {stamp(request.deadline_ms)}  {headline(answer)}"
    )


def headline(answer: Answer) -> str:
    """Returns the verdict, and whatever must not be read apart from it."""
    notes = [answer.verdict + _by_version(answer)]
    if answer.overdue or answer.late:
        notes.append("OVERDUE" if answer.overdue else "met late")
    if answer.retraining and answer.met:
        notes.append("retrained to {} of {} rounds".format(*answer.retraining))
    if adverse := [finding.replace("_", " ") for finding in answer.adverse if finding != Adverse.DEADLINE_MISSED]:
        notes.append(f"adverse: {' and '.join(adverse)}")
    if answer.request.HasField("test"):
        notes.append(f"test repeated by {_repeaters(answer)}")
    return ", ".join(notes)


def explain(answer: Answer) -> list[str]:
    """Returns the answer in full, with the verdict as the last line."""
    request, judged = answer.request, answer.judged
    lines = [
        f"request    {request.id.hex()}: {'partial' if request.partial else 'full'} erasure, "
        f"covering {len(request.rounds)} updates of participant {' or '.join(map(bytes.hex, pseudonyms(request)))}",
        f"received   {stamp(request.received_ms)}, due {stamp(request.deadline_ms)}"
        + (f" (received by {request.countersigned_by}'s countersignature)" if request.countersigned_by else ""),
    ]
    if request.noticed_ms:
        lines.append("notice     training was reopened for it, so the operator knew of the marking")
    lines += _work(answer)
    if answer.kind != Verdict.PENDING:
        lines.append(f"lineage    the model of round {judged.model_round} is {LINEAGES[judged.lineage]}")
    lines += _watermark(answer) + _repeats(answer)
    lines += [f"adverse    {ADVERSE[finding]}" for finding in answer.adverse]
    if answer.kind == Verdict.DISPUTED:
        lines += [f"dispute    {reason}" for reason in disputes(answer)]
    return [*lines, f"verdict    {answer.verdict}{_by_version(answer)}, as of {stamp(judged.as_of_ms)}"]


def disputes(answer: Answer) -> list[str]:
    """Returns why a verdict is DISPUTED."""
    reasons = {
        f"the deadline rests on the word of {answer.request.countersigned_by} alone": answer.overdue,
        "the mark may be there by chance, by an accomplice or by false answers; a repeat can tell the last": (
            answer.judged.finding == pb.PRESENT
        ),
        "it takes two organisations' auditors, uncontradicted by your own repeat, to prove false answers": (
            Adverse.FALSE_ANSWERS in answer.adverse
        ),
        "one organisation alone says that deleted files are back": answer.own.kept_files_alleged,
    }
    return [reason for reason, holds in reasons.items() if holds]


def _by_version(answer: Answer) -> str:
    if len({each.kind for each in answer.by_version.values()}) < 2:
        return ""
    both = ", ".join(f"{name_of(each.kind)} by version {number}" for number, each in answer.by_version.items())
    return f" ({both} of the rules)"


def _work(answer: Answer) -> list[str]:
    attempt = current_attempt(answer.request)
    method = METHODS[attempt.method].title if attempt.method else "none"
    lines = [f"stage      {answer.stage}; unlearning: {method}"]
    if attempt.deleted_ms:
        lines.append(
            f"deleted    {attempt.deleted_models} models and {attempt.deleted_updates} updates, "
            f"on {stamp(attempt.deleted_ms)}"
        )
    elif answer.request.rounds:
        lines.append("deleted    nothing yet")
    if answer.met_ms:
        lines.append(f"met        {stamp(answer.met_ms)}, {'LATE' if answer.late else 'in time'}")
    else:
        lines.append(f"met        not yet{', and OVERDUE' if answer.overdue else ''}")
    if answer.retraining:
        lines.append("retraining the model has regained {} of its {} rounds".format(*answer.retraining))
    if attempt.done_ms:
        lines.append(f"done       declared by the operator on {stamp(attempt.done_ms)}")
    return lines


def _repeaters(answer: Answer) -> str:
    own = [] if answer.own.false_answers is None else ["this audit"]
    return " and ".join([*own, *answer.repeated_by]) or "nobody"


def _repeats(answer: Answer) -> list[str]:
    if not answer.request.HasField("test"):
        return []
    repeats = [(f"an auditor of {each.organisation}", each.false_answers) for each in answer.request.rechecks]
    if answer.own.false_answers is not None:
        repeats.append(("this audit", answer.own.false_answers))
    return [
        f"repeated   by {who}: "
        + (f"{false} signed answers are not the model's" if false else "the signed answers are the model's")
        for who, false in dict.fromkeys(repeats)
    ] or ["repeated   by nobody, so that the answers are this model's is the gateway's own word"]


def _watermark(answer: Answer) -> list[str]:
    request = answer.request
    if not request.HasField("mark"):
        return ["watermark  none, so the verdict rests on lineage alone"]
    if not request.HasField("test"):
        return [
            "watermark  not tested yet"
            + ("; the leaver can now run `fl-node verify-unlearning`" if answer.testable else "")
        ]
    mark, test = request.mark, request.test
    aside = ""
    if answer.judged.finding == pb.NO_WATERMARK:
        aside = f", on the earlier model of round {test.model_round}, so the verdict rests on lineage alone"
    elif (test.finding, answer.judged.finding) == (pb.REMOVED, pb.UNCLEAR):
        aside = f" by version 1 of the rules, but {DOUBTS[Test.BORDERLINE]}"
    elif answer.judged.finding != test.finding:
        aside = ", but the leaver trained this model after its request and may have taught it the marks again"

    def tally(counts: pb.Counts) -> str:
        if mark.uncontrolled:
            return f"{counts.marks_right} of {mark.pairs} marks"
        plain = f", and {counts.references_right} of {mark.references} plain inputs" if mark.references else ""
        return f"{counts.marks_right} marks and {counts.controls_right} controls of {mark.pairs} each{plain}"

    return [
        f"watermark  {finding_of(test)}{aside}",
        f"           right before, by the leaver's own word: {tally(mark.counts)}",
        f"           right after, by the gateway's signed answers: {tally(test.counts)}",
        f"           {_statistics(request)}",
    ]


def _statistics(request: pb.Request) -> str:
    """Returns the figures of the test that was run: Fisher's, or without controls the A2E paper's."""
    mark, test, coins = request.mark, request.test, max(request.test.coins, 1)
    if mark.uncontrolled:
        return f"Theorem 1 confidence {test.confidence:.4f}"
    shared = f", shared among the {coins} coins that the leaver could have named" if coins > 1 else ""
    return (
        f"Fisher's p = {test.p_value:.3g} against α = {request.alpha_ppm / 1e6:g}{shared}; "
        f"the gap is at most {test.gap_bound:.2f}; power against an unchanged mark {_power(request):.4f}"
    )
