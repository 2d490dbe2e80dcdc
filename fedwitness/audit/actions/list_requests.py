"""Lists erasure requests with their answers, for `audit requests`. It recomputes no round and repeats no test."""

from dataclasses import dataclass

from chaincode.verdict_text import SINGLE_PARTY
from fedwitness.audit.check_result import counted
from fedwitness.audit.checks.case import Case
from fedwitness.audit.checks.deletion import check_deletion
from fedwitness.audit.checks.sources import Sources
from fl_core.base.clock import stamp


@dataclass(frozen=True)
class Listing:
    """The requests that were asked for, in words, and the command's exit status."""

    cases: list[Case]
    text: str
    exit_status: int


def list_requests(sources: Sources, due_within: int | None) -> Listing:
    """Lists every request, or only the unmet ones that are due within so many days. Any of those gives exit 1."""
    with sources.examination() as examination:
        evidence = examination.evidence
        cases = [case for case in examination.cases() if due_within is None or case.is_due_within(due_within)]
        deletions = (check_deletion(evidence, case.request).result for case in cases)
        sources.warn_of([*examination.unrecorded.refusals(), *filter(None, deletions)])
        as_of = f"as of {stamp(evidence.as_of_ms)}"
        caveats = [SINGLE_PARTY] if examination.state.federation.charter.single_party else []
    if cases:
        text = "\n".join([*map(Case.summary, cases), f"({as_of})", *caveats])
    elif due_within is None:
        text = f"There are no erasure requests, {as_of}."
    else:
        soon = f" or due within {counted(due_within, 'day')}" if due_within else ""
        text = f"No request is overdue{soon}, {as_of}."
    return Listing(cases, text, 1 if cases and due_within is not None else sources.exit_status)
