"""The checks of many rounds and of erasure requests. Each round is recomputed, and each test repeated, at most once."""

from collections.abc import Sequence
from dataclasses import replace
from enum import StrEnum, auto
from itertools import product

from chaincode import versions
from chaincode.charters import charters_since
from chaincode.erasure import lineage
from chaincode.erasure.answer import OwnChecks, answer_to
from chaincode.erasure.stage import current_attempt
from chaincode.rounds import lifecycle
from chaincode.rounds.lifecycle import has_ended
from chaincode.state import statement_of
from fedwitness.audit.check_result import Check, CheckResult, Status, counted, spans, worst
from fedwitness.audit.checks.case import Case
from fedwitness.audit.checks.deletion import check_deletion, missing_deletion
from fedwitness.audit.checks.repeat import Repeat, Repeater
from fedwitness.audit.checks.rounds import block_of, check_round
from fedwitness.audit.checks.unrecorded import Unrecorded
from fedwitness.audit.evidence.load import Evidence
from fl_core.base.clock import stamp
from fl_core.base.errors import BadInput, Unavailable
from fl_core.messages.generated import records_pb2 as pb
from fl_core.terminal.progress import progress

MIN_PREFIX = 4

Outcome = tuple[CheckResult, ...]


class Extent(StrEnum):
    """How far a round was checked."""

    RECOMPUTED = auto()
    INITIAL = auto()
    ABANDONED = auto()
    ERASED = auto()
    ENDORSED = auto()
    FAILED = auto()


EXTENTS = {
    Extent.RECOMPUTED: "recomputed bit for bit",
    Extent.INITIAL: "the initial model, intact",
    Extent.ABANDONED: "abandoned as the rules allow",
    Extent.ERASED: "attested, erased",
    Extent.ENDORSED: "endorsed but not recomputed",
    Extent.FAILED: "failed",
}


class Examination:
    """One audit's view of the evidence. With a `repeater`, it repeats the test of each request that it judges."""

    def __init__(
        self, evidence: Evidence, repeater: Repeater | None = None, later: "Examination | None" = None
    ) -> None:
        """Files are checked on a `later` state of the ledger if there is one, which knows of later erasures."""
        self._repeater, self._later = repeater, later
        self.evidence, self.state = evidence, evidence.state()
        self.unrecorded = Unrecorded(evidence)
        self._rounds: dict[int, Outcome] = {}
        self._outcomes: dict[Outcome, Outcome] = {}
        self._repeats: dict[bytes, Repeat] = {}

    def versions(self) -> dict[int, int]:
        """Returns each version of the rules that has been in force, with the time from which it was."""
        federation = self.state.federation
        first = versions.numbered(charters_since(federation)[0].version).number
        return dict(enumerate([federation.founded_ms, *federation.upgraded_ms], first))

    def requests(self) -> list[pb.Request]:
        """Returns every request in the order of receipt, whether or not the ledger holds it."""
        return sorted(self.unrecorded.state.requests.all(), key=lambda request: (request.received_ms, request.id))

    def request(self, prefix: str) -> pb.Request:
        found = [request for request in self.requests() if request.id.hex().startswith(prefix.strip().lower())]
        if len(prefix.strip()) < MIN_PREFIX or len(found) > 1:
            raise BadInput("give more of the request's id; `audit requests` lists them")
        if not found and (refused := [each for each in self.unrecorded.refusals() if prefix.strip() in each.detail]):
            raise Unavailable(refused[0].detail)
        if not found:
            raise BadInput(f"this ledger has no request {prefix}; `audit requests` lists those that it has")
        return found[0]

    def cases(self) -> list[Case]:
        return [self.case_of(request) for request in self.requests()]

    def case_of(self, request: pb.Request, repeat: Repeat | None = None) -> Case:
        """Makes this auditor's own checks of a request, and judges it. `repeat` is one that has been made already."""
        deletion, repeat = check_deletion(self.evidence, request), repeat or self._repeat(request)
        own = OwnChecks(
            kept_files=deletion.kept,
            kept_files_alleged=bool(deletion.alleged),
            false_answers=repeat.false_answers,
            refused_test=self.unrecorded.has_refused_test(request),
        )
        return replace(self.judge(request, own), not_repeated=repeat.obstacle)

    def judge(self, request: pb.Request, own: OwnChecks) -> Case:
        """Judges a request as an auditor would who had found `own`."""
        answer = answer_to(self.unrecorded.state, request, self.evidence.as_of_ms, own)
        return Case(answer, recorded=request == self.state.requests.get(request.id))

    def _repeat(self, request: pb.Request) -> Repeat:
        if not request.HasField("test"):
            return Repeat()
        if self._later:
            return self._later._repeat(self._later.unrecorded.state.requests.get(request.id) or pb.Request())
        if self._repeater and request.id not in self._repeats:
            self._repeats[request.id] = self._repeater.repeat(self.evidence, self.unrecorded.state, request)
        return self._repeats.get(request.id, Repeat())

    def ended_round(self, number: int) -> pb.Round:
        round_ = self.state.rounds.get(number)
        if round_ is None or not has_ended(round_):
            raise Unavailable(f"round {number} has not ended; the ledger is at round {self.state.head.last_round}")
        return round_

    def ended_rounds(self) -> list[pb.Round]:
        return [round_ for round_ in self.state.rounds.all() if has_ended(round_)]

    def of_round(self, round_: pb.Round) -> Outcome:
        """Checks a round. What passed has no detail, so that the rounds of a long ledger share a few outcomes."""
        if self._later:
            return self._later.of_round(round_)
        if round_.number not in self._rounds:
            findings = check_round(self.evidence, round_)
            outcome = tuple(replace(each, detail="") if each.status == Status.PASSED else each for each in findings)
            self._rounds[round_.number] = self._outcomes.setdefault(outcome, outcome)
        return self._rounds[round_.number]

    def of_rounds(self, which: Sequence[pb.Round]) -> list[CheckResult]:
        """Checks rounds, and returns one line for those that share an outcome and one for each failure."""
        failures, groups = [], dict[tuple[Status, str], list[int]]()
        with progress("recomputing rounds") as report:
            for done, round_ in enumerate(which):
                report(done, len(which))
                findings = self.of_round(round_)
                failures += [replace(each, round=round_.number) for each in findings if each.status == Status.FAILED]
                if worst(findings) != Status.FAILED:
                    groups.setdefault((worst(findings), self._in_words(round_)), []).append(round_.number)
        return failures + [
            CheckResult(Check.ROUNDS, status, f"{spans(numbers)}: {how}" + self._advice(status))
            for (status, how), numbers in groups.items()
        ]

    def extent_of(self, round_: pb.Round) -> Extent:
        findings = self.of_round(round_)
        if worst(findings) == Status.FAILED:
            return Extent.FAILED
        if worst(findings) == Status.INCOMPLETE or any(each.check == Check.ENDORSEMENT for each in findings):
            return Extent.ENDORSED
        if worst(findings) == Status.ATTESTED:
            return Extent.ERASED
        if any(each.check == Check.AGGREGATE for each in findings):
            return Extent.RECOMPUTED
        return Extent.ABANDONED if round_.number else Extent.INITIAL

    def _in_words(self, round_: pb.Round) -> str:
        attested = [each.detail for each in self.of_round(round_) if each.status == Status.ATTESTED]
        if worst(self.of_round(round_)) == Status.ATTESTED:
            return f"attested, {attested[0]}"
        return EXTENTS[self.extent_of(round_)]

    def of_request(self, case: Case) -> list[CheckResult]:
        return self.of_rounds(self.line_of(case)) + self.of_erasure(case)

    def line_of(self, case: Case) -> list[pb.Round]:
        """Returns the rounds behind the judged model, if there is one yet."""
        return [] if case.is_pending else lineage.line(self.state, case.answer.judged.model_round)

    def of_erasure(self, case: Case) -> list[CheckResult]:
        """Returns the checks of a request that are no round's."""
        request = case.request
        if self.state.requests.get(request.id):
            author = f"filed by {' and '.join(request.filed_by)}" if request.filed_by else "signed by the participant"
            detail = f"{author}, and recorded on {stamp(self.state.requests[request.id].recorded_ms)}"
        else:
            detail = f"signed by the participant and countersigned by {request.countersigned_by}, but NOT on the ledger"
        findings = [CheckResult(Check.REQUEST, Status.PASSED, detail)]
        if request.HasField("test"):
            detail = "the probes and the coin are those committed to, and the gateway signed every answer"
            findings.append(CheckResult(Check.WATERMARK_TEST, Status.PASSED, detail))
        findings += filter(None, [self._repeat(request).result, *self._deletions(case)])
        if not case.is_pending and case.answer.judged.lineage == pb.CLEAN:
            findings.append(self._check_absence(request, self.line_of(case)))
        return findings

    def _deletions(self, case: Case) -> list[CheckResult]:
        """Returns the worse of two checks: of the deletions on record, and that none is outstanding."""
        request = case.request
        results = [*filter(None, [check_deletion(self.evidence, request).result])]
        if request.rounds and not case.is_pending and not current_attempt(request).deleted_ms:
            results.append(missing_deletion(case.answer))
        return [each for each in results if each.status == worst(results)][:1]

    def _check_absence(self, request: pb.Request, line: Sequence[pb.Round]) -> CheckResult:
        """Checks that no covered update is on the line, by the opened accumulators and not the request's own list."""
        updates = self.state.updates.many(list(product(range(request.through + 1), lineage.pseudonyms(request))))
        covered = {statement_of(update).update for update in updates if update}
        trained = [round_ for round_ in line if round_.accumulators]
        for round_ in trained:
            opened = any(
                each.check == Check.ACCUMULATOR and each.status == Status.PASSED for each in self.of_round(round_)
            )
            if not opened or not covered.isdisjoint(lifecycle.members(self.evidence.state(), round_)):
                block = block_of(self.evidence, self.state.rounds.key(round_.number))
                return CheckResult(
                    Check.NON_MEMBERSHIP, Status.FAILED, f"block {block}: not shown for round {round_.number}"
                )
        detail = (
            f"none of {counted(len(covered), 'covered update')} is in any of {counted(len(trained), 'accumulator')}"
        )
        return CheckResult(Check.NON_MEMBERSHIP, Status.PASSED, detail)

    def _advice(self, status: Status) -> str:
        return f"; {self.evidence.how_to_get_files()}" if status == Status.INCOMPLETE else ""
