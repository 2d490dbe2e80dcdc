"""Agrees to go back to an earlier model (`fl-org rollback`)."""

from collections.abc import Callable

from chaincode.governance.rollback import check_target
from chaincode.state import LedgerState
from fl_core.base.errors import BadInput
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.contract_api import Refused
from fl_core.messages.generated import records_pb2 as pb
from gateway.federation.administrators import administrators_of


def rollback(consortium: Consortium, to_round: int, confirm: Callable[[str], object]) -> list[str]:
    """Agrees for each organisation in the folder, and returns the lines to print."""
    with administrators_of(consortium) as administrators:
        with administrators.mirror.reading() as state:
            if state.in_force.number == 1:
                raise BadInput("a rollback needs version 2 of the rules; agree to it with `fl-org upgrade`")
            try:
                question, before = f"{consequences(state, to_round)}\nGo back?", len(state.rollbacks.all())
            except Refused as refusal:
                raise BadInput(str(refusal)) from None
        confirm(question)
        administrators.agree("rollback", pb.Rollback(to_round=to_round))
        with administrators.mirror.reading() as state:
            if len(state.rollbacks.all()) > before:
                return [f"Training has gone back to the model of round {to_round}."]
    return [
        f"Proposed to go back to round {to_round}. It takes effect when, within 14 days, the others have all run:",
        "  fl-org countersign",
    ]


def consequences(state: LedgerState, to_round: int) -> str:
    """Says what an organisation agrees to. Raises `Refused` if it cannot be done."""
    lost = state.head.depth - check_target(state, to_round).depth
    return (
        f"Training goes on from the model of round {to_round}, in place of that of round {state.head.model_round}, so "
        f"{lost} rounds of it are done again. No file is deleted, and erasure requests keep their deadlines."
    )
