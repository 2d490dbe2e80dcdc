"""Chooses where a command's evidence comes from: the live ledger, or a bundle with its trust file."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from fedwitness.audit.check_result import CheckResult, Status
from fedwitness.audit.checks.examination import Examination
from fedwitness.audit.evidence.auditor import Auditor
from fedwitness.audit.evidence.load import Evidence, bundled, live
from fedwitness.audit.evidence.trust import Trust
from fl_core.base.clock import now_ms
from fl_core.base.errors import BadInput
from fl_core.base.text import printable


@dataclass
class Sources:
    """The folder, or the bundle and trust file, that a command was given."""

    folder: Path
    organisation: str | None = None
    fresh: bool = False
    bundle: Path | None = None
    trust: Path | None = None
    checkpoint: Path | None = None
    exit_status: int = 0  # 3 once a check could not be made

    def __post_init__(self) -> None:
        if bool(self.bundle) != bool(self.trust) or (self.checkpoint and not self.bundle):
            raise BadInput(
                "--bundle and --trust go together, and --checkpoint with them; `audit trust` writes a trust file"
            )
        if self.fresh and (checkpoint := self.checkpoint if self.bundle else self.auditor.checkpoint):
            for each in [checkpoint, *([] if self.bundle else self.auditor.other_checkpoints())]:
                _set_aside(each)

    @cached_property
    def auditor(self) -> Auditor:
        return Auditor(self.folder, self.organisation)

    def evidence(self) -> AbstractContextManager[Evidence]:
        if self.bundle and self.trust:
            return bundled(self.bundle, Trust.load(self.trust), self.checkpoint)
        return live(self.auditor)

    @contextmanager
    def examination(self) -> Iterator[Examination]:
        """Yields the evidence to a command that lists no checks, and warns of any that could not be made."""
        with self.evidence() as evidence:
            self.warn_of(evidence.findings)
            yield Examination(evidence)

    def warn_of(self, findings: Sequence[CheckResult]) -> None:
        """Prints each check that could not be made, and has the command exit with 3 if there is one."""
        for finding in findings:
            if finding.status == Status.INCOMPLETE:
                print(f"{finding.status}: {finding.title}: {printable(finding.detail)}", file=sys.stderr)
                self.exit_status = finding.status.exit_status


def _set_aside(checkpoint: Path) -> None:
    """Renames a checkpoint. It is kept because, after a fork, it is the only record of the other branch."""
    aside = f"{checkpoint}.until-{now_ms()}"
    for suffix in ("", "-wal", "-shm"):
        if (path := Path(f"{checkpoint}{suffix}")).exists():
            path.rename(aside + suffix)
