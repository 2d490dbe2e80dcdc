"""Weighs the filings that an organisation received and the ledger does not hold."""

from chaincode.erasure.lineage import pseudonyms
from fedwitness.audit.check_result import Check, CheckResult, Status
from fedwitness.audit.evidence import filings
from fedwitness.audit.evidence.load import Evidence, Refuted
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import decode


class Unrecorded:
    """The ledger's state as it would be with those filings, and those that it can no longer take."""

    def __init__(self, evidence: Evidence) -> None:
        rehearsal = filings.rehearse_all(evidence.state, evidence.filings, evidence.as_of_ms)
        self.state, self._refused = rehearsal.state, rehearsal.refused
        damaged = [each for each in self._refused if each.is_damaged]
        if damaged and not evidence.is_live:
            raise Refuted(CheckResult(Check.UNRECORDED, Status.FAILED, damaged[0].reason))
        genuine = [each.encoded for each in self._refused if not each.is_damaged]
        # What a bundle, a trust file or a report has to pass on.
        self.filings = [*rehearsal.counted, *genuine] if evidence.is_live else list(evidence.filings)

    def has_refused_test(self, request: pb.Request) -> bool:
        refused = (each.filing for each in self._refused if not each.is_damaged)
        return any(each.HasField("outcome") and filings.subject_of(each) == request.id for each in refused)

    def refusals(self, about: pb.Request | None = None) -> list[CheckResult]:
        """Returns a finding for each filing that cannot be recorded: for all, or for those of one request's author."""
        return [_finding(each) for each in self._refused if about is None or _concerns(each, about)]


def _concerns(refusal: filings.Refusal, request: pb.Request) -> bool:
    if refusal.is_damaged:
        return True  # nobody can tell whose it was
    if refusal.filing.HasField("outcome"):
        return filings.subject_of(refusal.filing) == request.id
    return decode(pb.ErasureRequest, refusal.filing.request.body).participant in pseudonyms(request)


def _finding(refusal: filings.Refusal) -> CheckResult:
    what = "a damaged file in this folder's audit/unrecorded"
    if not refusal.is_damaged:
        what = "a test for request" if refusal.filing.HasField("outcome") else "request"
        what = f"{what} {filings.subject_of(refusal.filing).hex()}"
    return CheckResult(
        Check.UNRECORDED, Status.INCOMPLETE, f"{what} was received and cannot be recorded: {refusal.reason}"
    )
