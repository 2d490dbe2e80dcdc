"""A report's first page: what a lawyer needs, in words that claim no more than the evidence shows."""

from datetime import datetime

from chaincode.erasure.methods import METHOD_NAMED
from chaincode.verdict_text import DOUBTS
from fedwitness.audit.check_result import counted, spans
from fedwitness.audit.checks.examination import Extent
from fedwitness.audit.checks.rounds import TASK_CODES, TASKS
from fedwitness.audit.report import schema
from fl_core.messages.generated import records_pb2 as pb

MEANINGS = {
    "FORGOTTEN": "The judged model was made without any contribution that the request covers, and it no longer "
    "shows the participant's watermark.",
    "EXCLUDED BY LINEAGE": "The records show that the judged model was made without any contribution that the "
    "request covers. No watermark test confirms this independently.",
    "APPROXIMATELY FORGOTTEN": "The model was corrected for the participant's contributions and no longer shows "
    "its watermark. It was not trained afresh, so some influence may remain.",
    "INCONCLUSIVE": "The model was corrected for the participant's contributions, but it was not trained afresh, "
    "and no watermark test shows that the correction worked.",
    "DISPUTED": "The evidence conflicts, and it does not show who is right.",
    "NOT FORGOTTEN": "The evidence shows that the request has not been met.",
    "PENDING": "The operator has not yet declared the work done, and the deadline has not passed.",
}
TONES = {"FORGOTTEN": "good", "EXCLUDED BY LINEAGE": "good", "APPROXIMATELY FORGOTTEN": "good", "NOT FORGOTTEN": "bad"}
LAW = (
    "GDPR Article 17 gives the right to erasure. Article 12(3) allows one month from receipt to say what action was "
    "taken, and permits an extension, which the ledger does not record. Article 19 concerns telling recipients. "
    "This report is evidence; it does not say that anyone has complied with any law."
)
_EVENTS = {
    "enrolled": "The participant enrols.",
    "notice": "The participant gives notice, which reopens training for its watermark.",
    "committed": "Round {round} fixes the participant's secret test inputs.",
    "marked": "Round {round} makes the model on which it measures its watermark.",
    "countersigned": "{organisation} receives the request and countersigns it.",
    "deadline": "The deadline: one calendar month after receipt.",
    "request": "The request is recorded on the ledger.",
    "unlearn": "The operator starts an unlearning that concerns this request.",
    "close": "A correction of the model is recorded.",
    "record_deletion": "The deletion of the retired files is recorded.",
    "declare_done": "The operator declares the unlearning done, and the model to be judged is named.",
    "outcome": "The leaver's test of the watermark is recorded.",
    "recheck": "An auditor records a recheck of that test.",
}


def event(request: schema.Request, which: schema.Event) -> str:
    sentence = _EVENTS.get(which.what, "A call of the contract's `{what}` is recorded.")
    return sentence.format(what=which.what, round=which.round, organisation=request.countersigned_by)


def doubt(test: schema.Test) -> str:
    return DOUBTS[getattr(pb.Test, test.doubt.upper())] if test.doubt else ""


def task(round_: schema.Round) -> str:
    return next(TASKS[purpose] for purpose, code in TASK_CODES.items() if code == round_.task)


def name(federation: schema.Federation) -> str:
    return federation.id if federation.name is None else federation.name


def distance(moment: datetime, deadline: datetime) -> str:
    days = abs(deadline - moment).days
    return f"{counted(days, 'full day') if days else 'less than a day'} {'AFTER' if moment > deadline else 'before'}"


def when(moment: datetime) -> str:
    return f"{moment.day} {moment:%B %Y, %H:%M} UTC"


def asked(request: schema.Request) -> str:
    what = (
        "some of its records to be erased from the shared model; which ones stays with the participant"
        if request.partial
        else "its data to be erased from the shared model"
    )
    covers = counted(len(request.covered_rounds), "contribution")
    who = "A participant, known here only by a pseudonym,"
    if request.filed_by:
        who = f"On behalf of a participant, which did not sign the request, {' and '.join(request.filed_by)}"
    under = f", under {len(request.also_covers) + 1} pseudonyms" if request.also_covers else ""
    return f"{who} asked for {what}. The request covers its {covers} to training{under}."


def done(request: schema.Request, deletion: schema.Check | None) -> str:
    said = [METHOD_NAMED[request.method].plain if request.method else "The ledger shows no unlearning."]
    if request.deletion:
        files = f"{counted(request.deletion.models, 'model')} and {counted(request.deletion.updates, 'contribution')}"
        kept = deletion and deletion.status == "failed"
        said.append(
            f"The deletion of {files} is on record" + (", but the auditor found that some were KEPT." if kept else ".")
        )
        if others := request.deletion.under_other_requests:
            said.append(f"Another {counted(others, 'file')} had to go too, which other requests account for.")
    elif request.covered_rounds:
        said.append("No deletion of the stored files is on record.")
    if not request.on_ledger:
        said.append("The ledger lacks the request or its test, which an organisation received and could not record.")
    return " ".join(said)


def declared(request: schema.Request, as_of: datetime) -> str:
    """Returns the timing as format 1 has it, which knows when a request was declared done and not when it was met."""
    opening = f"It was received on {when(request.received)}, and due by {when(request.deadline)}."
    if request.done is None:
        state = "The deadline has passed" if as_of > request.deadline else "The deadline has not passed"
        return f"{opening} {state}, and the operator has not declared the work done."
    side = distance(request.done, request.deadline)
    return f"{opening} The operator declared it done on {when(request.done)}, {side} the deadline."


def shown(request: schema.Request, of_test: str) -> str:
    if request.verdict == "PENDING":
        return "There is no model to judge yet."
    ancestry = {
        "clean": "descends from none of the covered contributions",
        "corrected": "descends from the covered contributions, each of which was corrected for or left out of a replay",
        "tainted": "still descends from contributions that the request covers",
    }[request.lineage]
    said = [f"The judged model is that of round {request.model_round}. The ledger shows that it {ancestry}."]
    if not request.watermarked:
        said.append("The participant left no watermark.")
    elif request.test is None:
        said.append("The participant left a watermark, and has not had a test of it recorded.")
    return " ".join(filter(None, [*said, of_test]))


def finding(test: schema.Test) -> str:
    if test.finding == "unclear":
        return f"The test of the participant's watermark was inconclusive: {doubt(test)}."
    found = "gone" if test.finding == "removed" else "still there"
    return (
        "Before asking, the participant hid a watermark in the model. "
        f"The answers that the operator signed for the judged model show that it is {found}."
    )


def tested(request: schema.Request, test: schema.Test) -> str:
    """Returns what format 1 says of a test, and of any dispute about it."""
    said = [finding(test)]
    if not test.counts_for_verdict:
        said = ["The watermark was tested before the latest unlearning, so that test says nothing of this model."]
    if request.false_answers:
        said.append("An auditor who repeated the test says that the signed answers were not that model's.")
        said += ["Another auditor says that they were."] if request.verdict == "DISPUTED" else []
    elif request.verdict == "DISPUTED":
        said.append("The cause may be chance, an accomplice of the participant, or false answers.")
    return " ".join(said)


def not_shown(report: schema.Report) -> list[str]:
    requests, limits = report.facts.requests, []
    if report.facts.federation.single_party:
        limits.append(
            "That the records are independent of the operator: a single party made every key and kept this ledger."
        )
    if unchecked := unrecomputed(report):
        limits.append(f"That rounds {spans(unchecked)} were computed correctly: they are endorsed but not recomputed.")
    if requests:
        limits += [
            "That nobody kept a copy of a deleted model or contribution.",
            "Which model the operator serves to others.",
            "That the remaining participants brought nothing back in, or hold none of the same data.",
        ]
    else:
        limits.append("That any participant trained honestly, or that the accuracy which it signed is true.")
    if any(request.test for request in requests):
        limits.append("How strong the watermark was before the unlearning: that is the participant's own word.")
    if any(request.operator_knew_of_marking and request.watermarked for request in requests):
        limits.append(
            "That the watermark came as a surprise: training was reopened for it, so the operator knew of it."
        )
    return limits


def unrecomputed(report: schema.Report) -> list[int]:
    return [number for number, standing in report.checks.rounds.items() if standing == Extent.ENDORSED]


def training(report: schema.Report) -> str:
    rounds = [each for each in report.facts.rounds if each.round]
    made, federation = [each for each in rounds if each.model], report.facts.federation
    return (
        f"{counted(federation.participants, 'participant')} enrolled to train one model without sharing their data. "
        f"This report covers {counted(len(rounds), 'round')} of that work, of which {len(made):,} made a model and "
        f"{sum(bool(each.retired_under) for each in made):,} of those were later retired by an erasure. "
        f"Every record had to be endorsed by {' and '.join(federation.organisations)}."
    )


def checked(report: schema.Report) -> str:
    standings = list(report.checks.rounds.values())
    recomputed = standings.count(Extent.RECOMPUTED)
    attested = standings.count(Extent.ERASED)
    said = [
        f"The auditor checked the signatures on all {counted(report.facts.ledger.blocks, 'block')} of the ledger, "
        f"ran the federation's rules again on every record, and recomputed {counted(recomputed, 'model')} bit for bit."
    ]
    if attested:
        said.append(f"For {counted(attested, 'round')} the files were erased on request, and the result is attested.")
    return " ".join(said)
