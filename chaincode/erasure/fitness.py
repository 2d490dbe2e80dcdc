"""Decides whether the current model may be handed out for use."""

from collections.abc import Sequence

from chaincode.erasure.lineage import classify, line
from chaincode.state import LedgerState
from fl_core.base.errors import Failed
from fl_core.messages.generated import records_pb2 as pb


def tainting_requests(state: LedgerState) -> list[bytes]:
    """Returns the ids of the requests for which the current model is tainted, whatever has been declared done."""
    rounds = line(state, state.head.model_round)
    return [request.id for request in state.requests.all() if classify(rounds, request) == pb.TAINTED]


def require_fit(head: pb.Head, tainting: Sequence[bytes]) -> None:
    """Refuses a current model that holds updates which are to be erased, or that has yet to be retrained."""
    if tainting:
        why = f"descends from updates that must be erased, under request {', '.join(map(bytes.hex, tainting))}"
    elif head.depth < head.retrain_to:
        why = f"has regained only {head.depth} of its {head.retrain_to} rounds of training since an erasure"
    else:
        return
    raise Failed(
        f"the model of round {head.model_round} {why}. Wait until the unlearning is over, or add --force to write it "
        "all the same"
    )
