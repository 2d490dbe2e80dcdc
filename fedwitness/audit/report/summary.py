"""Sums up a federation, or one request, for the top of a report's page."""

from collections.abc import Iterator

from fedwitness.audit.check_result import Check, counted
from fedwitness.audit.report import answer_words, plain_language, schema
from fedwitness.audit.report.blocks import Block


def overall(report: schema.Report) -> Block:
    """Returns the headline of a report on many requests, which is the worst news in it."""
    requests = report.facts.requests

    def showing(some: list[schema.Request], what: str, label: str, tone: str = "open") -> Block:
        text = f"The records pass their checks. They show {counted(len(some), 'erasure request')} {what}."
        return Block("verdict", text, label, tone)

    if failing := [each for each in requests if _has_failed(report, each)]:
        return showing(failing, "unmet or overdue", "REQUESTS NOT MET", "bad")
    if refused := [each for each in report.checks.findings if each.id == Check.UNRECORDED.name.lower()]:
        text = f"The ledger will not record {counted(len(refused), 'filing')} that an organisation received."
        return Block("verdict", text, "FILINGS NOT RECORDED")
    if disputed := [each for each in requests if each.answer and each.verdict == "DISPUTED"]:
        return showing(disputed, "in dispute", "REQUESTS DISPUTED")
    if not _is_fully_checked(report):
        return Block("verdict", "Nothing was found wrong, but not every check could be made.", "INCOMPLETE")
    if unsettled := [each for each in requests if each.verdict not in plain_language.TONES]:
        return showing(unsettled, "not yet settled", "REQUESTS OPEN")
    if late := [each for each in requests if _is_late(each)]:
        return showing(late, "met late", "REQUESTS MET LATE")
    if adverse := [each for each in requests if each.answer and each.answer.adverse]:
        return showing(adverse, "met, but with a finding against the operator", "ADVERSE FINDINGS")
    return Block(
        "verdict", "The records pass every check, and each step in them followed the rules.", "VERIFIED", "good"
    )


def table_of(requests: list[schema.Request]) -> Block:
    met = "Met" if requests[0].answer else "Declared done"
    columns = ["#Request", "Received", "Deadline", met, "Verdict"]
    return Block("table", label="requests", columns=columns, rows=[_row(each) for each in requests])


def of_request(report: schema.Report, request: schema.Request) -> Iterator[Block]:
    deletion, answer, test = report.checks.deletions.get(request.id), request.answer, request.test
    if answer:
        label, meaning, tone = answer_words.headline(request, answer, fully_checked=_is_fully_checked(report))
        yield Block("verdict", meaning, label, tone)
        timing, of_test = answer_words.timing(request, answer), answer_words.finding(test, answer) if test else ""
    else:
        yield _headline_of_format_1(report, request)
        timing = plain_language.declared(request, report.facts.ledger.as_of)
        of_test = plain_language.tested(request, test) if test else ""
    rows = [
        ("What was asked", plain_language.asked(request)),
        ("What was done", plain_language.done(request, deletion)),
        ("When", timing),
        ("What it shows", plain_language.shown(request, of_test)),
    ]
    if answer and test:
        rows.append(("Who repeated the test", answer_words.repeats(request, answer)))
    if report.facts.scope.request:
        rows.append(("What was checked", plain_language.checked(report)))
    yield Block("facts", rows=rows)


def _headline_of_format_1(report: schema.Report, request: schema.Request) -> Block:
    meaning, tone = plain_language.MEANINGS[request.verdict], plain_language.TONES.get(request.verdict, "open")
    if _deletion_failed(report, request):
        meaning, tone = f"{meaning} Files that were to be deleted were NOT.", "bad"
    elif tone == "good" and not _is_fully_checked(report):
        meaning, tone = f"{meaning} This is the ledger's verdict; the auditor could not make every check of it.", "open"
    return Block("verdict", meaning, request.verdict, tone)


def _row(request: schema.Request) -> list[str]:
    met = request.answer.met if request.answer else request.done
    day = f"{met:%Y-%m-%d}{' (late)' if _is_late(request) else ''}" if met else "no"
    notes = [request.verdict, *(["overdue"] if request.overdue else [])]
    if request.answer:
        notes += [finding.replace("_", " ") for finding in request.answer.adverse if finding != "deadline_missed"]
    return [request.id, f"{request.received:%Y-%m-%d}", f"{request.deadline:%Y-%m-%d}", day, ", ".join(notes)]


def _has_failed(report: schema.Report, request: schema.Request) -> bool:
    if request.answer:
        return request.answer.exit_status == 1
    return request.verdict == "NOT FORGOTTEN" or request.overdue or _deletion_failed(report, request)


def _is_late(request: schema.Request) -> bool:
    return request.answer.late if request.answer else bool(request.done and request.done > request.deadline)


def _deletion_failed(report: schema.Report, request: schema.Request) -> bool:
    return request.id in report.checks.deletions and report.checks.deletions[request.id].status == "failed"


def _is_fully_checked(report: schema.Report) -> bool:
    return all(check.status != "incomplete" for check in report.checks.findings)
