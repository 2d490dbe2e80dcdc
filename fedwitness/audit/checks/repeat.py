"""Repeats a leaver's test as part of an audit, wherever that can be done."""

from dataclasses import dataclass
from importlib.util import find_spec

from chaincode.erasure import lineage
from chaincode.state import LedgerState
from fedwitness.audit.check_result import Check, CheckResult, Status, counted
from fedwitness.audit.evidence.load import Evidence
from fl_core.base.errors import BadInput, Failed, Unavailable
from fl_core.base.text import excerpt
from fl_core.messages.generated import records_pb2 as pb
from fl_core.tensors.definition import read_definition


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
        if obstacle := _obstacle(state, request):
            return Repeat(obstacle=obstacle)
        definition = state.federation.charter.definition
        needed = [definition, request.mark.probes, state.rounds[request.test.model_round].model]
        try:
            with evidence.files(needed) as store:
                if store.has(definition) and not (self.model_code or read_definition(store, definition).model):
                    return Repeat(obstacle="the model is not built in; name its code with --model or --task")
                if missing := [digest for digest in needed if not store.has(digest)]:
                    raise Unavailable(f"file {missing[0].hex()} is missing; {evidence.how_to_get_files()}")
            false_answers = self._count_false_answers(evidence, state, request)
        except (BadInput, Failed, Unavailable) as problem:
            return Repeat(result=CheckResult(Check.REPEATED_TEST, Status.INCOMPLETE, excerpt(str(problem))))
        if not false_answers:
            detail = f"the file of round {request.test.model_round}'s model gives the answers that the gateway signed"
            return Repeat(0, CheckResult(Check.REPEATED_TEST, Status.PASSED, detail))
        detail = (
            f"the model cannot have given {counted(false_answers, 'signed answer')}; "
            f"`audit recheck --request {request.id.hex()[:12]}` puts that on the ledger"
        )
        return Repeat(false_answers, CheckResult(Check.REPEATED_TEST, Status.FAILED, detail))

    def _count_false_answers(self, evidence: Evidence, state: LedgerState, request: pb.Request) -> int:
        from fedwitness.audit.evidence.repeated_test import repeat_test  # slow to load

        return repeat_test(state, evidence.files, request, model_code=self.model_code, device=self.device).false_answers


def _obstacle(state: LedgerState, request: pb.Request) -> str:
    if lineage.retired_under(state, request.test.model_round):
        return "a later erasure has retired the tested model"
    if not request.mark.probes:
        return "only the leaver has these probes; `audit recheck --probes` takes its file"
    if find_spec("torch") is None:
        return "that needs PyTorch; install fedwitness with its extra, as '.[torch]'"
    return ""
