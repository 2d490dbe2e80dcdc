"""Repeats a leaver's test from the stored probes or those that it exported, and records what that shows."""

from contextlib import closing
from pathlib import Path

from fedwitness.audit.checks.examination import Examination
from fedwitness.audit.evidence import repeated_test
from fedwitness.audit.evidence.auditor import Auditor
from fedwitness.audit.evidence.load import Evidence
from fl_core.base.errors import Unavailable, require_format
from fl_core.messages import armour, predictions
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.generated.node_pb2 import ProbeFile
from fl_core.messages.signing import encode

CAUTION = (
    "{} signed answers differ from this code's. The ledger fixes a model's tensors and not its code, so other code "
    "than the federation's would do that too. A recheck cannot be withdrawn. Record it?"
)


def repeat_test(evidence: Evidence, which: Path | str, model_code: str, device: str) -> pb.Recheck:
    """Repeats the test of a file of probes, or of a request's id."""
    state, probes = evidence.state(), None
    if isinstance(which, Path):
        probes = armour.load(which, ProbeFile)
        if probes.format != predictions.PROBES_FORMAT:
            require_format(which, probes.format, predictions.YES_OR_NO_FORMAT)
    request_id = probes.request if probes else Examination(evidence).request(str(which)).id
    request = state.requests.get(request_id)
    if request is None:
        raise Unavailable(f"the ledger has no test for request {request_id.hex()}; `audit record` adds one")
    return repeated_test.repeat_test(
        state, evidence.files, request, model_code=model_code, device=device, exported=probes
    )


def record(auditor: Auditor, found: pb.Recheck) -> None:
    with closing(auditor.connect()) as ledger:
        ledger.submit("recheck", encode(found))
