"""Making a report, only ever from evidence that has passed, and checking one against a ledger."""

from collections.abc import Sequence
from pathlib import Path

from fedwitness.audit.check_result import Check, CheckResult, Status
from fedwitness.audit.checks import run
from fedwitness.audit.checks.examination import Examination
from fedwitness.audit.checks.run import Conclusion, Scope
from fedwitness.audit.evidence import request_history
from fedwitness.audit.evidence.load import earlier
from fedwitness.audit.report import facts, rendering, schema, signature
from fl_core.base.clock import milliseconds, stamp
from fl_core.base.errors import BadInput, Failed
from fl_core.base.files import write_private
from fl_core.ledger.protocol.identity import Identity, caller_of

_COMMIT_DELAY_MS = 300_000  # a transaction is dated when it is proposed, and hosts' clocks differ


class Reporter:
    def __init__(self, identity: Identity, request: str | None, rounds: tuple[int, int] | None) -> None:
        self._identity, self._request, self._rounds = identity, request, rounds

    def examine(self, examination: Examination) -> Conclusion:
        request = None if self._request is None else examination.case(self._request).request.id.hex()
        covers, evidence = schema.Scope(request=request, rounds=self._rounds), examination.evidence
        if not evidence.chain.replay.channel.member(self._identity.creator):
            raise BadInput("this folder's auditor is not one of this ledger's, so it cannot sign a report of it")
        conclusion = _examine(examination, covers)
        if conclusion.is_sound:
            signer = caller_of(self._identity.creator)
            self.report = schema.Report(
                auditor=schema.Auditor(organisation=signer.organisation, certificate=signer.certificate_digest.hex()),
                facts=facts.facts_of(examination, covers),
                checks=_checks(examination, covers, evidence.findings + conclusion.checks),
            )
        conclusion.subject = "the report's evidence"
        return conclusion

    def write(self, outputs: Sequence[Path], csv_folder: Path | None) -> None:
        """After an examination that was sound."""
        for path in outputs:
            write_private(path, signature.seal(self.report, self._identity, path.suffix.lower()))
        if csv_folder:
            for name, contents in rendering.tables(self.report).items():
                write_private(csv_folder / name, contents)


def require_known_forms(outputs: Sequence[Path]) -> None:
    for path in outputs:
        if path.suffix.lower() not in signature.SUFFIXES:
            raise BadInput(
                f"{path} should end in one of {', '.join(signature.SUFFIXES)}; for tables, give --csv a folder"
            )


def of_report(path: Path) -> Scope:
    """Whether the report is true. The ledger may have grown since, and the verdicts shown are today's."""

    def scope(now: Examination) -> Conclusion:
        try:
            opened = signature.unseal(path)
        except Failed as problem:
            return Conclusion("the report", [CheckResult(Check.REPORT_SIGNATURE, Status.FAILED, str(problem))])
        report, evidence = opened.sealed.report, now.evidence
        ledger = report.facts.ledger
        if (evidence.world_state.hash_at(ledger.blocks - 1) or b"").hex() != ledger.head:
            detail = f"block {ledger.blocks - 1}: this ledger does not have the block on which the report ends"
            return Conclusion("the report", [CheckResult(Check.REPORT_LEDGER, Status.FAILED, detail)])
        with earlier(
            evidence, ledger.blocks, milliseconds(ledger.as_of), [*map(bytes.fromhex, ledger.unrecorded)]
        ) as past:
            try:
                signature.check_signature(opened, past.chain.replay.channel)
            except Failed as problem:
                return Conclusion("the report", [CheckResult(Check.REPORT_SIGNATURE, Status.FAILED, str(problem))])
            findings = _compare(opened, Examination(past, now)) + _check_date(report.facts, now)
        shown = {request.id for request in report.facts.requests}
        cases = [case for case in now.cases() if case.request.id.hex() in shown]
        return Conclusion("the report", findings, cases, judges_cases=False)

    return scope


def _check_date(stated: schema.Facts, now: Examination) -> list[CheckResult]:
    """True facts of an early block, under a late date, would make a request that was met look overdue."""
    date_ms, state = milliseconds(stated.ledger.as_of), now.evidence.world_state
    for entry in (entry for case in now.cases() for entry in request_history.entries(state, case.request.id)):
        if entry.block >= stated.ledger.blocks and entry.time_ms < date_ms - _COMMIT_DELAY_MS:
            return [
                CheckResult(
                    Check.REPORT_DATE,
                    Status.FAILED,
                    f"block {entry.block}: it is older than the report, which omits it",
                )
            ]
    if any(now.evidence.as_of_ms <= milliseconds(each.deadline) < date_ms and each.overdue for each in stated.requests):
        return [
            CheckResult(
                Check.REPORT_DATE,
                Status.INCOMPLETE,
                "a request fell due after the trust file was made; get a newer one",
            )
        ]
    return []


def _examine(examination: Examination, covers: schema.Scope) -> Conclusion:
    cases = facts.cases_in(examination, covers)
    lines = (round_ for case in cases for round_ in examination.line_of(case))
    rounds = {round_.number: round_ for round_ in (*facts.rounds_in(examination, covers), *lines)}
    findings = examination.of_rounds(list(rounds.values()))
    return Conclusion("the report", findings + run.of_requests(examination, cases), cases, judges_cases=False)


def _checks(examination: Examination, covers: schema.Scope, findings: Sequence[CheckResult]) -> schema.Checks:
    def check(finding: CheckResult) -> schema.Check:
        return schema.Check(check=finding.title, status=finding.facts()["status"], detail=finding.detail)

    return schema.Checks(
        findings=[check(finding) for finding in findings],
        rounds={round_.number: examination.how_far_checked(round_) for round_ in facts.rounds_in(examination, covers)},
        deletions={each.request: check(each) for each in findings if each.request and each.check == Check.DELETION},
    )


def _compare(opened: signature.Opened, then: Examination) -> list[CheckResult]:
    report = opened.sealed.report
    findings = [
        CheckResult(
            Check.REPORT_SIGNATURE, Status.PASSED, f"by an auditor of {report.auditor.organisation}; nothing was edited"
        )
    ]
    block = f"block {report.facts.ledger.blocks - 1}"
    try:
        true = facts.facts_of(then, report.facts.scope)
    except BadInput as problem:
        return [*findings, CheckResult(Check.REPORT_FACTS, Status.FAILED, f"{block}: {problem}")]
    if differing := [name for name, value in true if value != getattr(report.facts, name)]:
        return [
            *findings,
            CheckResult(
                Check.REPORT_FACTS, Status.FAILED, f"{block}: the ledger gives other {' and '.join(differing)}"
            ),
        ]
    findings.append(
        CheckResult(
            Check.REPORT_FACTS,
            Status.PASSED,
            f"the ledger gives the same, at {block} and {stamp(then.evidence.as_of_ms)}",
        )
    )
    if opened.form and opened.form.render(report) == opened.body:
        findings.append(CheckResult(Check.REPORT_WORDING, Status.PASSED, "its pages are exactly what those facts give"))
    elif opened.form:
        detail = "its pages are not what this release makes of those facts; rely on a report that you make yourself"
        findings.append(CheckResult(Check.REPORT_WORDING, Status.INCOMPLETE, detail))
    again = _examine(then, report.facts.scope)
    return findings + [each for each in again.checks if not _is_admitted(each, report)]


def _is_admitted(found: CheckResult, report: schema.Report) -> bool:
    """Tells whether the report itself says that this deletion is missing. It cannot excuse any other check."""
    excuses = {"failed": (Status.FAILED, Status.INCOMPLETE), "incomplete": (Status.INCOMPLETE,)}
    stated = report.checks.deletions.get(found.request or "") if found.check == Check.DELETION else None
    return stated is not None and found.status in excuses.get(stated.status, ())
