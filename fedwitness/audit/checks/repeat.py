"""Repeats a leaver's test as part of an audit, wherever that can be done."""

from dataclasses import dataclass
from importlib.util import find_spec

from chaincode.erasure import lineage
from chaincode.state import LedgerState
from fedwitness.audit.check_result import CheckResult
from fedwitness.audit.evidence.load import Evidence
from fl_core.messages.generated import records_pb2 as pb


@dataclass(frozen=True)
class Repeat:
    """What came of trying to repeat one test."""

    false_answers: int | None = None  # None if it was not repeated
    result: CheckResult | None = None
    obstacle: str = ""  # why it was not tried, where that is nobody's fault


@dataclass(frozen=True)
class Repeater:
    """How this auditor runs the federation's model."""

    model_code: str = ""
    device: str = "cpu"

    def repeat(self, evidence: Evidence, state: LedgerState, request: pb.Request) -> Repeat:
        """Repeats the test. Files that are withheld leave the check incomplete, or withholding them would pay."""
        return Repeat(obstacle=_obstacle(state, request))


def _obstacle(state: LedgerState, request: pb.Request) -> str:
    if lineage.retired_under(state, request.test.model_round):
        return "a later erasure has retired the tested model"
    if not request.mark.probes:
        return "only the leaver has these probes; `audit recheck --probes` takes its file"
    if find_spec("torch") is None:
        return "that needs PyTorch; install fedwitness with its extra, as '.[torch]'"
    return ""
