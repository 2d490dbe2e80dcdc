"""Checks that the files whose deletion is on record are still gone."""

from dataclasses import dataclass

from chaincode.erasure.answer import Answer
from fedwitness.audit.check_result import Check, CheckResult, Status, counted
from fedwitness.audit.evidence import request_history
from fedwitness.audit.evidence.load import Evidence
from fl_core.messages.generated import records_pb2 as pb


@dataclass(frozen=True)
class Deletion:
    """What a search found of the files that one request's deletions covered."""

    kept: int = 0
    alleged: int = 0  # on one organisation's word alone
    result: CheckResult | None = None  # None if no deletion is on record


def check_deletion(evidence: Evidence, request: pb.Request) -> Deletion:
    """Looks for every file that any deletion for this request covered, whatever has happened since."""
    covered = request_history.deleted_for(evidence.world_state, request.id)
    if not covered:
        return Deletion()
    search, block = evidence.search(), max(covered.values())
    kept, alleged = sorted(search.kept.intersection(covered)), sorted(search.alleged.intersection(covered))
    gone = f"every endorser found {counted(len(covered), 'file')} gone from the store"
    if kept:
        status = Status.FAILED
        detail = f"block {block} has it on record, but {len(kept):,} of its files were kept, such as {kept[0].hex()}"
    elif alleged:
        status = Status.INCOMPLETE
        detail = f"one organisation alone says that {len(alleged):,} of its files were kept, such as {alleged[0].hex()}"
    elif search.trouble:
        status, detail = Status.INCOMPLETE, f"{gone}, but {search.trouble}"
    elif search.by and block <= search.through_block:
        status, detail = Status.ATTESTED, f"{gone}, and {search.by} found none of them back"
    else:
        status, detail = Status.ATTESTED, f"{gone}; nobody has looked since"
    return Deletion(len(kept), len(alleged), CheckResult(Check.DELETION, status, detail))


def missing_deletion(answer: Answer) -> CheckResult:
    """Returns the result for a request whose deletion is not on record. The verdict says whether that is a fault."""
    if answer.overdue and answer.kind == pb.Verdict.NOT_FORGOTTEN:
        return CheckResult(Check.DELETION, Status.FAILED, "none is on record, and the deadline has passed")
    return CheckResult(Check.DELETION, Status.INCOMPLETE, "none is on record yet")
