"""Runs an audit of one scope, and shows what it concludes."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from chaincode import verdict_text
from fedwitness.audit.check_result import OF_CONDUCT, Check, CheckResult, Status, worst
from fedwitness.audit.checks.case import Case
from fedwitness.audit.checks.examination import Examination
from fedwitness.audit.checks.repeat import Repeater
from fedwitness.audit.checks.reward_claims import check_claim
from fedwitness.audit.checks.rounds import WITHHELD, check_round
from fedwitness.audit.evidence.load import Evidence, Refuted
from fl_core.base.clock import iso, stamp
from fl_core.base.text import printable

Source = Callable[[], AbstractContextManager[Evidence]]
_HEADLINES = {0: "VERIFIED", 1: "FAILED", 3: "INCOMPLETE"}
_FAULTS = {
    Check.DELETION: "files that were to be deleted were not",
    Check.REPEATED_TEST: "the gateway signed false answers",
    Check.REPORT_VERDICT: "a request was not met by today's rules",
}
_TRIES = 3
_OF_THE_LEDGER = (Check.PEERS, Check.SUCCESSION)  # no file is missing when these are incomplete


@dataclass
class Conclusion:
    """What an audit found. The requests' verdicts stand only if it `is_sound`."""

    subject: str
    checks: list[CheckResult]
    requests: list[Case] = field(default_factory=list)
    in_full: bool = False  # the one case is the subject
    judges_cases: bool = True
    as_of_ms: int = 0
    single_party: bool = False
    versions: tuple[int, ...] = ()  # of the rules, by which the blocks were replayed
    more: dict[str, Any] = field(default_factory=dict)

    @property
    def is_sound(self) -> bool:
        """Tells whether the evidence is true. Kept files and false answers are faults that it shows."""
        return worst(f for f in self.checks if f.check not in OF_CONDUCT) != Status.FAILED

    @property
    def exit_status(self) -> int:
        """Returns the worst of the checks and the answers. In an audit of everything, PENDING is no fault."""
        judged = [case for case in self.requests if self.in_full or not case.is_pending]
        judged = judged if self.judges_cases else []
        statuses = {worst(self.checks).exit_status, *(case.answer.exit_status for case in judged)}
        return 1 if 1 in statuses else max(statuses)

    @property
    def result(self) -> str:
        """Returns VERIFIED, FAILED or INCOMPLETE."""
        return _HEADLINES[self.exit_status]

    def facts(self) -> dict[str, Any]:
        return {
            "subject": self.subject,
            "result": self.result,
            "as_of": iso(self.as_of_ms) if self.as_of_ms else None,
            "single_party": self.single_party,
            "versions": list(self.versions),
            "checks": [each.facts() for each in self.checks],
            "requests": [case.facts() for case in self.requests if self.is_sound],
            **self.more,
        }

    def render(self) -> str:
        width = max(len(finding.title) for finding in self.checks)
        lines = [f"{f.status:<10}  {f.title:<{width}}  {printable(f.detail)}" for f in self.checks] + [""]
        if not self.is_sound:
            return "\n".join([*lines, f"FAILED: {self.subject}. The evidence is wrong, so it supports no conclusion."])
        if self.in_full:
            lines += [*self.requests[0].explain(), verdict_text.LIMITS]
        else:
            lines += map(Case.summary, self.requests)
        lines += [verdict_text.SINGLE_PARTY] if self.single_party else []
        if worst(self.checks) == Status.INCOMPLETE and self.exit_status == 1:
            lines.append(f"FAILED: {self.subject}. A request was not met, and not every check could be made.")
        elif worst(self.checks) == Status.INCOMPLETE:
            lines.append(f"INCOMPLETE: {self.subject}. Nothing was found wrong, but not every check could be made.")
        elif worst(self.checks) == Status.FAILED:
            lines.append(f"FAILED: {self.subject}. The records are sound, but {self._faults()}.")
        elif not self.in_full:
            lines.append(f"{self.result}: {self.subject}, as of {stamp(self.as_of_ms)}{self._caveat()}.")
        return "\n".join(lines)

    def _faults(self) -> str:
        failed = {finding.check for finding in self.checks if finding.status == Status.FAILED}
        return " and ".join(words for check, words in _FAULTS.items() if check in failed)

    def _caveat(self) -> str:
        if self.exit_status:
            return "; the records are sound, but not every request was satisfied"
        attested = {finding.check for finding in self.checks if finding.status == Status.ATTESTED}
        unsigned = "; not every organisation signed the successor" if Check.SUCCESSION in attested else ""
        if attested <= {Check.SUCCESSION}:
            return unsigned
        if any(WITHHELD in finding.detail for finding in self.checks):
            return f"{unsigned}; rounds are attested only, since this auditor's invite gives no updates"
        return f"{unsigned}; what was erased is attested only"


Scope = Callable[[Examination], Conclusion]


def verify(source: Source, scope: Scope, repeater: Repeater) -> Conclusion:
    """Audits one scope. If an erasure deletes a live ledger's files meanwhile, it starts again on the newer ledger."""
    conclusion, height = None, 0
    for _ in range(_TRIES):
        try:
            with source() as evidence:
                if conclusion and evidence.world_state.height == height:
                    break
                conclusion, height = conclude(Examination(evidence, repeater), scope), evidence.world_state.height
        except Refuted as refutation:
            return Conclusion("the ledger", [refutation.finding])
        missed_files = any(f.status == Status.INCOMPLETE and f.check not in _OF_THE_LEDGER for f in conclusion.checks)
        if not (evidence.is_live and missed_files):
            break
    assert conclusion
    return conclusion


def conclude(examination: Examination, scope: Scope) -> Conclusion:
    conclusion, evidence = scope(examination), examination.evidence
    conclusion.versions = tuple(examination.versions())
    eras = ", and ".join(f"by version {number} from {stamp(since)}" for number, since in examination.versions().items())
    replayed = CheckResult(Check.VERSIONS, Status.PASSED, f"calls were run again {eras}")
    conclusion.checks[:0] = [*evidence.findings, replayed]
    conclusion.as_of_ms = evidence.as_of_ms
    conclusion.single_party = examination.state.federation.charter.single_party
    return conclusion


def one_round(number: int) -> Scope:
    return lambda exam: Conclusion(f"round {number}", check_round(exam.evidence, exam.ended_round(number)))


def one_request(prefix: str) -> Scope:
    def scope(examination: Examination) -> Conclusion:
        case = examination.case_of(examination.request(prefix))
        findings = examination.of_request(case) + examination.unrecorded.refusals(case.request)
        return Conclusion(f"request {case.request.id.hex()}", findings, [case], in_full=True)

    return scope


def one_claim(path: Path) -> Scope:
    def scope(examination: Examination) -> Conclusion:
        findings, established = check_claim(examination, path)
        return Conclusion("the claim", findings, more={"claim": established or None})

    return scope


def everything(examination: Examination) -> Conclusion:
    findings, cases = examination.of_rounds(examination.ended_rounds()), examination.cases()
    findings += of_requests(examination, cases) + examination.unrecorded.refusals()
    return Conclusion("the whole ledger", findings, cases)


def of_requests(examination: Examination, cases: Sequence[Case]) -> list[CheckResult]:
    """Checks requests, and names each finding after its own. The judged models' rounds are left to the caller."""
    return [replace(each, request=case.request.id.hex()) for case in cases for each in examination.of_erasure(case)]
