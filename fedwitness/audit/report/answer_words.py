"""Puts the answer about a request in words, for a report's first page. The bad news comes first."""

from chaincode.verdict_text import ADVERSE
from fedwitness.audit.check_result import counted
from fedwitness.audit.report import plain_language, schema
from fedwitness.audit.report.plain_language import when

_MEANINGS = plain_language.MEANINGS | {
    "PENDING": "The work is not finished, and the deadline has not passed.",
    "INCONCLUSIVE": "The evidence does not show whether the participant's influence is gone.",
    "DISPUTED": "One party's word stands against the operator's, and the evidence does not show who is right.",
}


def headline(request: schema.Request, answer: schema.Answer, *, fully_checked: bool) -> tuple[str, str, str]:
    """Returns the verdict's label, its meaning and its tone. It is green only if nothing speaks against it."""
    label, said = request.verdict, [_MEANINGS[request.verdict]]
    if answer.met and answer.exit_status == 1:
        said = ["The operator's work is on the record, but the evidence does not bear it out."]
    if answer.adverse:
        said.append(f"Against the operator: {_adverse(answer)}.")
    if len(set(answer.by_version.values())) > 1:
        both = " and ".join(f"{verdict} by version {number}" for number, verdict in answer.by_version.items())
        said.append(f"The verdict is {both} of the rules, and the worse one stands.")
    if answer.exit_status:
        return label, " ".join(said), "bad" if answer.exit_status == 1 else "open"
    reservations = {
        "MET LATE": answer.late,
        "ADVERSE FINDINGS": set(answer.adverse) - {"deadline_missed"},
        "NOT FULLY CHECKED": not fully_checked,
    }
    if not fully_checked:
        said.append("This is the ledger's verdict; the auditor could not make every check of it.")
    holding = [words for words, holds in reservations.items() if holds]
    return (f"{', '.join(holding)}: {label}" if holding else label), " ".join(said), "open" if holding else "good"


def _adverse(answer: schema.Answer) -> str:
    return "; ".join(ADVERSE[finding] for finding in answer.adverse)


def timing(request: schema.Request, answer: schema.Answer) -> str:
    said = [f"It was received on {when(request.received)}, and due by {when(request.deadline)}."]
    if answer.met:
        distance = plain_language.distance(answer.met, request.deadline)
        met = "The ledger records it as met" if answer.exit_status else "It was met"
        said.append(f"{met} on {when(answer.met)}, {distance} the deadline.")
    else:
        said.append(f"The deadline has {'passed' if request.overdue else 'not passed'}, and it has not been met.")
    if request.overdue and request.verdict == "DISPUTED":
        said.append(f"The date of receipt rests on the word of {request.countersigned_by} alone.")
    if answer.retraining:
        regained, target = answer.retraining.regained, answer.retraining.target
        said.append(f"The model has regained {regained:,} of its {counted(target, 'round')} of training.")
    if request.done:
        said.append(f"The operator declared the work done on {when(request.done)}.")
    return " ".join(said)


def finding(test: schema.Test, answer: schema.Answer) -> str:
    """Returns what the watermark's test shows of the judged model."""
    if not test.counts_for_verdict:
        return "The watermark was tested on an earlier model, so that test says nothing of this one."
    if _is_contested(answer):
        return "The answers that the operator signed in the watermark's test are contested, so they settle nothing."
    if answer.watermark != test.finding and test.finding == "present":
        return "The test found the watermark, but the participant trained on and may have taught it to the model again."
    if answer.watermark != test.finding:
        return "The test of the participant's watermark was too close to call."
    return plain_language.finding(test)


def finding_in_brief(test: schema.Test, answer: schema.Answer | None) -> str:
    """Returns the finding that the ledger records, and why it does not count if it does not."""
    found = f"inconclusive: {plain_language.doubt(test)}" if test.doubt else test.finding
    if answer and _is_contested(answer):
        return f"{found}, by answers that are contested"
    return f"{found}, which does not count for the verdict" if answer and answer.watermark != test.finding else found


def _is_contested(answer: schema.Answer) -> bool:
    """Tells whether somebody found false answers, and this report's auditor has not found them true."""
    return "false_answers" in answer.adverse and answer.own.false_answers != 0


def repeats(request: schema.Request, answer: schema.Answer) -> str:
    """Returns who has repeated the test on the model's file, and what each found."""
    found = [(f"An auditor of {each.organisation}", each.false_answers) for each in request.rechecks]
    if answer.own.false_answers is not None:
        found.insert(0, ("This report's auditor", answer.own.false_answers))
    said = [
        f"{who} found {counted(false, 'signed answer')} FALSE." if false else f"{who} found the signed answers true."
        for who, false in dict.fromkeys(found)
    ]
    return " ".join(said) or "Nobody. That the signed answers are this model's is the operator's own word."
