"""The result of one named check. Only a check that ran can pass."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum


class Status(StrEnum):
    """How a check came out, from best to worst."""

    PASSED = "ok"
    ATTESTED = "attested"  # the files were lawfully erased, so the endorsed result is taken as given
    INCOMPLETE = "incomplete"
    FAILED = "FAILED"

    @property
    def exit_status(self) -> int:
        return {Status.FAILED: 1, Status.INCOMPLETE: 3}.get(self, 0)


@dataclass(frozen=True)
class CheckResult:
    """One check's name, status and detail."""

    check: str
    status: Status
    detail: str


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
