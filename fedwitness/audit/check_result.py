"""The result of one named check. Only a check that ran can pass."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from fl_core.ledger.validation import chain


class Status(StrEnum):
    """How a check came out, from best to worst."""

    PASSED = "ok"
    ATTESTED = "attested"  # the files were lawfully erased or withheld, so the endorsed result is taken as given
    INCOMPLETE = "incomplete"
    FAILED = "FAILED"

    @property
    def exit_status(self) -> int:
        return {Status.FAILED: 1, Status.INCOMPLETE: 3}.get(self, 0)


class Check(StrEnum):
    """Every check. Its name, in lower case, is its id and never changes. Its value is its title, and may."""

    GENESIS = chain.GENESIS
    HASH_CHAIN = chain.HASH_CHAIN
    ORDERER_SIGNATURE = chain.ORDERER_SIGNATURE
    CONFIGURATION = chain.CONFIGURATION
    VALIDITY = chain.VALIDITY
    CHARTER = "charter"
    CONTRACT = "contract rules"
    CHECKPOINT = "saved checkpoint"
    PEERS = "peers agree"
    BUNDLE = "bundle format"
    TRUSTED_HEAD = "trusted head"
    UNRECORDED = "unrecorded filing"
    SUCCESSION = "succession"
    VERSIONS = "versions of the rules"

    ROUNDS = "rounds"
    SELECTION = "selection"
    STATEMENTS = "statements"
    QUORUM = "quorum"
    ABANDONMENT = "abandonment"
    FILES = "files"
    AGGREGATE = "aggregate"
    ENDORSEMENT = "endorsement"
    ACCUMULATOR = "accumulator"

    REQUEST = "request"
    WATERMARK_TEST = "watermark test"
    REPEATED_TEST = "repeated test"
    NON_MEMBERSHIP = "non-membership"
    DELETION = "deletion"

    CLAIM_SIGNATURE = "claim's signature"
    CONTRIBUTIONS = "contributions"

    REPORT_LEDGER = "report's ledger"
    REPORT_SIGNATURE = "report's signature"
    REPORT_FACTS = "report's facts"
    REPORT_WORDING = "report's wording"
    REPORT_DATE = "report's date"
    REPORT_VERDICT = "report's verdict"


# These find fault with what the operator did. Any other failure means that the evidence itself is wrong.
OF_CONDUCT = (Check.DELETION, Check.REPEATED_TEST, Check.REPORT_VERDICT)


@dataclass(frozen=True)
class CheckResult:
    """How one check came out. In an audit of several rounds or requests, it says which it is about."""

    check: Check
    status: Status
    detail: str
    round: int | None = None
    request: str | None = None  # its id, in hexadecimal

    @property
    def id(self) -> str:
        return self.check.name.lower()

    @property
    def title(self) -> str:
        if self.request:
            return f"{self.request[:12]} {self.check}"
        return self.check.value if self.round is None else f"round {self.round} {self.check}"

    def facts(self) -> dict[str, Any]:
        return vars(self) | {"id": self.id, "check": self.title, "status": self.status.name.lower()}


def worst(findings: Iterable[CheckResult]) -> Status:
    return max((finding.status for finding in findings), key=list(Status).index, default=Status.PASSED)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def spans(numbers: Iterable[int]) -> str:
    """Writes numbers as ranges, such as "1-4, 7"."""
    runs: list[list[int]] = []
    for number in sorted(set(numbers)):
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)
