"""What `audit verify` concludes, and how it is shown."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from chaincode import verdict_text
from chaincode.erasure.stage import stage_of
from fedwitness.audit.check_result import Check, CheckResult, Status, worst
from fedwitness.audit.checks.examination import Case, Examination
from fedwitness.audit.checks.reward_claims import check_claim
from fedwitness.audit.checks.rounds import check_round
from fedwitness.audit.evidence.load import Evidence, Refuted
from fl_core.base.clock import iso, stamp
from fl_core.base.text import printable
from fl_core.messages.generated import records_pb2 as pb

Source = Callable[[], AbstractContextManager[Evidence]]
_HEADLINES = {0: "VERIFIED", 1: "FAILED", 3: "INCOMPLETE"}
_TRIES = 3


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
    more: dict[str, Any] = field(default_factory=dict)

    @property
    def is_sound(self) -> bool:
        """Files that were not deleted are the operator's fault, and do not put the evidence in doubt."""
        return worst(f for f in self.checks if f.check != Check.DELETION) != Status.FAILED

    @property
    def exit_status(self) -> int:
        """In an audit of everything, a request that is still within its deadline is no fault."""
        judged = [case for case in self.requests if self.in_full or case.verdict.kind != pb.Verdict.PENDING]
        judged = judged if self.judges_cases else []
        statuses = {worst(self.checks).exit_status, *(verdict_text.exit_status(case.verdict) for case in judged)}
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
            "checks": [each.facts() for each in self.checks],
            "requests": [facts_of(case) for case in self.requests if self.is_sound],
            **self.more,
        }

    def render(self) -> str:
        width = max(len(finding.title) for finding in self.checks)
        lines = [f"{f.status:<10}  {f.title:<{width}}  {printable(f.detail)}" for f in self.checks] + [""]
        if not self.is_sound:
            return "\n".join([*lines, f"FAILED: {self.subject}. The evidence is wrong, so it supports no conclusion."])
        if self.in_full:
            lines += [*verdict_text.explain(self.requests[0].request, self.requests[0].verdict), verdict_text.LIMITS]
        else:
            lines += map(summary_of, self.requests)
        lines += [verdict_text.SINGLE_PARTY] if self.single_party else []
        if worst(self.checks) == Status.INCOMPLETE and self.exit_status == 1:
            lines.append(f"FAILED: {self.subject}. A request was not met, and not every check could be made.")
        elif worst(self.checks) == Status.INCOMPLETE:
            lines.append(f"INCOMPLETE: {self.subject}. Nothing was found wrong, but not every check could be made.")
        elif worst(self.checks) == Status.FAILED:
            lines.append(f"FAILED: {self.subject}. The records are sound, but files that were to be deleted were not.")
        elif not self.in_full:
            lines.append(f"{self.result}: {self.subject}, as of {stamp(self.as_of_ms)}{self._caveat()}.")
        return "\n".join(lines)

    def _caveat(self) -> str:
        if self.exit_status:
            return "; the records are sound, but not every request was satisfied"
        return "; what was erased is attested only" if worst(self.checks) == Status.ATTESTED else ""


Scope = Callable[[Examination], Conclusion]


def verify(source: Source, scope: Scope) -> Conclusion:
    """An erasure may delete a live ledger's files during the audit, which then starts again on the newer ledger."""
    conclusion, height = None, 0
    for _ in range(_TRIES):
        try:
            with source() as evidence:
                if conclusion and evidence.world_state.height == height:
                    break
                conclusion, height = conclude(Examination(evidence), scope), evidence.world_state.height
        except Refuted as refutation:
            return Conclusion("the ledger", [refutation.finding])
        missed_files = any(f.status == Status.INCOMPLETE and f.check != Check.PEERS for f in conclusion.checks)
        if not (evidence.is_live and missed_files):
            break
    assert conclusion
    return conclusion


def conclude(examination: Examination, scope: Scope) -> Conclusion:
    conclusion, evidence = scope(examination), examination.evidence
    conclusion.checks[:0] = evidence.findings
    conclusion.as_of_ms = evidence.as_of_ms
    conclusion.single_party = examination.state.federation.charter.single_party
    return conclusion


def one_round(number: int) -> Scope:
    return lambda exam: Conclusion(f"round {number}", check_round(exam.evidence, exam.ended_round(number)))


def one_request(prefix: str) -> Scope:
    def scope(examination: Examination) -> Conclusion:
        case = examination.case(prefix)
        return Conclusion(f"request {case.request.id.hex()}", examination.of_request(case), [case], in_full=True)

    return scope


def one_claim(path: Path) -> Scope:
    def scope(examination: Examination) -> Conclusion:
        findings, established = check_claim(examination, path)
        return Conclusion("the claim", findings, more={"claim": established or None})

    return scope


def everything(examination: Examination) -> Conclusion:
    findings, cases = examination.of_rounds(examination.ended_rounds()), examination.cases()
    return Conclusion("the whole ledger", findings + of_requests(examination, cases), cases)


def of_requests(examination: Examination, cases: Sequence[Case]) -> list[CheckResult]:
    """Each finding is named after its request. The rounds behind the judged models are left to the caller."""
    return [replace(each, request=case.request.id.hex()) for case in cases for each in examination.of_erasure(case)]


def facts_of(case: Case) -> dict[str, Any]:
    return verdict_text.facts(case.request, case.verdict) | {"on_ledger": case.recorded}


def is_overdue(case: Case) -> bool:
    """Past its deadline, with the unlearning or the deletion still to come."""
    request = case.request
    undeleted = bool(request.rounds) and not (request.attempts and request.attempts[-1].deleted_ms)
    return case.verdict.overdue or (undeleted and case.verdict.as_of_ms > request.deadline_ms)


def summary_of(case: Case) -> str:
    request = case.request
    late = bool(request.attempts) and request.attempts[-1].done_ms > request.deadline_ms
    notes = {"OVERDUE": is_overdue(case), "done late": late, "not on the ledger": not case.recorded}
    return (
        f"{request.id.hex()}  {'partial' if request.partial else 'full':<7}  {stage_of(request):<10}  "
        f"due {stamp(request.deadline_ms)}  {verdict_text.verdict_name(case.verdict)}"
    ) + "".join(f", {note}" for note, holds in notes.items() if holds)
