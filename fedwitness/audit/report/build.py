"""Makes a report, only ever from evidence that has passed its checks."""

from collections.abc import Sequence
from pathlib import Path

from fedwitness.audit.check_result import Check, CheckResult
from fedwitness.audit.checks.examination import Examination
from fedwitness.audit.checks.run import Conclusion
from fedwitness.audit.report import facts, rendering, schema, signature
from fedwitness.audit.report.subject import Subject, check, subject_of
from fl_core.base.errors import BadInput
from fl_core.base.files import write_private
from fl_core.ledger.protocol.identity import Identity, caller_of


class Reporter:
    """Examines the evidence for one report, and then signs and writes it."""

    def __init__(self, identity: Identity, request: str | None, rounds: tuple[int, int] | None) -> None:
        self._identity, self._request, self._rounds = identity, request, rounds

    def examine(self, examination: Examination) -> Conclusion:
        request = None if self._request is None else examination.request(self._request).id.hex()
        if not examination.evidence.chain.replay.channel.member(self._identity.creator):
            raise BadInput("this folder's auditor is not one of this ledger's, so it cannot sign a report of it")
        subject = subject_of(examination, schema.Scope(request=request, rounds=self._rounds), examination.case_of)
        conclusion = Conclusion("the report's evidence", check(examination, subject), subject.cases, judges_cases=False)
        if conclusion.is_sound:
            signer = caller_of(self._identity.creator)
            self.report = schema.Report(
                auditor=schema.Auditor(organisation=signer.organisation, certificate=signer.certificate_digest.hex()),
                facts=facts.facts_of(examination, subject),
                checks=_checks(examination, subject, examination.evidence.findings + conclusion.checks),
            )
        return conclusion

    def write(self, outputs: Sequence[Path], csv_folder: Path | None) -> None:
        """Writes the report of an examination that was sound."""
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


def _checks(examination: Examination, subject: Subject, findings: Sequence[CheckResult]) -> schema.Checks:
    def stated(each: CheckResult) -> schema.Check:
        return schema.Check(id=each.id, check=each.title, status=each.facts()["status"], detail=each.detail)

    return schema.Checks(
        findings=[stated(finding) for finding in findings],
        rounds={round_.number: examination.extent_of(round_) for round_ in subject.rounds},
        deletions={each.request: stated(each) for each in findings if each.request and each.check == Check.DELETION},
    )
