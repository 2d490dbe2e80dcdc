"""An erasure request as an audit sees it: the one answer, and what the audit adds to that."""

from dataclasses import dataclass
from typing import Any

from chaincode import verdict_text
from chaincode.erasure.answer import Answer
from fl_core.messages.generated import records_pb2 as pb

DAY_MS = 86_400_000


@dataclass(frozen=True)
class Case:
    """The answer about a request, with this auditor's own checks weighed in. It stands only if the ledger's do."""

    answer: Answer
    recorded: bool  # false if an organisation received it, or its outcome, and the ledger does not show that
    not_repeated: str = ""  # why this audit could not repeat the test

    @property
    def request(self) -> pb.Request:
        return self.answer.request

    @property
    def is_pending(self) -> bool:
        return self.answer.kind == pb.Verdict.PENDING

    def is_due_within(self, days: int) -> bool:
        """Tells whether it is still to be met, with a deadline that has passed or is less than `days` away."""
        return not self.answer.met and self.request.deadline_ms < self.answer.judged.as_of_ms + days * DAY_MS

    def facts(self) -> dict[str, Any]:
        return verdict_text.facts(self.answer) | {"on_ledger": self.recorded, "not_repeated": self.not_repeated or None}

    def summary(self) -> str:
        return verdict_text.summary(self.answer) + ("" if self.recorded else ", not on the ledger")

    def explain(self) -> list[str]:
        *lines, verdict = verdict_text.explain(self.answer)
        if self.not_repeated:
            lines.append(f"           this audit did not repeat the test: {self.not_repeated}")
        return [*lines, verdict]
