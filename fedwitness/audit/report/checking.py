"""Checks a signed report against a ledger, which may have grown since."""

from collections.abc import Iterator
from pathlib import Path

from chaincode.erasure.answer import OwnChecks
from fedwitness.audit.check_result import Check, CheckResult, Status
from fedwitness.audit.checks.case import Case
from fedwitness.audit.checks.examination import Examination
from fedwitness.audit.checks.run import Conclusion, Scope
from fedwitness.audit.evidence import predecessors, request_history
from fedwitness.audit.evidence.load import CLOCK_SLACK_MS, Evidence, earlier, is_ahead
from fedwitness.audit.report import facts, format_1, schema, signature
from fedwitness.audit.report.subject import Subject, check, subject_of
from fl_core.base.clock import milliseconds, stamp
from fl_core.base.errors import BadInput, Failed
from fl_core.messages.generated import records_pb2 as pb

_BY_EXIT_STATUS = {0: Status.PASSED, 1: Status.FAILED, 3: Status.INCOMPLETE}


def of_report(path: Path) -> Scope:
    """Returns the scope that checks whether a report is true. The verdicts that it shows are today's."""

    def failed(which: Check, reason: object) -> Conclusion:
        return Conclusion("the report", [CheckResult(which, Status.FAILED, str(reason))])

    def scope(now: Examination) -> Conclusion:
        try:
            opened = signature.unseal(path)
        except Failed as problem:
            return failed(Check.REPORT_SIGNATURE, problem)
        stated, evidence = opened.sealed.report.facts, now.evidence
        blocks, filings = stated.ledger.blocks, [*map(bytes.fromhex, stated.ledger.unrecorded)]
        genesis = bytes.fromhex(stated.ledger.genesis)
        if predecessors.hash_at(evidence.world_state, genesis, blocks - 1).hex() != stated.ledger.head:
            reason = f"block {blocks - 1}: this ledger does not have the block on which the report ends"
            return failed(Check.REPORT_LEDGER, reason)
        with earlier(evidence, genesis, blocks, milliseconds(stated.ledger.as_of), filings) as past:
            try:
                signature.check_signature(opened, past.chain.replay.channel)
            except Failed as problem:
                return failed(Check.REPORT_SIGNATURE, problem)
            findings = [*_compare(opened, Examination(past, later=now)), *_check_date(stated, past, now)]
        shown = {request.id for request in stated.requests}
        cases = [now.case_of(request) for request in now.requests() if request.id.hex() in shown]
        return Conclusion("the report", findings, cases, judges_cases=False)

    return scope


def _compare(opened: signature.Opened, then: Examination) -> Iterator[CheckResult]:
    report = opened.sealed.report
    signer, block = report.auditor.organisation, f"block {report.facts.ledger.blocks - 1}"
    yield CheckResult(Check.REPORT_SIGNATURE, Status.PASSED, f"by an auditor of {signer}; nothing was edited")
    try:
        true = _true_facts(report, then)
    except BadInput as problem:
        yield CheckResult(Check.REPORT_FACTS, Status.FAILED, f"{block}: {problem}")
        return
    named = report.facts.federation.name
    name_is_unchecked = named is not None and true.federation.name is None
    if named is None or name_is_unchecked:
        true = true.model_copy(update={"federation": true.federation.model_copy(update={"name": named})})
    if differing := [name for name, value in true if value != getattr(report.facts, name)]:
        detail = f"{block}: the ledger gives other {' and '.join(differing)}"
        yield CheckResult(Check.REPORT_FACTS, Status.FAILED, detail)
        return
    same = f"the ledger gives the same, at {block} and {stamp(then.evidence.as_of_ms)}"
    if name_is_unchecked:
        yield CheckResult(Check.REPORT_FACTS, Status.INCOMPLETE, f"{same}, but the file with its name cannot be had")
    else:
        yield CheckResult(Check.REPORT_FACTS, Status.PASSED, same)
    if opened.form and opened.form.render(report) == opened.body:
        yield CheckResult(Check.REPORT_WORDING, Status.PASSED, "its pages are exactly what those facts give")
    elif opened.form:
        detail = "its pages are not what this release makes of those facts; rely on a report that you make yourself"
        yield CheckResult(Check.REPORT_WORDING, Status.INCOMPLETE, detail)
    subject = subject_of(then, report.facts.scope, then.case_of)
    yield from _check_verdicts(report, then, subject)
    yield from (each for each in check(then, subject) if not _is_admitted(each, report))


def _true_facts(report: schema.Report, then: Examination) -> schema.Facts:
    """Works the facts out again, taking the report's word for what its own auditor found beyond the ledger."""
    stated = {each.id: each.answer.own.model_dump() for each in report.facts.requests if each.answer}

    def judge(request: pb.Request) -> Case:
        own = stated.get(request.id.hex(), {}) | {"refused_test": then.unrecorded.has_refused_test(request)}
        case = then.judge(request, OwnChecks(**own))
        return format_1.by_version_1(case) if report.format == 1 else case

    if report.format == 1:
        format_1.require_version_1(then.state.in_force.number)
    subject = subject_of(then, report.facts.scope, judge)
    true = facts.facts_of(then, subject)
    return format_1.as_stated(true, subject.cases) if report.format == 1 else true


def _check_verdicts(report: schema.Report, then: Examination, subject: Subject) -> Iterator[CheckResult]:
    """Yields a finding wherever a true report's verdict is not the one to rely on."""
    for stated, case in zip(report.facts.requests, subject.cases, strict=True):
        today = then.judge(case.request, OwnChecks()).answer
        if stated.answer is None and today.verdict != stated.verdict:
            detail = f"{stated.verdict} by version 1 of the rules, as it says, and {today.verdict} by today's"
            yield CheckResult(Check.REPORT_VERDICT, _BY_EXIT_STATUS[today.exit_status], detail, request=stated.id)
        elif stated.answer and stated.answer.own.false_answers and case.answer.own.false_answers == 0:
            detail = "its auditor found signed answers false, and this audit's repeat of the test finds them true"
            yield CheckResult(Check.REPORT_VERDICT, Status.INCOMPLETE, detail, request=stated.id)


def _is_admitted(found: CheckResult, report: schema.Report) -> bool:
    """Tells whether the report itself gives this bad news. It cannot excuse a check of the evidence."""
    if found.check == Check.UNRECORDED:
        return any(each.id == found.id for each in report.checks.findings)
    if found.check == Check.REPEATED_TEST and found.status == Status.FAILED:
        return any(each.id == found.request and each.answer and each.false_answers for each in report.facts.requests)
    excuses = {"failed": (Status.FAILED, Status.INCOMPLETE), "incomplete": (Status.INCOMPLETE,)}
    stated = report.checks.deletions.get(found.request or "") if found.check == Check.DELETION else None
    return stated is not None and found.status in excuses.get(stated.status, ())


def _check_date(stated: schema.Facts, past: Evidence, now: Examination) -> list[CheckResult]:
    """Checks the report's date, since true facts of an early block under a late date would give a false verdict."""
    date_ms, known_ms = milliseconds(stated.ledger.as_of), now.evidence.as_of_ms
    if is_ahead(date_ms, known_ms):
        detail = f"it is dated {stamp(date_ms)}, which by this machine's clock is still to come"
        return [CheckResult(Check.REPORT_DATE, Status.FAILED, detail)]
    for request in now.requests():
        known = {entry.transaction for entry in request_history.entries(past.world_state, request.id)}
        for entry in request_history.entries(now.evidence.world_state, request.id):
            if entry.transaction not in known and entry.time_ms < date_ms - CLOCK_SLACK_MS:
                detail = f"block {entry.block}: it is older than the report, which omits it"
                return [CheckResult(Check.REPORT_DATE, Status.FAILED, detail)]
    if any(known_ms <= milliseconds(each.deadline) < date_ms and _waits(each) for each in stated.requests):
        detail = "a request fell due after the trust file was made; get a newer one"
        return [CheckResult(Check.REPORT_DATE, Status.INCOMPLETE, detail)]
    return []


def _waits(request: schema.Request) -> bool:
    """Tells whether the verdict would be another if the deadline had not passed."""
    return request.overdue or not request.done or bool(request.answer and request.answer.retraining)
