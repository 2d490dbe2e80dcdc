"""Asks for the erasure of a site that can no longer ask for itself (`fl-org erase`)."""

from collections.abc import Callable, Sequence

from chaincode.governance.on_behalf import erasable_site
from chaincode.governance.revocation import ORGANISATIONS_NEEDED
from chaincode.rounds.lifecycle import may_be_selected
from chaincode.state import LedgerState
from fl_core.base.clock import stamp
from fl_core.base.errors import BadInput
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.contract_api import Refused
from fl_core.messages.generated import records_pb2 as pb
from fl_core.terminal.command import dir_option_for
from gateway.federation.administrators import administrators_of
from gateway.federation.participants import describe, participant_named, require_whole_sites


def erase(consortium: Consortium, prefix: str, confirm: Callable[[str], object]) -> list[str]:
    """Agrees to the erasure for each organisation in the folder, and returns the lines to print."""
    with administrators_of(consortium) as administrators:
        with administrators.mirror.reading() as state:
            require_whole_sites(state, "`fl-org erase`")
            try:
                site = erasable_site(state, participant_named(state, prefix).id)
            except Refused as refusal:
                raise BadInput(str(refusal)) from None
            motion = state.erasure_motions.get(site[0].id) or pb.Motion()
            question = f"{consequences(state, site)}\n{_who_agrees(consortium, motion)}\nErase it?"
        confirm(question)
        who = site[-1].id
        administrators.agree(
            "erase", pb.ParticipantId(participant=who), lambda state, _: state.participants[who].departed
        )
        with administrators.mirror.reading() as state:
            if state.participants[who].departed:
                return filed(consortium, state, who)
    return [
        f"Proposed to erase participant {who.hex()}. The request is filed when another organisation runs:",
        "  fl-org countersign",
    ]


def consequences(state: LedgerState, site: Sequence[pb.Participant]) -> str:
    """Says what an organisation agrees to."""
    lines = [f"Participant {describe(state, participant)}" for participant in reversed(site)]
    if may_be_selected(site[-1]):
        lines.append("It has not been revoked, and may still be training. It can ask for itself with `fl-node leave`.")
    lines.append(
        "Erasure bars the site, and deletes those updates and every model that owes them anything. It cannot be "
        "undone. There is no watermark, so the verdict rests on lineage."
    )
    return "\n".join(lines)


def filed(consortium: Consortium, state: LedgerState, who: bytes) -> list[str]:
    """Names the request that has just been filed for a participant."""
    request = state.requests[state.participants[who].requests[-1]]
    return [
        f"Erasure request {request.id.hex()} is on the ledger, due {stamp(request.deadline_ms)}. Check on it with:",
        f"  audit verify{dir_option_for(consortium.folder)} --request {request.id.hex()}",
    ]


def _who_agrees(consortium: Consortium, motion: pb.Motion) -> str:
    if len(consortium.own) >= ORGANISATIONS_NEEDED:
        return "It takes two organisations. This folder holds the keys of both, so it is filed at once."
    if others := [name for name in motion.organisations if name not in consortium.own]:
        return f"{' and '.join(others)} has agreed already, so it is filed at once."
    return "It is filed once another organisation agrees."
