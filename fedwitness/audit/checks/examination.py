"""The checks of many rounds and of erasure requests. Each round is recomputed at most once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from chaincode.erasure import lineage
from chaincode.erasure.unlearning import condemned
from chaincode.erasure.verdict import verdict_on
from chaincode.rounds import lifecycle
from chaincode.rounds.lifecycle import has_ended
from chaincode.state import LedgerState, statement_of
from fedwitness.audit.check_result import Check, CheckResult, Status, counted, spans, worst
from fedwitness.audit.checks.rounds import block_of, check_round
from fedwitness.audit.evidence import filings
from fedwitness.audit.evidence.load import Evidence, Refuted
from fl_core.base.clock import stamp
from fl_core.base.errors import BadInput, Failed, Unavailable
from fl_core.messages.generated import records_pb2 as pb
from fl_core.terminal.progress import progress

MIN_PREFIX = 4

Outcome = tuple[CheckResult, ...]


@dataclass(frozen=True)
class Case:
    """A request as the contract judges it. The verdict stands only if its checks do."""

    request: pb.Request
    verdict: pb.Verdict
    recorded: bool  # false if an organisation received it, or its outcome, and the ledger does not show that


class Examination:
    def __init__(self, evidence: Evidence, later: "Examination | None" = None) -> None:
        """Rounds are checked on a `later` state of the ledger if there is one, which knows of later erasures."""
        self._later = later
        self.evidence, self.state = evidence, evidence.state()
        self._rounds: dict[int, Outcome] = {}
        self._outcomes: dict[Outcome, Outcome] = {}
        self.filings = list(evidence.filings)
        if evidence.is_live:
            self.filings = filings.still_unrecorded(evidence.state(), self.filings, evidence.as_of_ms)
        self._with_filings = self._take_filings()

    def cases(self) -> list[Case]:
        state = self._with_filings
        return [
            Case(
                request,
                verdict_on(state, request, self.evidence.as_of_ms),
                request == self.state.requests.get(request.id),
            )
            for request in sorted(state.requests.all(), key=lambda request: (request.received_ms, request.id))
        ]

    def case(self, prefix: str) -> Case:
        found = [case for case in self.cases() if case.request.id.hex().startswith(prefix.strip().lower())]
        if len(prefix.strip()) < MIN_PREFIX or len(found) > 1:
            raise BadInput("give more of the request's id; `audit requests` lists them")
        if not found:
            raise BadInput(f"this ledger has no request {prefix}; `audit requests` lists those that it has")
        return found[0]

    def ended_round(self, number: int) -> pb.Round:
        round_ = self.state.rounds.get(number)
        if round_ is None or not has_ended(round_):
            raise Unavailable(f"round {number} has not ended; the ledger is at round {self.state.head.last_round}")
        return round_

    def ended_rounds(self) -> list[pb.Round]:
        return [round_ for round_ in self.state.rounds.all() if has_ended(round_)]

    def of_round(self, round_: pb.Round) -> Outcome:
        """Without the details of checks that passed, so that the rounds of a long ledger share a few outcomes."""
        if self._later:
            return self._later.of_round(round_)
        if round_.number not in self._rounds:
            findings = check_round(self.evidence, round_)
            outcome = tuple(replace(each, detail="") if each.status == Status.PASSED else each for each in findings)
            self._rounds[round_.number] = self._outcomes.setdefault(outcome, outcome)
        return self._rounds[round_.number]

    def of_rounds(self, which: Sequence[pb.Round]) -> list[CheckResult]:
        """One line for the rounds that share an outcome, and one for each failure."""
        failures, groups = [], dict[tuple[Status, str], list[int]]()
        with progress("recomputing rounds") as report:
            for done, round_ in enumerate(which):
                report(done, len(which))
                findings = self.of_round(round_)
                failures += [replace(each, round=round_.number) for each in findings if each.status == Status.FAILED]
                if worst(findings) != Status.FAILED:
                    groups.setdefault((worst(findings), self.how_far_checked(round_)), []).append(round_.number)
        return failures + [
            CheckResult(Check.ROUNDS, status, f"{spans(numbers)}: {how}" + self._advice(status))
            for (status, how), numbers in groups.items()
        ]

    def how_far_checked(self, round_: pb.Round) -> str:
        """Says how far a round was checked, in a few words."""
        findings = self.of_round(round_)
        status = worst(findings)
        if status == Status.ATTESTED:
            return "attested, " + next(each.detail for each in findings if each.status == status)
        if status != Status.PASSED:
            return "failed" if status == Status.FAILED else "endorsed but not recomputed"
        if any(each.check == Check.AGGREGATE for each in findings):
            return "recomputed bit for bit"
        return "abandoned as the rules allow" if round_.number else "the initial model, intact"

    def of_request(self, case: Case) -> list[CheckResult]:
        return self.of_rounds(self.line_of(case)) + self.of_erasure(case)

    def line_of(self, case: Case) -> list[pb.Round]:
        """The rounds behind the judged model, if there is one yet."""
        return [] if case.verdict.kind == pb.Verdict.PENDING else lineage.line(self.state, case.verdict.model_round)

    def of_erasure(self, case: Case) -> list[CheckResult]:
        """The checks of a request that are no round's."""
        request = case.request
        if self.state.requests.get(request.id):
            detail = f"signed by the participant, and recorded on {stamp(self.state.requests[request.id].recorded_ms)}"
        else:
            detail = f"signed by the participant and countersigned by {request.countersigned_by}, but NOT on the ledger"
        findings = [CheckResult(Check.REQUEST, Status.PASSED, detail)]
        if request.HasField("test"):
            detail = "the probes and the coin are those committed to, and the gateway signed every answer"
            findings.append(CheckResult(Check.WATERMARK_TEST, Status.PASSED, detail))
        if case.verdict.kind != pb.Verdict.PENDING and request.rounds:
            findings.append(self._check_deletion(request))
        if case.verdict.kind != pb.Verdict.PENDING and case.verdict.lineage == pb.CLEAN:
            findings.append(self._check_absence(request, self.line_of(case)))
        return findings

    def _check_absence(self, request: pb.Request, line: Sequence[pb.Round]) -> CheckResult:
        """From the accumulators, which the rounds' checks have opened whole, and not from the request's own list."""
        updates = self.state.updates.many([(number, request.participant) for number in range(request.through + 1)])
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

    def _check_deletion(self, request: pb.Request) -> CheckResult:
        attempt = request.attempts[-1] if request.attempts else pb.Attempt()
        if not attempt.deleted_ms:
            if self.evidence.as_of_ms > request.deadline_ms:
                return CheckResult(Check.DELETION, Status.FAILED, "none is on record, and the deadline has passed")
            return CheckResult(Check.DELETION, Status.INCOMPLETE, "none is on record yet")
        state = self.evidence.state()
        models, updates = condemned(state, request)
        # A later request may have condemned more, which that request has to answer for.
        deleted = {each.id for each in state.requests.all() if each.attempts and each.attempts[-1].deleted_ms}
        due = [digest for digest in models + updates if lineage.erased_under(state, state.files[digest]) in deleted]
        with self.evidence.files(due) as store:
            kept = [digest for digest in due if store.has(digest)]
        if kept:
            block = block_of(self.evidence, state.requests.key(request.id))
            detail = (
                f"block {block} has it on record, but {len(kept):,} of its files were kept, such as {kept[0].hex()}"
            )
            return CheckResult(Check.DELETION, Status.FAILED, detail)
        files = f"{counted(attempt.deleted_models, 'model')} and {counted(attempt.deleted_updates, 'update')}"
        return CheckResult(Check.DELETION, Status.ATTESTED, f"every endorser found {files} gone from the store")

    def _advice(self, status: Status) -> str:
        return f"; {self.evidence.how_to_get_files}" if status == Status.INCOMPLETE else ""

    def _take_filings(self) -> LedgerState:
        state = self.evidence.state()
        for encoded in self.filings:
            try:
                filings.take_into(state, encoded, self.evidence.as_of_ms)
            except (Failed, BadInput) as refusal:
                raise Refuted(CheckResult(Check.UNRECORDED, Status.FAILED, str(refusal))) from None
        return state
