"""The one answer about an erasure request: its stage, verdict, lateness and exit status.

Every command, JSON and report prints an `Answer`, and works out none of it again. `answer_to` starts from the ledger's
state, and `answer_in` from a node's endorsed read; both end in `_answer`.
"""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import NamedTuple

from chaincode import versions
from chaincode.erasure.grounds import grounds_in_version_1, grounds_of
from chaincode.erasure.stage import Stage, stage_of
from chaincode.erasure.verdict import (
    BEST_TO_WORST,
    NOTHING_CHECKED,
    OwnChecks,
    accusers,
    met_at,
    old_verdict,
    verdict_from,
)
from chaincode.state import LedgerState
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.generated.records_pb2 import Verdict

__all__ = ["Adverse", "Answer", "OwnChecks", "Retraining", "answer_in", "answer_to", "name_of"]

_EXIT_STATUSES = {
    Verdict.FORGOTTEN: 0,
    Verdict.APPROXIMATELY_FORGOTTEN: 0,
    Verdict.EXCLUDED_BY_LINEAGE: 0,
    Verdict.NOT_FORGOTTEN: 1,
    Verdict.PENDING: 3,
    Verdict.INCONCLUSIVE: 3,
    Verdict.DISPUTED: 3,
}


class Adverse(StrEnum):
    """A finding against the operator. Those on the ledger stay on show for good, whatever the verdict becomes."""

    DEADLINE_MISSED = auto()
    DECLARED_EARLY = auto()  # it was declared done before it was met
    MARK_PRESENT = auto()
    FALSE_ANSWERS = auto()
    FILES_KEPT = auto()
    TEST_REFUSED = auto()


class Retraining(NamedTuple):
    """How many rounds of training are behind the judged model, and how many the federation has to regain."""

    regained: int
    target: int


@dataclass(frozen=True)
class Answer:
    """All that anyone is told about a request."""

    request: pb.Request
    own: OwnChecks
    judged: Verdict  # the worst of `by_version`
    by_version: dict[int, Verdict]  # today's rules, and the request's own if those are older
    met_ms: int | None
    overdue: bool
    testable: bool
    retraining: Retraining | None  # None if the judged model lacks no round

    @property
    def stage(self) -> Stage:
        return stage_of(self.request)

    @property
    def kind(self) -> Verdict.Kind:
        return self.judged.kind

    @property
    def verdict(self) -> str:
        return name_of(self.kind)

    @property
    def exit_status(self) -> int:
        return _EXIT_STATUSES[self.kind]

    @property
    def met(self) -> bool:
        return self.met_ms is not None

    @property
    def late(self) -> bool:
        return self.met_ms is not None and self.met_ms > self.request.deadline_ms

    @property
    def repeated_by(self) -> tuple[str, ...]:
        """Returns the organisations that have recorded a repeat of the test. One's own repeat is in `own`."""
        return tuple(sorted({recheck.organisation for recheck in self.request.rechecks}))

    @property
    def adverse(self) -> tuple[Adverse, ...]:
        request, own = self.request, self.own
        early = any(each.done_ms and not 0 < each.deleted_ms <= each.done_ms for each in request.attempts)
        found = {
            Adverse.DEADLINE_MISSED: self.overdue or self.late,
            Adverse.DECLARED_EARLY: early and request.rounds,
            Adverse.MARK_PRESENT: request.test.finding == pb.PRESENT,
            Adverse.FALSE_ANSWERS: accusers(request) or own.false_answers,
            Adverse.FILES_KEPT: own.kept_files or own.kept_files_alleged,
            Adverse.TEST_REFUSED: own.refused_test,
        }
        return tuple(finding for finding, holds in found.items() if holds)


def name_of(kind: Verdict.Kind) -> str:
    return Verdict.Kind.Name(kind).replace("_", " ")


def answer_to(state: LedgerState, request: pb.Request, time_ms: int, own: OwnChecks = NOTHING_CHECKED) -> Answer:
    """Returns the answer about a request at a time, from the ledger's state and the caller's own checks."""
    grounds = grounds_of(state, request, time_ms)
    return _answer(state.federation, request, grounds, old_verdict(state, request, time_ms), own)


def answer_in(federation: pb.Federation, head: pb.Head, reply: pb.Reply, own: OwnChecks = NOTHING_CHECKED) -> Answer:
    """Returns the answer about the request in an endorsed read."""
    if not reply.HasField("grounds"):
        grounds = grounds_in_version_1(head, reply.request, reply.verdict)
        return _answer(federation, reply.request, grounds, reply.verdict, own)
    old = reply.old_verdict if reply.HasField("old_verdict") else None
    return _answer(federation, reply.request, reply.grounds, old, own)


def _answer(
    federation: pb.Federation, request: pb.Request, grounds: pb.Grounds, old: Verdict | None, own: OwnChecks
) -> Answer:
    today = verdict_from(federation, request, grounds, own)
    by_version = {versions.V2.number: today} if old is None else {versions.V1.number: old, versions.V2.number: today}
    short = grounds.depth < grounds.target_depth
    return Answer(
        request=request,
        own=own,
        judged=max(by_version.values(), key=lambda verdict: BEST_TO_WORST.index(verdict.kind)),
        by_version=by_version,
        met_ms=met_at(request, grounds),
        overdue=today.overdue,
        testable=all(verdict.testable for verdict in by_version.values()),
        retraining=Retraining(grounds.depth, grounds.target_depth) if short else None,
    )
